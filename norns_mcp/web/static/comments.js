// Comments on a diff's lines. Whatever stands in their boxes goes with the decision.

import { pathOf, rowAt } from "./diff.js";
import { $, $$, h, on } from "./dom.js";

const ROW = "[data-commentable=True] .l:is(.a, .r, .c)";
const places = new WeakMap();

export function all() {
  return $$(".line-comment").map((box) => ({ ...places.get(box), comment: $("textarea", box).value })).filter((each) => each.comment.trim());
}

/** As the API takes them. An agent reads a number as the new file's, so a removed line is also quoted. */
export function forAgent() {
  return all().map(({ file, line, side, text, comment }) => (
    { file, line, comment: side === "old" ? `On this removed line: ${text.trim()}\n${comment}` : comment }
  ));
}

/** Under its line; or, if the diff no longer has that line, at the end of the page. */
export function add({ comment = "", ...place }) {
  const found = rowAt(place.file, place.line, place.side);
  const row = found?.textContent === place.text ? found : null;
  const label = `Comment on ${place.file}, line ${place.line}`;
  const area = h("textarea", { "aria-label": label, placeholder: "What should change here?" }, comment);
  const remove = () => {
    box.remove();
    row?.closest(".diff").focus({ preventScroll: true });
    document.dispatchEvent(new Event("input"));
  };
  const button = h("button", { class: "button small quiet", type: "button", onclick: remove }, "Remove");
  const note = h("span", { class: "muted small grow" }, row ? "Sent with your decision" : label);
  const box = h("div", { class: "line-comment" }, area, h("div", { class: "row" }, note, button));
  area.addEventListener("keydown", (event) => {
    const finished = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
    if (finished && !area.value.trim()) remove();
    else if (finished) row?.closest(".diff").focus({ preventScroll: true });
  });
  places.set(box, place);
  if (row) row.after(box);
  else $("#strays")?.append(box);
  return box;
}

function open(row) {
  const side = row.dataset.new ? "new" : "old";
  const place = { file: pathOf(row), line: Number(row.dataset[side]), side, text: row.textContent };
  const box = row.nextElementSibling?.matches(".line-comment") ? row.nextElementSibling : add(place);
  $("textarea", box).focus();
}

function steer(diff, event) {
  const rows = $$(ROW, diff);
  const at = rows.findIndex((row) => row.classList.contains("cursor"));
  const next = rows[at + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.target !== diff || !(next || (event.key === "Enter" && at >= 0))) return;
  event.preventDefault();
  if (!next) return open(rows[at]);
  rows[at]?.classList.remove("cursor");
  next.classList.add("cursor");
  next.scrollIntoView({ block: "nearest" });
}

export function start() {
  on("click", ROW, (row, event) => event.target === row && open(row));
  on("keydown", ".diff", steer);
}
