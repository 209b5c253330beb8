// Runs and schedules: a timeline of them all, one schedule's slots, and one run's log.

import { act, get, may, post } from "./api.js";
import { changes } from "./changes.js";
import { colourer } from "./colours.js";
import {
  badge,
  duration,
  empty,
  facts,
  fill,
  follow,
  h,
  heading,
  prose,
  sessionLink,
  table,
  toneOf,
  when,
} from "./dom.js";
import { filters } from "./filters.js";
import { live } from "./live.js";
import { dollars, report } from "./report.js";
import { timeline } from "./timeline.js";

const HOUR = 3600_000;
const SPANS = { "": "Last 24 hours", week: "Last 7 days", month: "Last 30 days" };
const HOURS = { week: 168, month: 720 };
const STATUSES = {
  "": "All runs",
  failed: "Failed",
  running: "Running",
  queued: "Queued",
  succeeded: "Succeeded",
  cancelled: "Cancelled",
};
const MOST_ROWS = 100;
const runLink = (id, text) => h("a.title", { href: `#/runs/${id}` }, text);
const scheduleLink = (id) => h("a.title", { href: `#/schedules/${id}` }, id);

export function runs(signal) {
  let [schedules, showsAll] = [[], false];
  const [overview, list, listed] = [h("div"), h("div"), h("div")];
  const { values, select, pager } = filters(() => refresh());
  const load = async () => {
    const { period, status, before } = values();
    const now = Math.ceil(Date.now() / 60_000) * 60_000;
    const start = now - (HOURS[period] ?? 24) * HOUR;
    const since = start / 1000;
    const rows = { since, status, cursor: before, outputs: false, limit: MOST_ROWS };
    const [page, summed, marks] = await Promise.all([
      get("runs", rows),
      get("report", { since }),
      get("timeline", { since }),
    ]);
    return { ...page, summed, marks, start, now, schedules, showsAll, period };
  };
  const refresh = live(signal, ["runs", "approvals", "audit"], load, (it) => {
    const failures = `#/runs?${new URLSearchParams({ status: "failed", ...(it.period && { period: it.period }) })}`;
    fill(
      overview,
      tiles(it.summed.counts),
      report(it.summed, failures),
      timeline(it, () => refresh((showsAll = true))),
    );
    fill(list, runTable(it.runs), pager(it.runs.length === MOST_ROWS && it.cursor));
  });
  live(
    signal,
    ["schedules", "policy"],
    () => get("schedules"),
    (loaded) => {
      refresh((schedules = loaded));
      fill(listed, h("h2", {}, "Schedules"), scheduleTable(loaded));
    },
  );
  const latest = h("div.heading.beneath", {}, h("h2", {}, "Latest first"), select("status", "Status", STATUSES));
  return [heading("Runs", select("period", "Period", SPANS)), overview, latest, list, listed];
}

function tiles(counts) {
  const tile = (state, number = 0, text = state) =>
    h(`div.card.tile.${number ? toneOf(state) : "plain"}`, {}, h("strong", {}, number.toLocaleString()), text);
  const going = (counts.running ?? 0) + (counts.queued ?? 0);
  return h(
    "div.tiles",
    {},
    tile("failed", counts.failed),
    tile("succeeded", counts.succeeded),
    tile("running", going, "going"),
  );
}

function runTable(runs) {
  const row = (it) => [
    h(
      "div",
      {},
      runLink(it.id, it.schedule ?? it.action),
      it.rehearsal && " (rehearsal)",
      it.error && h("p.reason.brief", {}, prose(it.error)),
    ),
    badge(it.status),
    when(it.created),
    duration(it),
    it.attempts,
  ];
  if (!runs.length) return empty(prose("No such runs in this period. `barry action run NAME` starts one."));
  return table(["Run", "Status", "Started", "Took", "Attempts"], runs.map(row));
}

