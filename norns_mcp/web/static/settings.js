import { post } from "./api.js";
import { $, $$, h, on, toast } from "./dom.js";
import { attempt } from "./forms.js";
import { refresh } from "./live.js";

function pairs(field) {
  if (!("pairs" in field.dataset)) return field.value.trim() ? [[field.dataset.key, field.value]] : [];
  return field.value.split("\n").filter((line) => line.trim()).map((line, index) => {
    const [, key, value] = line.match(/^([^=]+)=(.*)$/) ?? [];
    if (!key) throw new Error(`Line ${index + 1} of the KEY=VALUE lines has no key and "=".`);
    return [key.trim(), value];
  });
}

function connect({ kind, name = "", settings = {} }) {
  const dialog = document.getElementById(`connect-${kind}`);
  const form = $("form", dialog);
  const gather = (which) => Object.fromEntries($$(`:is([data-key], [data-pairs])${which}`, form).flatMap(pairs));
  form.reset();
  Object.assign(form.elements.name, { value: name, readOnly: name !== "" });
  $("[data-replacing]", form).hidden = !name;
  $("[role=alert]", form).hidden = true;
  for (const [key, value] of Object.entries(settings)) {
    const field = $$("[data-key]", form).find((each) => each.dataset.key === key);
    if (field) field.value = value;
    else $("[data-pairs]", form).value += `${key}=${value}\n`;
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form, async () => {
      const given = { settings: gather(":not([data-secret])"), secrets: gather("[data-secret]") };
      const saved = await post("/api/connectors", { kind, name: form.elements.name.value.trim() || null, replace: name !== "", ...given });
      const tools = Object.keys(saved.tools).length;
      dialog.close();
      form.reset();
      toast(`${saved.name} is saved${tools ? `, with ${tools} tool${tools > 1 ? "s" : ""}` : ""}.`);
      await refresh();
    });
  };
  dialog.showModal();
}

async function accept(name, seen) {
  const dialog = $("#accept");
  try {
    await post(`/api/connectors/${name}/accept`, { seen });
    dialog.close();
    toast(`The tools of ${name} are up to date.`);
  } catch (error) {
    if (!error.details.seen) throw error;
    const line = (text) => h("span", { class: { "+": "t-added", "-": "t-removed" }[text[0]] }, `${text}\n`);
    $("pre", dialog).replaceChildren(...error.details.diff.split("\n").map(line));
    $("form", dialog).onsubmit = (event) => {
      event.preventDefault();
      attempt(event.target, () => accept(name, error.details.seen));
    };
    if (!dialog.open) dialog.showModal();
  }
}

on("click", "[data-add]", (button) => connect({ kind: button.dataset.add }));
on("click", "[data-replace]", (button) => connect(JSON.parse(button.dataset.replace)));
on("click", "[data-accept]", (button) => attempt(button, () => accept(button.dataset.accept)));
on("norns:done", "#new-token", (_, { detail }) => {
  $("#token").textContent = detail.token;
  $("#fresh").hidden = false;
});
