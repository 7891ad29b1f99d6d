// Diffs: of one's own changes, of a revision that somebody else saved meanwhile, and of agents' proposals.

import { post } from "./api.js";
import { $, h } from "./dom.js";
import { ask } from "./forms.js";
import { edit, parse, rebase, state, url } from "./machine-draft.js";

function diff(text) {
  const line = (each) => h("span", { class: { "+": "ok", "-": "danger", "@": "info" }[each[0]] }, each.replace(/^@@ [^@]* @@ /, ""));
  return text ? h("pre", { class: "changes", tabindex: 0 }, text.split("\n").slice(2).map(line)) : h("p", { class: "muted" }, "Nothing has changed.");
}

export async function showChanges() {
  const found = await post(`${url}/compare`, { definition: state.definition, revision: state.revision });
  if (found.revision !== state.revision) return resolveConflict(found);
  if (await ask("Unsaved changes", [diff(found.mine)], ["Discard changes"], { wide: true })) {
    edit(() => (state.definition = parse(state.base)));
  }
}

async function resolveConflict({ mine, theirs, merged, clashes, current, revision }) {
  const content = [
    h("p", { class: "muted" }, "Your changes are not saved yet. Combine the two, look over the result, and save again."),
    h("h3", {}, `Saved since, up to revision ${revision}`), diff(theirs),
    h("h3", {}, "Yours"), diff(mine),
    clashes.length > 0 && h("p", { class: "notice warn" }, `Both changed ${clashes.join("; ")}. Combining keeps your value, and any stage that was edited.`),
  ];
  const answer = await ask("The board has changed", content, ["Discard mine", "Combine"], { wide: true, primary: "Combine" });
  if (!answer) return;
  rebase(parse(current), revision, parse(merged));
  if (answer === "Discard mine") edit(() => (state.definition = parse(current)));
}

async function showProposal({ id, by, reason, diff: text, revision }) {
  const content = [
    reason && h("p", { class: "wrap" }, reason),
    revision !== state.latest && h("p", { class: "notice warn" }, `It was made for revision ${revision}, so it can only be rejected.`),
    diff(text),
  ];
  if (await ask(`${id}, proposed by ${by}`, content, ["Decide"], { wide: true, primary: "Decide" })) location.assign(`/requests/${id}`);
}

let shown = "";

/** `review` opens the conflict. */
export function notices(refusal, review) {
  const behind = state.latest > state.revision;
  const signature = JSON.stringify([refusal, behind && state.latest, state.proposals.map((each) => each.id)]);
  if (signature === shown) return;
  shown = signature;
  const notice = (tone, text, label, onclick) => h("div", { class: `notice ${tone}`, role: tone === "accent" ? "status" : "alert" },
    h("span", { class: tone === "accent" && "clip" }, text), label && h("button", { class: "button small", onclick }, label));
  $("#notices").replaceChildren(...[
    refusal && notice("danger", `Not saved. ${refusal}`),
    behind && notice("warn", `Revision ${state.latest} was saved while you were editing. Your changes are kept.`, "Review", review),
    ...state.proposals.map((each) => notice("accent", `${each.by} proposes a change${each.reason && `: ${each.reason}`}`, `View ${each.id}`, () => showProposal(each))),
  ].filter(Boolean));
}
