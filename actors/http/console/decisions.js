// The live list of decisions.

import { get, live } from "./api.js";
import { badge, choice, empty, fill, h, heading, prose, sessionLink, table, when } from "./dom.js";

const PAGE = 100;

export function decisions(signal) {
  const query = { denied: false, before: null, limit: PAGE };
  const list = h("div");
  const load = async () => ({ rows: await get("decisions", query), isLive: !query.before });
  const refresh = live(signal, load, ({ rows, isLive }) => {
    const turn = (text, before) => h("button.plain", { "data-key": text, onclick: () => change({ before }) }, text);
    fill(
      list,
      rows.length ? table(["Time", "Verdict", "Call", "Identity", "Session"], rows.map(row)) : empty("No decisions yet."),
      h("div.row.pager", {}, !isLive && turn("Back to live", null), rows.length === PAGE && turn("Older", rows.at(-1).id)),
    );
  });
  const change = (changes) => {
    Object.assign(query, changes);
    refresh();
  };
  const filter = choice("Show", { all: "All verdicts", denied: "Only denials" }, "all", (it) =>
    change({ denied: it === "denied", before: null }),
  );
  return [heading("Decisions", filter), list];
}

const row = (it) => [when(it.time), badge(it.verdict), call(it), it.identity, sessionLink(it.session)];

export const call = (it) =>
  h(
    "div.call",
    {},
    h("strong", {}, it.tool),
    " ",
    h("span.mono", {}, it.subject),
    it.verdict !== "allow" && h("p.reason", {}, prose(it.reason)),
  );
