// The live list of decisions.

import { get } from "./api.js";
import { badge, empty, fill, h, heading, prose, sessionLink, table, when } from "./dom.js";
import { filters } from "./filters.js";
import { live } from "./live.js";

const PAGE = 100;
const VERDICTS = {
  "": "All verdicts",
  deny: "Only denials",
  ask: "Only questions",
  warn: "Only warnings",
  allow: "Only allowed calls",
};
const unixTime = (local) => local && new Date(local) / 1000;

export function decisions(signal) {
  const list = h("div");
  const { values, field, select, pager } = filters(() => refresh());
  const load = async () => {
    const query = values();
    return {
      query,
      rows: await get("decisions", {
        ...query,
        since: unixTime(query.since),
        until: unixTime(query.until),
        limit: PAGE,
      }),
    };
  };
  const names = [
    field("text", "Search"),
    field("identity", "Identity"),
    field("session", "Session"),
    field("bound", "Bound"),
  ];
  const times = [field("since", "From", "datetime-local"), field("until", "Until", "datetime-local")];
  const verdict = select("verdict", "Show", VERDICTS);
  const refresh = live(signal, ["audit"], load, ({ query, rows }) => {
    const none = empty(Object.keys(query).length ? "No decision matches." : "No decisions yet.");
    fill(
      list,
      rows.length ? table(["Time", "Verdict", "Call", "Identity", "Session"], rows.map(row)) : none,
      pager(rows.length === PAGE && rows.at(-1).id),
    );
  });
  return [heading("Decisions", verdict), h("div.row.filters", {}, names, times), list];
}

const row = (it) => [when(it.time), badge(it.verdict), call(it), it.identity, it.session && sessionLink(it.session)];

export const call = (it) =>
  h(
    "div.call",
    {},
    h("strong", {}, it.tool),
    " ",
    h("span.mono", {}, it.subject),
    it.reason !== "No bound objects." && h("p.reason", {}, prose(it.reason)),
  );
