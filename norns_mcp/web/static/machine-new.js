// The form that creates a board.

import { post } from "./api.js";
import { leave, on } from "./dom.js";
import { attempt } from "./forms.js";

on("submit", "#new-board", (form, event) => {
  event.preventDefault();
  attempt(form, async () => {
    const { name } = await post("/api/boards", Object.fromEntries(new FormData(form)));
    leave(`/boards/${encodeURIComponent(name)}/machine`, `Created ${name}.`);
  });
});
