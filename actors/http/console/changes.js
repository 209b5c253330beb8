// What a session or a run changed in its workspace, from its checkpoints.

import { act, get, may, post } from "./api.js";
import { badge, fill, h, prose } from "./dom.js";

const TONES = { "+": "good", "-": "bad", "@": "busy" };
const FILE_HEADER = /^(diff --git |(---|\+\+\+) ("?[ab]\/|\/dev\/null))/;

// Returns the element, and a function to call with whether the session or run has ended.
// While it is running, the diff is read only on request, since reading it walks the whole workspace.
export function changes(path, id) {
  const section = h("section.changes");
  const load = () =>
    act(async () =>
      fill(
        section,
        h("h2", {}, "Changes"),
        diff(await get(`${path}/diff`), wasEnded && may("steer") ? undo(path) : byCommand(id)),
        again,
      ),
    );
  const again = h("button.plain", { onclick: load }, "Show the changes so far");
  let wasEnded;
  const update = (isEnded) => {
    if (isEnded === wasEnded) return;
    wasEnded = again.hidden = isEnded;
    if (isEnded) load();
    else fill(section, again);
  };
  return [section, update];
}

const byCommand = (id) =>
  h("p.reason", {}, prose(`\`barry undo ${id.slice(0, 8)}\` shows what it can put back, and asks first.`));

// The daemon carries out only the plan that was shown.
function undo(path) {
  const box = h("div.stack.undo");
  const step = (confirm) =>
    act(async () => {
      const { lines, plan } = await post(`${path}/undo`, { confirm });
      fill(
        box,
        h("pre", {}, lines.join("\n")),
        plan && h("div", {}, h("button.danger", { onclick: () => step(plan) }, "Put these back")),
      );
    });
  fill(box, h("div", {}, h("button.plain", { onclick: () => step(null) }, "Undo…")));
  return box;
}

function diff({ files, patch, notes }, undoing) {
  const row = (it) => h("li", {}, badge(it.change), " ", h("span.mono", {}, it.path));
  const line = (text) => h(`span.${FILE_HEADER.test(text) ? "file" : (TONES[text[0]] ?? "context")}`, {}, text);
  return [
    files.length > 0 && [
      h("ul", {}, files.map(row)),
      patch && h("details", {}, h("summary", {}, "The diff"), h("pre", {}, patch.split(/(?<=\n)/).map(line))),
      undoing,
    ],
    !files.length && !notes.length && h("p.reason", {}, "No file was changed."),
    notes.map((note) => h("p.reason", {}, prose(note))),
  ];
}
