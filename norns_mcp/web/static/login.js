// The login page, and the one on which the first human chooses a password.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { attempt, values } from "./forms.js";

const form = $("form");
const first = form.dataset.to === "/api/setup";
const secret = location.hash.slice(1);

function destination() {
  const next = URL.parse(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  return next?.origin === location.origin ? next.href : "/";
}

function enter(url, body) {
  return attempt(form, async () => {
    check();
    if (first && $("#again").value !== body.password) throw new Error("The two passwords differ. Type them again.");
    localStorage.setItem("csrf", (await post(url, body)).csrf);
    location.replace(first ? "/welcome" : destination());
  });
}

function check() {
  if (!isSecureContext) throw new Error("Beyond this machine, Norns needs https. Put it behind a proxy that has it.");
  if (first && !secret) throw new Error("Open the link that `norns run` printed, or run `norns init` in a terminal.");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  enter(form.dataset.to, { ...values(form), ...(first && { secret }) });
});

if (secret.startsWith("pass_")) enter("/api/enter", { secret });
else attempt(form, check);
