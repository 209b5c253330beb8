// Runs and schedules: a timeline of them all, one schedule's slots, and one run's log.

import { act, get, live, may, post } from "./api.js";
import { changes } from "./changes.js";
import { badge, choice, counted, duration, empty, facts, fill, h, heading, prose } from "./dom.js";
import { sessionLink, table, timeText, toneOf, when } from "./dom.js";
import { dollars, report } from "./report.js";

const HOUR = 3600_000;
const SPANS = { 24: "Last 24 hours", 168: "Last 7 days", 720: "Last 30 days" };
const [MOST_RUNS, MOST_ROWS, MOST_LANES] = [1000, 100, 30];
const runLink = (id, text) => h("a.title", { href: `#/runs/${id}` }, text);
const scheduleLink = (id) => h("a.title", { href: `#/schedules/${id}` }, id);

export function runs(signal) {
  let [hours, schedules] = [24, []];
  const [overview, listed] = [h("div"), h("div")];
  const load = async () => {
    const now = Math.ceil(Date.now() / 60_000) * 60_000;
    const start = now - hours * HOUR;
    const since = start / 1000;
    const [page, period] = await Promise.all([get("runs", { since, outputs: false, limit: MOST_RUNS }), get("report", { since })]);
    return { ...page, period, start, now, schedules };
  };
  const refresh = live(signal, load, (it) => fill(overview, summary(it), report(it.period), timeline(it), runTable(it.runs)), { seconds: 2 });
  const showSchedules = (loaded) => {
    schedules = loaded;
    refresh();
    fill(listed, h("h2", {}, "Schedules"), scheduleTable(loaded));
  };
  live(signal, () => get("schedules"), showSchedules, { seconds: 10 });
  const span = choice("Period", SPANS, "24", (it) => {
    hours = Number(it);
    refresh();
  });
  return [heading("Runs", span), overview, listed];
}

function summary({ runs, period }) {
  const count = (...states) => states.reduce((sum, state) => sum + (period.counts[state] ?? 0), 0);
  const tile = (state, number, text = state) =>
    h(`div.card.tile.${number ? toneOf(state) : "plain"}`, {}, h("strong", {}, number), text);
  return [
    h("div.tiles", {}, tile("failed", count("failed")), tile("succeeded", count("succeeded")), tile("running", count("running", "queued"), "going")),
    runs.length === MOST_RUNS && h("p.reason", {}, `The timeline and the table have the latest ${counted(MOST_RUNS, "run")} of the period.`),
  ];
}

function timeline({ runs, schedules, start, now }) {
  const end = now + (now - start) / 4;
  const at = (time) => `${Math.max(0, ((new Date(time) - start) / (end - start)) * 100)}%`;
  const lanes = Map.groupBy(runs.toReversed(), (it) => it.schedule ?? it.action);
  const upcoming = new Map(schedules.filter((it) => it.next && new Date(it.next) < end).map((it) => [it.id, it.next]));
  const mark = (it) => {
    const title = `${it.status}, ${timeText(it.created)}`;
    const style = { left: at(it.created), width: `calc(${at(it.ended ?? now)} - ${at(it.created)})` };
    // The table beneath has the same links, for a keyboard.
    return h(`a.mark.${toneOf(it.status)}`, { href: `#/runs/${it.id}`, title, "aria-label": title, tabindex: -1, style });
  };
  const lane = (name) => [
    h("span.name", { title: name }, name),
    h(
      "div.lane",
      {},
      h("span.now", { style: { left: at(now) } }),
      (lanes.get(name) ?? []).map(mark),
      upcoming.has(name) && h("span.mark.next", { title: `next, ${timeText(upcoming.get(name))}`, style: { left: at(upcoming.get(name)) } }),
    ),
  ];
  const label = new Intl.DateTimeFormat([], now - start > 24 * HOUR ? { month: "short", day: "numeric" } : { timeStyle: "short" });
  const tick = (time) => h("span", { style: { left: at(time) } }, time === now ? "now" : label.format(time));
  const ticks = [1, 2, 3, 4].map((quarter) => tick(start + ((now - start) * quarter) / 4));
  const names = [...new Set([...lanes.keys(), ...upcoming.keys()])].slice(0, MOST_LANES).sort();
  return names.length > 0 && h("div.card.timeline", {}, names.map(lane), h("span"), h("div.axis", {}, ticks));
}

