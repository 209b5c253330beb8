// The list of sessions, and one session's transcript.

import { act, get, may, post } from "./api.js";
import { waitingCalls } from "./approvals.js";
import { changes } from "./changes.js";
import { call } from "./decisions.js";
import { badge, empty, facts, fill, follow, h, heading, prose, submitOnEnter, table, when } from "./dom.js";
import { live } from "./live.js";
import { markdown } from "./markdown.js";
import { dollars } from "./report.js";

const VERDICTS_A_PAGE = 1000;
const nameOf = (it) => it.title ?? (it.workspace.split("/").at(-1) || it.id.slice(0, 8));

export function sessions(signal) {
  const list = h("div");
  const row = (it) => [
    h("a.title", { href: `#/sessions/${it.id}` }, nameOf(it)),
    badge(it.isWaiting ? "waiting" : (it.activity ?? it.status)),
    it.identity,
    `${it.harness}, ${it.mode}`,
    when(it.started),
  ];
  const liveFirst = (a, b) => (b.status === "running") - (a.status === "running");
  const columns = ["Session", "Status", "Identity", "Harness", "Started"];
  const load = async () => {
    const [loaded, calls] = await Promise.all([get("sessions", { limit: 200 }), get("approvals")]);
    return loaded.map((it) => ({ ...it, isWaiting: calls.some((call) => call.session === it.id) }));
  };
  live(signal, ["sessions", "approvals"], load, (loaded) =>
    fill(
      list,
      loaded.length
        ? table(columns, loaded.toSorted(liveFirst).map(row))
        : empty(prose("No sessions yet. `barry` starts one.")),
    ),
  );
  return [heading("Sessions"), list];
}

export function session(signal, id) {
  const path = `sessions/${encodeURIComponent(id)}`;
  const [top, transcript, turns] = [h("div"), h("div.transcript", { role: "log" }), nextTurns(path)];
  const [cards, whileWaiting] = [waitingCalls(signal, id), h("div.transcript")];
  const [changed, showChanges] = changes(path, id);
  // Only a transcript tells work from rest, and a session in its harness's own interface has none.
  let [cursor, lastDecision, activity] = [0, 0, "running"];
  let priced = { tokens: null };
  // A call that waits is shown as its verdict and its card, so a notice that repeats the verdict's reason is left out.
  const askReasons = new Set();
  const repeatsAnAsk = ({ type, text }) =>
    type === "noticed" && [...askReasons].some((reason) => text.includes(reason));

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
      older = await get("decisions", {
        session: page.session.id,
        after: lastDecision,
        before: verdicts.at(-1)?.id,
        limit: VERDICTS_A_PAGE,
      });
    for (const it of verdicts) if (it.verdict === "ask") askReasons.add(it.reason);
    const additions = entries.map(({ time, event }) => [time, !repeatsAnAsk(event) && ENTRIES[event.type]?.(event)]);
    for (const it of verdicts.toReversed()) additions.push([it.time, verdict(it)]);
    const isWaiting = (await get("approvals")).some((call) => call.session === page.session.id);
    [cursor, lastDecision] = [page.cursor, verdicts[0]?.id ?? lastDecision];
    if (activity === "running" && page.session.mode === "hosted") activity = "idle";
    for (const { event } of entries) {
      activity = { prompted: "working", turn_ended: "idle" }[event.type] ?? activity;
      turns.note(event);
    }
    const inOrder = additions.sort(([a], [b]) => a.localeCompare(b)).map(([, entry]) => entry);
    // A card must keep still, so what happens while one is on show goes beneath it for now.
    if (isWaiting && cards.children.length) whileWaiting.append(...inOrder.filter(Boolean));
    else {
      const isLive = page.session.status === "running";
      follow(transcript, [...whileWaiting.children, ...inOrder.filter(Boolean)], { isLive });
    }
    const tokens = page.session.input_tokens;
    if (tokens !== priced.tokens) priced = { tokens, ...(await get(`${path}/cost`)) };
    return { ...page.session, usd: priced.usd, activity: isWaiting ? "waiting" : activity };
  }

  live(signal, ["sessions", "audit", "approvals"], load, (it) => {
    const isSteerable = it.status === "running" && may("steer");
    const stop = () => confirm("Stop this session?") && act(() => post(`${path}/stop`));
    fill(
      top,
      heading(
        nameOf(it),
        badge(it.status === "running" ? it.activity : it.status),
        isSteerable && h("button.danger", { "data-key": "stop", onclick: stop }, "Stop"),
      ),
      facts({
        Identity: it.identity,
        Harness: `${it.harness}, ${it.mode}`,
        Bounds: it.bounds.join(", "),
        Workspace: it.workspace,
        Tokens:
          it.input_tokens != null && `${it.input_tokens.toLocaleString()} in, ${it.output_tokens.toLocaleString()} out`,
        Cost: it.input_tokens != null && dollars(it.usd),
        Run: it.run && h("a.mono", { href: `#/runs/${it.run}` }, it.run.slice(0, 8)),
        Error: it.error && prose(it.error),
      }),
    );
    showChanges(Boolean(it.ended));
    turns.offer(isSteerable && it.mode === "hosted");
  });
  return [top, changed, transcript, cards, whileWaiting, turns.queue, turns.form];
}

