// The calls that wait for a person.

import { act, get, may, post } from "./api.js";
import { badge, empty, fill, h, heading, prose, sessionLink, when } from "./dom.js";
import { live } from "./live.js";

const announced = new Set();

export function approvals(signal) {
  const none = empty("No call is waiting. One that a bound asks about appears here, and waits for two minutes.");
  const onclick = async () => (notify.hidden = (await Notification.requestPermission()) !== "default");
  const notify = h("button.plain", { onclick, hidden: globalThis.Notification?.permission !== "default" }, "Notify me");
  return [heading("Approvals", notify), waitingCalls(signal, null, none)];
}

export function announce(calls) {
  for (const { id, tool, identity } of calls.filter((it) => !announced.has(it.id))) {
    announced.add(id);
    if (document.hidden && globalThis.Notification?.permission === "granted")
      new Notification("A call waits for you", { body: `${tool}, as ${identity}`, tag: id }).onclick = () => focus();
  }
}

// No card ever moves under a finger: a new one goes at the end, and one that is over keeps its place and its size.
export function waitingCalls(signal, session, none) {
  const list = h("div.stack", { "aria-live": "polite" }, none);
  const cards = new Map();
  const load = async () => (await get("approvals")).filter((it) => !session || it.session === session);
  live(signal, ["approvals"], load, (calls) => {
    for (const [id, it] of cards) if (!calls.some((call) => call.id === id)) it.close("No longer waiting.");
    for (const call of calls.filter((it) => !cards.has(it.id))) {
      cards.set(call.id, card(call));
      none?.remove();
      list.append(cards.get(call.id).element);
    }
  });
  return list;
}

function card(waiting) {
  let state = "open";
  const close = (text, isOwnAnswer) => {
    if (state !== "open" && !isOwnAnswer) return;
    state = "closed";
    element.style.height = `${element.getBoundingClientRect().height}px`;
    element.className = "card waiting over";
    element.role = "group";
    fill(label, badge("over"));
    fill(buttons, h("strong", {}, text));
  };
  const answer = async (body, outcome) => {
    state = "answering";
    for (const it of buttons.children) it.disabled = true;
    if (await act(() => post(`approvals/${waiting.id}`, body))) return close(outcome, true);
    state = "open";
    for (const it of buttons.children) it.disabled = false;
  };
  const button = (kind, text, body, outcome) => h(`button.${kind}`, { onclick: () => answer(body, outcome) }, text);
  const label = h("span", {}, badge("ask", "waiting"));
  const buttons = h(
    "div.row",
    {},
    may("approve") && [
      button("primary", "Allow once", { allow: true }, "Allowed once."),
      button("plain", "Allow for the session", { allow: true, for_session: true }, "Allowed for the session."),
      button("danger", "Deny", { allow: false }, "Denied."),
    ],
  );
  const element = h(
    "article.card.waiting",
    {},
    h(
      "div.row",
      {},
      label,
      h("strong", {}, waiting.tool),
      sessionLink(waiting.session),
      when(waiting.time),
      h("code", {}, `barry approve ${waiting.id}`),
    ),
    h("pre", {}, [waiting.text, ...waiting.rules.map((rule) => `Rule: ${rule}`)].join("\n")),
    h("p.reason", {}, prose(waiting.reason)),
    h(
      "p.reason",
      {},
      "“Allow for the session” allows this call, and until this session ends any other, whatever its arguments, that is asked about only by ",
      waiting.rules.map((rule, place) => [place > 0 && " or ", h("code", {}, rule)]),
      ".",
    ),
    buttons,
  );
  return { element, close };
}
