// Single-key shortcuts, which rest while somebody types or a dialog is open.

import { $, $$ } from "./dom.js";

export function key(name, handle) {
  document.addEventListener("keydown", (event) => {
    const busy = event.target.closest?.("input, textarea, select, [contenteditable]") || $("dialog[open]");
    if (event.key !== name || busy || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    handle();
  });
}

/** j and k move the focus through the elements that match. */
export function walk(selector, down = ["j"], up = ["k"]) {
  const step = (by) => () => {
    const items = $$(selector).filter((item) => item.offsetParent);
    const at = items.indexOf(document.activeElement);
    items[at < 0 ? 0 : at + by]?.focus();
  };
  for (const name of down) key(name, step(1));
  for (const name of up) key(name, step(-1));
}
