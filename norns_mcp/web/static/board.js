import { edit, move } from "./cards.js";
import { $, $$, on, toast } from "./dom.js";
import { values } from "./forms.js";
import { key } from "./keys.js";
import { refresh } from "./live.js";

const filters = $("#filters");
const complain = (error) => toast(error.message, "danger");
let dragged = null;
let typing = null;

function show(more = {}) {
  const query = new URLSearchParams(Object.entries({ ...values(filters), ...more }).filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
  $("#board").dataset.live = `${location.pathname}/columns?${query}`;
  refresh();
}

function mark(selector, wanted) {
  for (const element of $$(selector)) element.toggleAttribute("data-over", wanted(element));
}

function step(across, down) {
  const grid = $$(".column").map((column) => $$(".name", column)).filter((names) => names.length);
  const x = grid.findIndex((names) => names.includes(document.activeElement));
  if (x < 0) return grid[0]?.[0].focus();
  const names = grid[x + across] ?? grid[x];
  names[Math.min(grid[x].indexOf(document.activeElement) + down, names.length - 1)]?.focus();
}

function withFocused(act) {
  const card = document.activeElement.closest(".card[draggable]");
  if (card) act(card.dataset.card).catch(complain);
}

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(show, 120);
});
on("click", "[data-limit]", (button) => show({ limit: button.dataset.limit }));
// A card with parallel tracks stands in several columns; pointing at one shows the others.
on("mouseover", "#board", (_, { target }) => {
  const card = target.closest(".card");
  mark(".card", (other) => other !== card && other.dataset.card === card?.dataset.card);
});

on("dragstart", ".card[draggable]", (card, event) => {
  dragged = { id: card.dataset.card, from: card.closest(".column").dataset.stage };
  event.dataTransfer.setData("text/plain", dragged.id);
  event.dataTransfer.effectAllowed = "move";
});
on("dragover", ".column", (column, event) => {
  const takes = dragged && column.dataset.stage !== dragged.from;
  if (takes) event.preventDefault();
  mark(".column", (other) => Boolean(takes) && other === column);
});
on("drop", ".column", (column, event) => {
  event.preventDefault();
  mark(".column", () => false);
  if (dragged) move(dragged.id, column.dataset.stage).catch(complain);
});
document.addEventListener("dragend", () => {
  dragged = null;
  mark(".column", () => false);
});

for (const [name, across, down] of [["h", -1, 0], ["l", 1, 0], ["j", 0, 1], ["k", 0, -1]]) key(name, () => step(across, down));
key("/", () => filters.elements.q.select());
key("c", () => $("#create")?.showModal());
key("e", () => withFocused(edit));
key("m", () => withFocused(move));
if (location.hash === "#new") $("#create")?.showModal();
