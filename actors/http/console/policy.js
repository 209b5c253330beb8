// An identity's effective policy, and a box in which to try a call against it.

import { act, get, place, post } from "./api.js";
import { badge, choice, counted, fill, h, heading, prose, submitOnEnter, table } from "./dom.js";
import { live } from "./live.js";

const KINDS = { shell: "Run", read: "Read", write: "Write", url: "Fetch" };
const RULES_SHOWN = 200;

export function policy(signal, identity) {
  const [top, body] = [h("div", {}, heading("Policy")), h("div")];
  const box = tryBox(identity);
  const show = (it) => {
    const names = Object.fromEntries(it.identities.map((name) => [name, name]));
    fill(
      top,
      heading(
        "Policy",
        choice("Identity", names, it.identity, (name) => (location.hash = `#/policy/${encodeURIComponent(name)}`)),
      ),
    );
    box.forget();
    if (it.problem) return fill(body, h("p.card.failure", {}, prose(it.problem)));
    const grantsOf = ({ name }) =>
      it.grants.filter((grant) => grant.trait === name).map((it) => `${it.namespace} (${it.access})`);
    const ownLast = (a, b) => (a.source === "always on") - (b.source === "always on");
    fill(
      body,
      it.warnings.map((text) => h("p.reason", {}, badge("warning"), " ", prose(text))),
      h("h2", {}, "Bounds take away"),
      h("div.stack", {}, it.bounds.toSorted(ownLast).map(bound)),
      h("h2", {}, "Traits grant"),
      table(
        ["Trait", "Tools", "About"],
        it.traits.map((it) => [h("strong", {}, it.name), grantsOf(it).join(", "), it.description]),
      ),
    );
  };
  live(signal, ["policy"], () => get("policy", { identity }), show);
  return [top, box.form, body];
}

function bound({ bound: { name, description, origin, rules, mode }, source }) {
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
    h(
      "summary",
      {},
      h("strong", {}, name),
      mode === "warn" && [" ", badge("warn", "only warns")],
      h("span.reason", {}, ` ${source} · ${counted(total, "rule")}`),
      h("p", {}, prose(description)),
    ),
    h("dl.rules", {}, Object.entries(rules).map(list)),
    h("p.reason.mono", {}, origin),
  );
}

// With no `identity`, the workspace chooses one, as it does for `barry policy check`.
function tryBox(identity) {
  const plain = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };
  const kind = choice("Kind of call", KINDS, "shell");
  const text = h("textarea.mono.grow", {
    "aria-label": "Command, path or URL",
    placeholder: "git push --force",
    rows: 2,
    required: true,
    onkeydown: submitOnEnter,
    ...plain,
  });
  const folder = h("input.mono", {
    "aria-label": "Workspace",
    placeholder: "The project's folder",
    value: place().workspace,
    required: true,
    ...plain,
  });
  const answer = h("div", { role: "status" });
  let edition = 0;
  const forget = () => {
    edition++;
    fill(answer);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    forget();
    const asked = edition;
    act(async () => {
      const call = { kind: kind.value, text: kind.value === "shell" ? text.value : text.value.replace(/\n+$/, "") };
      const it = await post("policy/check", {
        ...call,
        identity,
        workspace: folder.value,
        environment: place().environment,
      });
      if (asked !== edition) return;
      const warning = (text) => h("p.reason", {}, badge("warn"), " ", prose(text));
      const where = h(
        "p.reason",
        {},
        prose(`As \`${it.identity}\` (${it.why}), in \`${it.workspace}\`, without a sandbox.`),
      );
      fill(answer, h("p.reason", {}, badge(it.verdict), " ", prose(it.reason)), it.warnings.map(warning), where);
    });
  };
  const form = h(
    "form.card",
    { onsubmit, oninput: forget },
    h("p", {}, h("strong", {}, "Try a call. "), h("span.reason", {}, "Nothing runs, and nothing is recorded.")),
    h("div.row", {}, kind, text, folder, h("button.primary", {}, "Check")),
    answer,
  );
  return { form, forget };
}
