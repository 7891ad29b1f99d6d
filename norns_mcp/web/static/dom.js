// Small helpers for the page.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

/** An element. Strings among the children become text, never markup. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  use.setAttribute("href", `${document.documentElement.dataset.static}/icons.svg#${name}`);
  svg.append(use);
  return svg;
}

/** Listens on the document, so that it also serves elements that a live update brings. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function toast(message, tone = "") {
  const element = h("p", { class: `toast ${tone}` }, message);
  $("#toasts").append(element);
  setTimeout(() => element.remove(), tone === "danger" ? 9000 : 4000);
}

/** Goes to another page, and shows the message there. */
export function leave(url, message) {
  if (message) sessionStorage.setItem("toast", message);
  location.assign(url);
}

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];

export function showTimes(root = document) {
  for (const element of $$("time[datetime]", root)) {
    const moment = new Date(element.dateTime);
    const seconds = (Date.now() - moment) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const amount = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
    const text = unit ? (seconds > 0 ? `${amount} ago` : `in ${amount}`) : seconds > -5 ? "just now" : "in a moment";
    if (element.textContent !== text) element.textContent = text;
  }
}
