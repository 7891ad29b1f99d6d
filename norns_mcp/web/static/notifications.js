// Browser notifications, if the person has asked for them. Only the tab that listens to the hub calls `announce`.

import { get } from "./api.js";

export const wanted = () => localStorage.getItem("notify") === "yes" && window.Notification?.permission === "granted";

export async function want(yes) {
  if (yes && (await window.Notification?.requestPermission()) !== "granted") {
    throw new Error("This browser blocks notifications. Allow them in its settings for this site.");
  }
  localStorage.setItem("notify", yes ? "yes" : "no");
}

let announced = null;

export async function announce({ last }) {
  const after = announced;
  announced = Math.max(last, after ?? 0);
  if (after === null || last <= after || !wanted()) return;
  for (const request of await get(`/api/inbox?after=${after}&limit=3`).catch(() => [])) {
    const title = request.card ? `${request.card}: ${request.title}` : "Norns";
    const icon = `${document.documentElement.dataset.static}/logo.svg`;
    new Notification(title, { body: request.about, tag: request.id, icon }).onclick = () => open(`/requests/${request.id}`);
  }
}
