// The report of a period, as `barry report` prints it.

import { counted, h, prose } from "./dom.js";

const FAILURES_SHOWN = 10;
export const dollars = (usd) => (usd == null ? "unknown" : `$${usd.toFixed(usd && usd < 0.1 ? 4 : 2)}`);
const nameOf = (run) => h("a.title", { href: `#/runs/${run.id}` }, run.schedule ?? run.action);

const workOf = (run) =>
  [
    run.branch && `branch ${run.branch}`,
    ...run.pull_requests.map((it) => `pull request ${it}`),
    run.files_changed && `${counted(run.files_changed, "file")} changed`,
    run.cost_usd !== 0 && (run.cost_usd === null ? "cost unknown" : dollars(run.cost_usd)),
  ]
    .filter(Boolean)
    .join(", ");

export function report({ counts, failed, missed, waiting, done, denials, problems, ...totals }, allFailures) {
  const shown = failed.slice(0, FAILURES_SHOWN);
  const moreFailed = (counts.failed ?? 0) - shown.length;
  const sections = {
    Failed: [
      ...shown.map((it) => [nameOf(it), ": ", prose(it.error.slice(0, 300))]),
      ...(moreFailed ? [h("a", { href: allFailures }, `and ${moreFailed.toLocaleString()} more`)] : []),
    ],
    Missed: missed.map((it) => `${it.schedule}: ${counted(it.count, "slot")} ${it.outcome}`),
    Waiting: waiting.map((it) => h("a", { href: "#/approvals" }, it.subject.slice(0, 300) || it.tool)),
    Done: done.map((it) => [nameOf(it), `: ${workOf(it)}`]),
    Denied: denials.map((it) => [
      `${it.bounds.join(", ") || "Barry"}: ${counted(it.count, "call")}, the latest `,
      h("code", {}, it.latest),
    ]),
    "Not shown": problems,
  };
  const unknown = totals.runs_of_unknown_cost ? `unknown for ${counted(totals.runs_of_unknown_cost, "run")}` : "";
  const cost = [(totals.cost_usd || !unknown) && dollars(totals.cost_usd), unknown].filter(Boolean).join(", and ");
  const section = ([title, rows]) =>
    rows.length > 0 && [
      h("h3", {}, title),
      h(
        "ul",
        {},
        rows.map((row) => h("li", {}, row)),
      ),
    ];
  return h(
    "section.card.report",
    {},
    Object.entries(sections).map(section),
    h("p", {}, `Tokens: ${totals.tokens.toLocaleString()}. Cost: ${cost}.`),
  );
}