function runTable(runs) {
  const row = (it) => [
    h("div", {}, runLink(it.id, it.schedule ?? it.action), it.error && h("p.reason.brief", {}, prose(it.error))),
    badge(it.status),
    when(it.created),
    duration(it),
    it.attempts,
  ];
  if (!runs.length) return empty(prose("No runs in this period. `barry action run NAME` starts one."));
  const failedFirst = runs.toSorted((a, b) => (b.status === "failed") - (a.status === "failed"));
  return table(["Run", "Status", "Started", "Took", "Attempts"], failedFirst.slice(0, MOST_ROWS).map(row));
}

function scheduleTable(schedules) {
  const row = (it) => [
    h("div", {}, scheduleLink(it.id), it.problem && h("p.reason", {}, prose(it.problem))),
    badge(it.state),
    h("span.mono", {}, it.trigger),
    it.identity,
    when(it.next),
    it.last_status && badge(it.last_status),
  ];
  const problemsFirst = schedules.toSorted((a, b) => Boolean(b.problem) - Boolean(a.problem));
  return [
    table(["Schedule", "State", "Trigger", "Identity", "Next", "Last slot"], problemsFirst.slice(0, MOST_ROWS).map(row)),
    schedules.length > MOST_ROWS && h("p.reason", {}, prose(`\`barry schedule list\` has all ${schedules.length}.`)),
  ];
}

export function schedule(signal, id) {
  const page = h("div");
  const extent = (it) => it.since && it.count !== 1 && [`${it.count ?? "many"} slots, from `, when(it.since)];
  const row = (it) => [when(it.time), badge(it.status), it.run ? runLink(it.run, it.run.slice(0, 8)) : extent(it)];
  const show = ({ schedule: it, slots, workspace, bounds }) =>
    fill(
      page,
      heading(it.id, badge(it.state)),
      facts({
        Action: it.action,
        Trigger: [it.trigger, it.timezone].filter(Boolean).join(", "),
        Identity: it.identity,
        Next: when(it.next),
        Bounds: bounds.join(", "),
        Workspace: workspace,
        Problem: it.problem && prose(it.problem),
      }),
      slots.length ? table(["Slot", "Status", "Run"], slots.slice(0, MOST_ROWS).map(row)) : empty("It has had no slot yet."),
    );
  live(signal, () => get(`schedules/${id.split("/").map(encodeURIComponent).join("/")}`), show, { seconds: 5 });
  return page;
}

export function run(signal, id) {
  const path = `runs/${encodeURIComponent(id)}`;
  const [top, log] = [h("div"), h("div.card.log", { role: "log" })];
  const [changed, showChanges] = changes(path, id);
  let cursor = 0;
  async function load() {
    for (;;) {
      const page = await get(path, { cursor });
      cursor = page.cursor;
      for (const it of page.lines) {
        log.append(h(`div.line.${it.source}`, {}, when(it.time), h("span.source", {}, it.source), h("span.text", {}, it.text.trimEnd())));
      }
      if (!page.lines.length || signal.aborted) return page.run;
    }
  }
  live(signal, load, (it) => {
    const cancel = () => confirm("Cancel this run?") && act(() => post(`${path}/cancel`));
    const output = typeof it.output === "string" ? it.output : JSON.stringify(it.output, null, 2);
    fill(
      top,
      heading(it.action, badge(it.status), !it.ended && may("steer") && h("button.danger", { "data-key": "cancel", onclick: cancel }, "Cancel")),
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
