// The list of sessions, and one session's transcript.

import { act, get, live, may, post } from "./api.js";
import { waitingCalls } from "./approvals.js";
import { changes } from "./changes.js";
import { call } from "./decisions.js";
import { badge, empty, facts, fill, h, heading, prose, table, when } from "./dom.js";

const VERDICTS_A_PAGE = 1000;
const nameOf = (it) => it.title ?? (it.workspace.split("/").at(-1) || it.id.slice(0, 8));

export function sessions(signal) {
  const list = h("div");
  const row = (it) => [
    h("a.title", { href: `#/sessions/${it.id}` }, nameOf(it)),
    badge(it.status),
    it.identity,
    `${it.harness}, ${it.mode}`,
    when(it.started),
  ];
  const liveFirst = (a, b) => (b.status === "running") - (a.status === "running");
  const columns = ["Session", "Status", "Identity", "Harness", "Started"];
  live(signal, () => get("sessions", { limit: 200 }), (loaded) =>
    fill(list, loaded.length ? table(columns, loaded.toSorted(liveFirst).map(row)) : empty(prose("No sessions yet. `barry` starts one."))),
  );
  return [heading("Sessions"), list];
}

export function session(signal, id) {
  const path = `sessions/${encodeURIComponent(id)}`;
  const [top, transcript, form] = [h("div"), h("div.transcript", { role: "log" }), turnForm(path)];
  const [changed, showChanges] = changes(path, id);
  let [cursor, lastDecision, isFirst] = [0, 0, true];
  // A call that waits is shown as its verdict and its card, so a notice that repeats the verdict's reason is left out.
  const askReasons = new Set();
  const repeatsAnAsk = ({ type, text }) => type === "noticed" && [...askReasons].some((reason) => text.includes(reason));

  // New entries are appended and nothing is redrawn, so a selection or an open result is left alone.
  async function load() {
    const entries = [];
    let page = { cursor };
    do {
      page = await get(path, { cursor: page.cursor });
      entries.push(...page.entries);
    } while (page.entries.length);
    const verdicts = [];
    for (let older; !older || older.length === VERDICTS_A_PAGE; verdicts.push(...older))
      older = await get("decisions", { session: page.session.id, after: lastDecision, before: verdicts.at(-1)?.id, limit: VERDICTS_A_PAGE });
    for (const it of verdicts) if (it.verdict === "ask") askReasons.add(it.reason);
    const additions = entries.map(({ time, event }) => [time, !repeatsAnAsk(event) && ENTRIES[event.type]?.(event)]);
    for (const it of verdicts.toReversed()) additions.push([it.time, verdict(it)]);
    const isAtTheEnd = isFirst ? page.session.status === "running" : innerHeight + scrollY > document.body.scrollHeight - 160;
    [cursor, lastDecision, isFirst] = [page.cursor, verdicts[0]?.id ?? lastDecision, false];
    for (const [, entry] of additions.sort(([a], [b]) => a.localeCompare(b))) if (entry) transcript.append(entry);
    if (additions.length && isAtTheEnd) requestAnimationFrame(() => signal.aborted || scrollTo(0, document.body.scrollHeight));
    return page.session;
  }

  live(signal, load, (it) => {
    const isSteerable = it.status === "running" && may("steer");
    const stop = () => confirm("Stop this session?") && act(() => post(`${path}/stop`));
    fill(
      top,
      heading(nameOf(it), badge(it.status), isSteerable && h("button.danger", { "data-key": "stop", onclick: stop }, "Stop")),
      facts({
        Identity: it.identity,
        Harness: `${it.harness}, ${it.mode}`,
        Bounds: it.bounds.join(", "),
        Workspace: it.workspace,
        Tokens: it.input_tokens != null && `${it.input_tokens.toLocaleString()} in, ${it.output_tokens.toLocaleString()} out`,
        Run: it.run && h("a.mono", { href: `#/runs/${it.run}` }, it.run.slice(0, 8)),
        Error: it.error && prose(it.error),
      }),
    );
    showChanges(Boolean(it.ended));
    form.hidden = !(isSteerable && it.mode === "hosted");
  });
  return [top, changed, transcript, waitingCalls(signal, id), form];
}

const firstLine = (text) => text.trim().split("\n")[0].slice(0, 160) || "(nothing)";
const folded = (label, summary, whole) =>
  h("details.step", {}, h("summary", {}, h("span.label", {}, label), h("span.mono", {}, summary)), h("pre", {}, whole));
const verdict = (it) => h("div.step.verdict", {}, h("span.label", {}, badge(it.verdict)), call(it));

const ENTRIES = {
  prompted: ({ text }) => h("div.message.user", {}, text),
  said: ({ text }) => h("div.message", {}, text),
  noticed: ({ text }) => h("p.step.reason", {}, prose(text)),
  tool_called: (it) => folded("call", `${it.tool} ${firstLine(JSON.stringify(it.arguments))}`, JSON.stringify(it.arguments, null, 2)),
  tool_finished: (it) => folded(it.failed ? "error" : "result", firstLine(it.output), it.output),
  turn_ended: (it) => !it.succeeded && h("div.step.verdict", {}, h("span.label", {}, badge("failed")), it.text),
};

function turnForm(path) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const text = h("textarea", { "aria-label": "The next turn", placeholder: "The next turn. Enter sends it.", rows: 2, onkeydown });
  const onsubmit = async (event) => {
    event.preventDefault();
    const typed = text.value;
    text.value = "";
    if (typed.trim() && !(await act(() => post(`${path}/turns`, { text: typed })))) text.value = typed + text.value;
  };
  const interrupt = h("button.plain", { type: "button", onclick: () => act(() => post(`${path}/interrupt`)) }, "Interrupt");
  const form = h("form.turn.row", { onsubmit, hidden: true }, text, h("button.primary", {}, "Send"), interrupt);
  return form;
}
