// Shows the picture that the server laid out, and lets one select and connect stages in it.

import { $, $$, on } from "./dom.js";
import { select, selection, state } from "./machine-draft.js";
import { DONE, position } from "./machine-edits.js";
import { connect } from "./machine-lines.js";

const DRAG_PIXELS = 8;
const canvas = $("#canvas");
let drawn = "";

function element([tag, attributes, text = "", ...children]) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) if (name !== "xmlns") made.setAttribute(name, value);
  made.append(text, ...children.map(element));
  return made;
}

/** With no picture, the last one stays, dimmed. */
export function draw(picture) {
  canvas.classList.toggle("stale", !picture);
  if (!picture || JSON.stringify(picture) === drawn) return;
  drawn = JSON.stringify(picture);
  canvas.replaceChildren(element(picture));
  for (const [index, stage] of $$(".stage", canvas).entries()) {
    Object.assign(stage, { id: `node-${index}`, role: "button", tabIndex: 0, ariaLabel: `${stage.dataset.stage} ${$(".note", stage).textContent}` });
    const { x, y, width, height } = $(".body", stage).getBBox();
    if (state.editable) stage.append(element(["circle", { class: "handle", cx: x + width / 2, cy: y + height, r: 4.5 }]));
  }
}

export function mark(problems) {
  for (const stage of $$(".stage", canvas)) {
    const current = state.selected >= 0 && selection().name === stage.dataset.stage;
    stage.classList.toggle("current", current);
    stage.classList.toggle("faulty", problems.some((each) => each.stage === stage.dataset.stage));
    stage.ariaPressed = current;
  }
}

/** Scrolls the drawing alone: on a phone the page should stay where it is. */
export function reveal() {
  const [box, view] = [$(".stage.current", canvas)?.getBoundingClientRect(), canvas.getBoundingClientRect()];
  const beyond = (start, end) => Math.min(box[start] - view[start] - 24, 0) + Math.max(box[end] - view[end] + 24, 0);
  if (box) canvas.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

function choose(name) {
  const index = position(state.definition, name);
  if (state.definition.stage[index]) select(index);
}

function pull(source, start) {
  const svg = source.ownerSVGElement;
  const handle = $(".handle", source);
  const wire = element(["line", { class: "wire", x1: handle.getAttribute("cx"), y1: handle.getAttribute("cy") }]);
  const listening = new AbortController();
  const listen = (type, handler) => addEventListener(type, handler, { signal: listening.signal });
  let target = null;
  const stop = () => {
    listening.abort();
    wire.remove();
    target?.classList.remove("target");
  };
  listen("pointermove", (event) => {
    if (Math.hypot(event.x - start.x, event.y - start.y) < DRAG_PIXELS) return;
    const at = new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());
    wire.setAttribute("x2", at.x);
    wire.setAttribute("y2", at.y);
    svg.append(wire);
    target?.classList.remove("target");
    target = event.target.closest?.("#canvas :is(.stage, .done)");
    target?.classList.add("target");
  });
  listen("pointerup", () => {
    stop();
    const index = position(state.definition, source.dataset.stage);
    if (target && target !== source && index >= 0) connect(index, target.dataset.stage ?? DONE);
  });
  listen("pointercancel", stop);
  listen("keydown", (event) => event.key === "Escape" && stop());
}

on("pointerdown", "#canvas .stage", (stage, event) => {
  if (state.editable && event.button === 0 && event.pointerType !== "touch") pull(stage, event);
});
on("click", "#canvas :is(.stage, .line)", ({ dataset }) => choose(dataset.stage ?? dataset.owner));
on("keydown", "#canvas .stage", (stage, event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  choose(stage.dataset.stage);
});
on("click", "#fit", (button) => (button.ariaPressed = canvas.classList.toggle("fit")));
canvas.classList.add("fit");
