// What every page in the frame does.

import { logInAgain, post } from "./api.js";
import { $, on, showTimes, toast } from "./dom.js";
import * as forms from "./forms.js";
import { key } from "./keys.js";
import * as live from "./live.js";

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing what the system has means following the system again.
  const seconds = root.dataset.theme === system ? 0 : 365 * 86400;
  document.cookie = `theme=${root.dataset.theme}; path=/; max-age=${seconds}; samesite=lax`;
}

async function logOut(button) {
  await forms.attempt(button, async () => {
    await post("/api/logout");
    localStorage.removeItem("csrf");
    location.assign("/login");
  });
}

on("click", "#theme", switchTheme);
on("click", "#logout", logOut);
on("click", "#menu", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));
on("mouseover", "time[datetime]", (time) => (time.title = new Date(time.dateTime).toLocaleString()));
key("i", () => location.assign("/"));
key("?", () => $("#shortcuts").showModal());
addEventListener("norns:logged-out", logInAgain);

showTimes();
setInterval(showTimes, 20_000);
forms.start();
live.start();
if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
