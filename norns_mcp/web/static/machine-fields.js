// The editor's controls. Each reads and writes one key of a table.

import { h, icon } from "./dom.js";
import { edit, parse } from "./machine-draft.js";
import { listed, put } from "./machine-edits.js";

export function iconButton(name, label, onclick, attributes = {}) {
  return h("button", { type: "button", class: "button quiet square", "aria-label": label, title: label, onclick, ...attributes }, icon(name));
}

/** A label, a control and a hint. Problems with the key show in it. */
export function field(key, label, control, hint = "") {
  const id = `key-${key}`;
  const isGroup = control.matches("div");
  if (isGroup) Object.assign(control, { role: "group", ariaLabel: label });
  else control.setAttribute("aria-describedby", `${id}-hint ${id}-says`);
  control.id = id;
  return h("div", { class: "field", "data-key": key },
    isGroup ? h("span", {}, label) : h("label", { for: id }, label),
    control,
    hint && h("span", { class: "hint", id: `${id}-hint` }, hint.replaceAll("`", "")),
    h("span", { class: "says wrap", id: `${id}-says` }));
}

/** A text control, which writes as one types. */
export function typed(tag, attributes, shown, write) {
  const control = h(tag, { autocomplete: "off", ...attributes });
  control.value = shown ?? "";
  control.addEventListener("input", () => edit(() => write(control.value), control));
  return control;
}

export function text(table, key, attributes = {}, tag = "input") {
  return typed(tag, attributes, table[key], (value) => put(table, key, value || undefined));
}

/** What is no JSON stays as text, so nothing typed is lost, and the server says what it expected. */
export function fromText(value) {
  try {
    return parse(value) ?? value;
  } catch {
    return value;
  }
}

export function toText(value, indent) {
  const plain = typeof value === "string" && value !== "" && fromText(value) === value;
  return plain ? value : JSON.stringify(value, null, indent);
}

export function json(table, key, attributes = {}, tag = "textarea") {
  const shown = toText(table[key], JSON.stringify(table[key] ?? "").length > 44 ? 2 : 0);
  const write = (value) => put(table, key, value.trim() ? fromText(value) : undefined);
  return typed(tag, { class: "mono", rows: 1, spellcheck: "false", ...attributes }, shown, write);
}

export function choice(options, chosen, write, attributes = {}) {
  const items = Object.entries(options).map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { ...attributes, onchange: (event) => edit(() => write(event.target.value)) }, items);
}

export function chip(name, note, remove, id) {
  const button = iconButton("x", `Remove ${name}`, () => edit(remove), { "data-then": id });
  return h("span", { class: "chip" }, h("span", { class: "clip" }, name), note && h("span", { class: "muted" }, note), button);
}

/** A list of names. With none, `implied` shows what holds instead. */
export function chips(id, label, names, options, write, implied = []) {
  const others = options.filter((name) => !names.includes(name));
  const add = (event) => edit(() => write([...names, event.target.value]));
  // In a closed list an arrow key would choose, and so add, the first name at once.
  const onkeydown = (event) => {
    if (!event.key.startsWith("Arrow") || !event.target.showPicker) return;
    event.preventDefault();
    event.target.showPicker();
  };
  return h("div", { class: "chips" },
    names.map((name) => chip(name, "", () => write(names.filter((each) => each !== name)), `${id}-add`)),
    names.length ? [] : implied.map((name) => h("span", { class: "chip implied" }, h("span", { class: "clip" }, name))),
    h("select", { id: `${id}-add`, "aria-label": `Add to ${label}`, onchange: add, onkeydown },
      h("option", { value: "" }, names.length || !implied.length ? "Add…" : "Change…"),
      others.map((name) => h("option", { value: name }, name))));
}

const EXAMPLES = {
  checks: 'auto, or [{"name": "unit", "argv": ["pytest"]}]',
  output: '{"type": "object", "required": ["risk"]}',
  edits: '["docs/**"], or [] for none',
  connectors: '{"github": "work"}',
  max_findings: '{"high": 0}',
  budget: '{"usd": 5}',
  schedule: '[{"cron": "0 9 * * 1-5", "title": "Triage"}]',
};

/** A control for any key, a plugin's too, from its JSON Schema. */
export function bySchema(table, key, schema) {
  const kinds = listed(schema.anyOf ?? schema).filter((each) => each.type !== "null");
  const only = kinds.length === 1 ? kinds[0] : {};
  const fallback = schema.default ?? undefined;
  const example = EXAMPLES[key] ?? (only.type === "array" && '["name"]');
  const placeholder = example ? `e.g. ${example}` : toText(fallback);
  const values = only.enum ?? (only.type === "boolean" ? [true, false] : null);
  let control;
  if (values) {
    const word = (value) => ({ true: "yes", false: "no" })[value] ?? String(value);
    const options = { "": `Default${fallback === undefined ? "" : ` (${word(fallback)})`}`, ...Object.fromEntries(values.map((value) => [value, word(value)])) };
    control = choice(options, String(table[key] ?? ""), (chosen) => put(table, key, values.find((value) => String(value) === chosen)));
  } else if (only.type === "string") {
    control = text(table, key, { placeholder: fallback });
  } else {
    control = json(table, key, { placeholder }, ["integer", "number"].includes(only.type) ? "input" : "textarea");
  }
  return field(key, key[0].toUpperCase() + key.slice(1).replaceAll("_", " "), control, schema.description);
}