function scheduleTable(schedules) {
  const row = (it) => [
    h("div", {}, scheduleLink(it.id), it.problem && h("p.reason", {}, prose(it.problem))),
    badge(it.state),
    h("span.mono", {}, it.trigger),
    it.identity,
    when(it.next, it.timezone),
    it.last_status && badge(it.last_status),
  ];
  const problemsFirst = schedules.toSorted((a, b) => Boolean(b.problem) - Boolean(a.problem));
  return [
    table(
      ["Schedule", "State", "Trigger", "Identity", "Next", "Last slot"],
      problemsFirst.slice(0, MOST_ROWS).map(row),
    ),
    schedules.length > MOST_ROWS && h("p.reason", {}, prose(`\`barry schedule list\` has all ${schedules.length}.`)),
  ];
}

export function schedule(signal, id) {
  const page = h("div");
  const extent = (it) => it.since && it.count !== 1 && [`${it.count ?? "many"} slots, from `, when(it.since)];
  const row = (it, zone) => [
    when(it.time, zone),
    badge(it.status),
    it.run ? runLink(it.run, it.run.slice(0, 8)) : extent(it),
  ];
  const show = ({ schedule: it, slots, workspace, bounds }) =>
    fill(
      page,
      heading(it.id, badge(it.state)),
      facts({
        Action: it.action,
        Trigger: [it.trigger, it.timezone].filter(Boolean).join(", "),
        Identity: it.identity,
        Next: when(it.next, it.timezone),
        Bounds: bounds.join(", "),
        Workspace: workspace,
        Problem: it.problem && prose(it.problem),
      }),
      slots.length
        ? table(
            ["Slot", "Status", "Run"],
            slots.map((slot) => row(slot, it.timezone)),
          )
        : empty("It has had no slot yet."),
    );
  live(
    signal,
    ["schedules", "runs", "policy"],
    () => get(`schedules/${id.split("/").map(encodeURIComponent).join("/")}`),
    show,
  );
  return page;
}

export function run(signal, id) {
  const path = `runs/${encodeURIComponent(id)}`;
  const [top, log] = [h("div"), h("div.card.log", { role: "log" })];
  const [changed, showChanges] = changes(path, id);
  const coloured = colourer();
  let cursor = 0;
  async function load() {
    for (;;) {
      const page = await get(path, { cursor });
      cursor = page.cursor;
      const line = (it) =>
        h(
          `div.line.${it.source}`,
          {},
          when(it.time),
          h("span.source", {}, it.source),
          h("span.text", {}, coloured(it.text.trimEnd())),
        );
      follow(log, page.lines.map(line), { isLive: !page.run.ended });
      if (!page.lines.length || signal.aborted) return page.run;
    }
  }
  live(signal, ["runs"], load, (it) => {
    const cancel = () => confirm("Cancel this run?") && act(() => post(`${path}/cancel`));
    const output = typeof it.output === "string" ? it.output : JSON.stringify(it.output, null, 2);
    fill(
      top,
      heading(
        it.action,
        badge(it.status),
        !it.ended && may("steer") && h("button.danger", { "data-key": "cancel", onclick: cancel }, "Cancel"),
      ),
      it.error && h("p.card.failure", {}, prose(it.error)),
      facts({
        Identity: it.identity,
        Schedule: it.schedule && scheduleLink(it.schedule),
        "Started by": it.started_by && sessionLink(it.started_by),
        Session: it.session && sessionLink(it.session),
        Branch: it.branch,
        "Pull requests": it.pull_requests.join(", "),
        Tokens: it.tokens ? it.tokens.toLocaleString() : null,
        Cost: it.cost_usd !== 0 && dollars(it.cost_usd),
        Started: when(it.started),
        Took: duration(it),
        Attempts: it.attempts,
        Worker: it.worker,
        Workspace: it.workspace,
      }),
      it.output != null && output !== "" && [h("h2", {}, "Output"), h("pre", {}, output.slice(0, 100_000))],
    );
    showChanges(Boolean(it.ended));
  });
  return [top, changed, h("h2", {}, "Log"), log];
}
