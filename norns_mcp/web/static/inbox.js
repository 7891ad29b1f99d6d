import { $ } from "./dom.js";
import { attempt } from "./forms.js";
import { walk } from "./keys.js";
import { want, wanted } from "./notifications.js";

walk(".request", ["j", "ArrowDown"], ["k", "ArrowUp"]);

const button = $("#notify");
button.ariaPressed = wanted();
button.addEventListener("click", () => attempt(button, async () => {
  await want(!wanted());
  button.ariaPressed = wanted();
}));
