// An identity's effective policy, and a box in which to try a call against it.

import { act, get, live, post } from "./api.js";
import { badge, choice, counted, fill, h, heading, prose, table } from "./dom.js";

const KINDS = { shell: "Run", read: "Read", write: "Write", url: "Fetch" };
const RULES_SHOWN = 200;

export function policy(signal, identity) {
  const [top, body] = [h("div", {}, heading("Policy")), h("div")];
  const show = (it) => {
    const names = Object.fromEntries(it.identities.map((name) => [name, name]));
    fill(top, heading("Policy", choice("Identity", names, it.identity, (name) => (location.hash = `#/policy/${name}`))));
    const grantsOf = ({ name }) => it.grants.filter((grant) => grant.trait === name).map((it) => `${it.namespace} (${it.access})`);
    const ownLast = (a, b) => (a.source === "always on") - (b.source === "always on");
    fill(
      body,
      it.warnings.map((text) => h("p.reason", {}, badge("warning"), " ", prose(text))),
      h("h2", {}, "Bounds take away"),
      h("div.stack", {}, it.bounds.toSorted(ownLast).map(bound)),
      h("h2", {}, "Traits grant"),
      table(["Trait", "Tools", "About"], it.traits.map((it) => [h("strong", {}, it.name), grantsOf(it).join(", "), it.description])),
    );
  };
  live(signal, () => get("policy", { identity }), show, { seconds: 5 });
  return [top, tryBox(identity), body];
}

function bound({ bound: { name, description, origin, rules }, source }) {
  const list = ([field, entries]) => [
    h("dt.mono", {}, field),
    h(
      "dd",
      {},
      entries.slice(0, RULES_SHOWN).map((rule) => h("code", { title: rule.origin }, rule.text)),
      entries.length > RULES_SHOWN && `and ${entries.length - RULES_SHOWN} more`,
      entries.length === 0 && "nothing",
    ),
  ];
  const total = Object.values(rules).flat().length;
  return h(
    "details.card.bound",
    { open: total <= 12 },
    h("summary", {}, h("strong", {}, name), h("span.reason", {}, ` ${source} · ${counted(total, "rule")}`), h("p", {}, prose(description))),
    h("dl.rules", {}, Object.entries(rules).map(list)),
    h("p.reason.mono", {}, origin),
  );
}

function tryBox(identity) {
  const plain = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };
  const kind = choice("Kind of call", KINDS, "shell");
  const text = h("input.mono.grow", { "aria-label": "Command, path or URL", placeholder: "git push --force", required: true, ...plain });
  const folder = h("input.mono", { "aria-label": "Workspace", placeholder: "in ~", size: 14, ...plain });
  const answer = h("div", { role: "status" });
  const onsubmit = (event) => {
    event.preventDefault();
    act(async () => {
      const it = await post("policy/check", { kind: kind.value, text: text.value, identity, workspace: folder.value || null });
      fill(answer, h("p.reason", {}, badge(it.verdict), " ", prose(it.reason)));
    });
  };
  return h(
    "form.card",
    { onsubmit },
    h("p", {}, h("strong", {}, "Try a call. "), h("span.reason", {}, "Nothing runs, and nothing is recorded.")),
    h("div.row", {}, kind, text, folder, h("button.primary", {}, "Check")),
    answer,
  );
}
