// The runs of a period, in a lane for each schedule or action. The daemon merges the runs that would overlap here.

import { counted, h, timeText, toneOf } from "./dom.js";

const LANES_AT_FIRST = 30;

// Every lane with a failure is drawn, however many there are.
export function timeline({ marks, schedules, start, now, showsAll }, showAll) {
  const end = now + (now - start) / 4;
  const at = (time) => `${Math.max(0, ((new Date(time) - start) / (end - start)) * 100)}%`;
  const lanes = Map.groupBy(
    marks.toSorted((a, b) => (a.status === "failed") - (b.status === "failed")),
    (it) => it.lane,
  );
  const upcoming = new Map(schedules.filter((it) => it.next && new Date(it.next) < end).map((it) => [it.id, it.next]));
  const mark = (it) => {
    const title = `${it.count > 1 ? `${counted(it.count, "run")} ` : ""}${it.status}, ${timeText(it.created)}`;
    const style = { left: at(it.created), width: `calc(${at(it.ended ?? now)} - ${at(it.created)})` };
    // The table beneath has the same links, for a keyboard.
    return h(`a.mark.${toneOf(it.status)}`, {
      href: `#/runs/${it.run}`,
      title,
      "aria-label": title,
      tabindex: -1,
      style,
    });
  };
  const lane = (name) => [
    h("span.name", { title: name }, name),
    h(
      "div.lane",
      {},
      h("span.now", { style: { left: at(now) } }),
      (lanes.get(name) ?? []).map(mark),
      upcoming.has(name) &&
        h("span.mark.next", {
          title: `next, ${timeText(upcoming.get(name))}`,
          style: { left: at(upcoming.get(name)) },
        }),
    ),
  ];
  const label = new Intl.DateTimeFormat(
    [],
    now - start > 24 * 3600_000 ? { month: "short", day: "numeric" } : { timeStyle: "short" },
  );
  const tick = (time) => h("span", { style: { left: at(time) } }, time === now ? "now" : label.format(time));
  const ticks = [1, 2, 3, 4].map((quarter) => tick(start + ((now - start) * quarter) / 4));
  const failing = new Set(marks.filter((it) => it.status === "failed").map((it) => it.lane));
  const names = [...new Set([...[...failing].sort(), ...[...lanes.keys(), ...upcoming.keys()].sort()])];
  const shown = showsAll ? names : names.slice(0, Math.max(LANES_AT_FIRST, failing.size));
  return [
    names.length > 0 && h("div.card.timeline", {}, shown.map(lane), h("span"), h("div.axis", {}, ticks)),
    shown.length < names.length &&
      h(
        "button.plain",
        { onclick: showAll },
        `Show ${counted(names.length - shown.length, "more lane")}, with no failure`,
      ),
  ];
}
