// The definition that is being edited, its undo history, and the copy that outlives a reload.

import { $ } from "./dom.js";

/** JSON, in which a number that JavaScript would change, such as a 64-bit id, keeps its digits. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && JSON.rawJSON && context.source !== String(value) ? JSON.rawJSON(context.source) : value);
}

/** `selected` is a stage's index, or -1 for the board. `base` is the saved text that the draft started from. */
export const state = { ...parse($("#editor").dataset.start), selected: 0 };
export const url = `/api/boards/${encodeURIComponent(state.name)}/machine`;
export const text = () => JSON.stringify(state.definition);
export const dirty = () => text() !== state.base;
export const selection = () => state.definition.stage[state.selected] ?? state.definition;

const KEPT = `machine ${state.name}`;
const history = { undo: [], redo: [] };
const listeners = [];
let typingIn = null;

state.latest = state.revision;
state.base = text();
const kept = JSON.parse(sessionStorage.getItem(KEPT));
if (kept && state.editable && kept.text !== state.base) {
  Object.assign(state, { definition: parse(kept.text), base: kept.base, revision: kept.revision });
}

/** The listener is told whether the controls need building anew. */
export function listen(listener) {
  listeners.push(listener);
}

function announce(rebuild) {
  state.selected = Math.min(state.selected, state.definition.stage.length - 1);
  for (const listener of listeners) listener(rebuild);
  if (dirty()) sessionStorage.setItem(KEPT, JSON.stringify({ text: text(), base: state.base, revision: state.revision }));
  else sessionStorage.removeItem(KEPT);
}

const snapshot = () => ({ text: text(), selected: state.selected });

/** Runs a change. Typing in one `control` is one step to undo, and leaves the controls as they are. */
export function edit(change, control = null) {
  if (!state.editable) return;
  const before = snapshot();
  change(state.definition);
  if (text() !== before.text && (!control || control !== typingIn)) history.undo.push(before);
  history.redo = [];
  typingIn = control;
  announce(!control);
}

export function select(index) {
  state.selected = index;
  announce(true);
}

export const can = (way) => history[way].length > 0;

export function travel(way) {
  const step = history[way].pop();
  if (!step) return;
  history[way === "undo" ? "redo" : "undo"].push(snapshot());
  Object.assign(state, { definition: parse(step.text), selected: step.selected });
  typingIn = null;
  announce(true);
}

/** After a save. What was typed meanwhile stays unsaved. */
export function saved(base, revision) {
  Object.assign(state, { base, revision, latest: Math.max(state.latest, revision) });
  announce(false);
}

/** Goes on from somebody else's revision. Undoing past it would take back their change unseen. */
export function rebase(base, revision, definition = base) {
  const { name } = state.definition.stage[state.selected] ?? {};
  Object.assign(history, { undo: [], redo: [] });
  Object.assign(state, { base: JSON.stringify(base), revision, latest: revision, definition });
  if (name !== undefined) state.selected = Math.max(definition.stage.findIndex((stage) => stage.name === name), 0);
  announce(true);
}
