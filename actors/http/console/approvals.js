// The calls that wait for a person.

import { act, get, live, may, post } from "./api.js";
import { badge, empty, fill, h, heading, prose, sessionLink, when } from "./dom.js";

// A card that has just appeared or moved may be under a finger that was meant for another.
const READING_MILLISECONDS = 500;

export function approvals(signal) {
  const none = empty("No call is waiting. One that a bound asks about appears here, and waits for two minutes.");
  return [heading("Approvals"), waitingCalls(signal, null, none)];
}

export function waitingCalls(signal, session, none) {
  const list = h("div.stack", { "aria-live": "polite" });
  const load = async () => (await get("approvals")).filter((it) => !session || it.session === session);
  const refresh = live(signal, load, (calls) => {
    const ready = performance.now() + READING_MILLISECONDS;
    const answer = async (id, body) => {
      if (performance.now() > ready && (await act(() => post(`approvals/${id}`, body)))) refresh();
    };
    fill(list, calls.length ? calls.map((it) => card(it, answer)) : none);
  });
  return list;
}

function card(waiting, answer) {
  const button = (kind, text, body) =>
    h(`button.${kind}`, { "data-key": waiting.id + text, onclick: () => answer(waiting.id, body) }, text);
  return h(
    "article.card.waiting",
    {},
    h("div.row", {}, badge("ask", "waiting"), h("strong", {}, waiting.tool), sessionLink(waiting.session), when(waiting.time)),
    h("pre", {}, [waiting.text, ...waiting.rules.map((rule) => `Rule: ${rule}`)].join("\n")),
    h("p.reason", {}, prose(waiting.reason)),
    may("approve") &&
      h(
        "div.row",
        {},
        button("primary", "Allow once", { allow: true }),
        button("plain", "Allow for the session", { allow: true, for_session: true }),
        button("danger", "Deny", { allow: false }),
      ),
  );
}
