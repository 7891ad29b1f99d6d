import { $$, on } from "./dom.js";

on("click", ".tabs [aria-controls]", (chosen) => {
  for (const button of $$("button", chosen.parentElement)) {
    button.ariaPressed = button === chosen;
    document.getElementById(button.getAttribute("aria-controls")).hidden = button !== chosen;
  }
});