const firstLine = (text) => text.trim().split("\n")[0].slice(0, 160) || "(nothing)";
const folded = (label, summary, whole) =>
  h("details.step", {}, h("summary", {}, h("span.label", {}, label), h("span.mono", {}, summary)), h("pre", {}, whole));
const verdict = (it) => h("div.step.verdict", {}, h("span.label", {}, badge(it.verdict)), call(it));

const ENTRIES = {
  prompted: ({ text }) => h("div.message.user", {}, text),
  said: ({ text }) => h("div.message.markdown", {}, markdown(text)),
  noticed: ({ text }) => h("p.step.reason", {}, prose(text)),
  tool_called: (it) =>
    folded("call", `${it.tool} ${firstLine(JSON.stringify(it.arguments))}`, JSON.stringify(it.arguments, null, 2)),
  tool_finished: (it) => folded(it.failed ? "error" : "result", firstLine(it.output), it.output),
  turn_ended: (it) => !it.succeeded && h("div.step.verdict", {}, h("span.label", {}, badge("failed")), it.text),
};

// The draft is kept for as long as the tab is open.
function nextTurns(path) {
  const DRAFT = `draft ${path}`;
  const queue = h("div.transcript");
  // Turns begin in order. One that begins out of order belongs to a resumed session, whose queue started empty.
  const queued = [];
  const note = ({ type, text }) => {
    if (type === "queued") queued.push(text);
    else if (type === "prompted") queued.splice(0, queued[0] === text ? 1 : queued.length);
    else return;
    fill(
      queue,
      queued.map((it) => h("div.message.user", {}, badge("queued"), " ", it)),
    );
  };
  const setDraft = (draft) => sessionStorage.setItem(DRAFT, (text.value = draft));
  const oninput = () => sessionStorage.setItem(DRAFT, text.value);
  const text = h("textarea", {
    "aria-label": "The next turn",
    placeholder: "The next turn. Enter sends it.",
    rows: 2,
    onkeydown: submitOnEnter,
    oninput,
  });
  const onsubmit = async (event) => {
    event.preventDefault();
    const sent = { text: text.value };
    if (!sent.text.trim()) return;
    setDraft("");
    if (!(await act(() => post(`${path}/turns`, sent)))) setDraft(sent.text + text.value);
  };
  const interrupt = h(
    "button.plain",
    { type: "button", onclick: () => act(() => post(`${path}/interrupt`)) },
    "Interrupt",
  );
  const form = h("form.turn.row", { onsubmit, hidden: true }, text, h("button.primary", {}, "Send"), interrupt);
  text.value = sessionStorage.getItem(DRAFT) ?? "";
  return { form, queue, note, offer: (isOpen) => (form.hidden = queue.hidden = !isOpen) };
}
