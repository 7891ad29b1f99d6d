import { edit, move } from "./cards.js";
import { $, leave, on } from "./dom.js";
import { attempt } from "./forms.js";
import { key } from "./keys.js";

const { card } = $("#card").dataset;

on("click", "#edit-card", (button) => attempt(button, () => edit(card)));
on("click", "#move-card", (button) => attempt(button, () => move(card)));
on("norns:done", "#fork", (_, { detail }) => leave(`/cards/${detail.card}`, `${detail.card} is a fork of ${card}.`));
key("e", () => $("#edit-card")?.click());
key("m", () => $("#move-card")?.click());
