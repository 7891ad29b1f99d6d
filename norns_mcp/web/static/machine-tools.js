// An allowlist, chosen from the tools that are installed now.

import { h } from "./dom.js";
import { edit, state } from "./machine-draft.js";
import { listed, put } from "./machine-edits.js";
import { chip, field } from "./machine-fields.js";

const search = { words: "", open: false };

const covered = (entry) => (Object.hasOwn(state.preview.covers, entry) ? state.preview.covers[entry] : []);

export function allowlist(table, key, label, hint) {
  const entries = listed(table[key]);
  const set = (entry, on) => {
    const others = entries.filter((each) => each !== entry);
    put(table, key, on ? [...others, entry] : others.length ? others : undefined);
  };
  const list = h("div", { class: "catalogue", id: "catalogue" });
  const show = () => {
    list.hidden = !search.open;
    list.replaceChildren(...(search.open ? rows(entries, set, key === "lobby") : []));
  };
  const onkeydown = (event) => {
    const entry = input.value.trim();
    if (event.key === "Escape") search.open = false;
    else if (event.key !== "Enter" || !entry) return;
    search.words = input.value = "";
    if (event.key === "Enter") edit(() => set(entry, true));
    else show();
  };
  const look = () => {
    Object.assign(search, { words: input.value, open: true });
    show();
  };
  const input = h("input", { id: "tool-search", "aria-label": "Find a tool", placeholder: "Find a tool, or enter a glob", autocomplete: "off", value: search.words, onclick: look, oninput: look, onkeydown });
  const browse = () => {
    search.open = !search.open;
    button.ariaExpanded = search.open;
    show();
  };
  const button = h("button", { type: "button", class: "button", id: "browse", "aria-expanded": String(search.open), onclick: browse }, "Browse");
  input.classList.add("grow");
  show();
  const count = (entry) => (covered(entry).some((name) => name !== entry) ? String(covered(entry).length) : "");
  const chosen = entries.map((entry) => chip(entry, count(entry), () => set(entry, false), "tool-search"));
  const parts = [chosen.length > 0 && h("div", { class: "chips" }, chosen), h("div", { class: "row" }, input, button), list];
  return field(key, label, h("div", { class: "field" }, parts), hint);
}

function rows(entries, set, withoutRemote) {
  const words = search.words.toLowerCase().split(/[\s*]+/);
  const fits = (tool) => words.every((word) => `${tool.name} ${tool.about}`.toLowerCase().includes(word));
  const tools = state.catalogue.tools.filter((tool) => fits(tool) && !(withoutRemote && tool.effect === "remote"));
  const box = (entry, via) => h("input", {
    type: "checkbox", id: `tool-${entry}`, "aria-label": entry, checked: entries.includes(entry) || Boolean(via), disabled: Boolean(via) && !entries.includes(entry),
    onchange: (event) => edit(() => set(entry, event.target.checked)),
  });
  const row = (tool) => {
    const via = entries.find((entry) => entry !== tool.name && covered(entry).includes(tool.name));
    const effect = { write: ["plain", "writes"], remote: ["warn", "remote write"] }[tool.effect];
    return h("label", { title: tool.about }, box(tool.name, via), h("span", { class: "clip mono" }, tool.name),
      effect && h("span", { class: `badge ${effect[0]}` }, effect[1]),
      h("span", { class: "about clip" }, via ? `Allowed by ${via}` : tool.about));
  };
  const groups = [...Map.groupBy(tools, (tool) => tool.group)];
  if (!groups.length) return [h("p", { class: "muted" }, "No installed tool matches.")];
  return groups.flatMap(([group, members]) => [h("label", { class: "group" }, box(group), `All of ${group}`), ...members.map(row)]);
}
