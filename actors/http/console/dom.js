// Builds the page. Strings only ever become text nodes, and the page's policy forbids setting HTML.

export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

// Control and direction characters are spelled out, so that a command can't be made to look like another.
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;
const escapeInvisible = (text) =>
  text.replaceAll("\r\n", "\n").replace(INVISIBLE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : escapeInvisible(String(child))));

// Replaces the parent's children. The focus moves to the new element with the same link or `data-key`.
export function fill(parent, ...children) {
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = parent.contains(document.activeElement) && keyOf(document.activeElement);
  parent.replaceChildren(...nodes(children));
  if (focused) [...parent.querySelectorAll("[data-key], a")].find((it) => keyOf(it) === focused)?.focus();
}

const TONES = {
  good: ["allow", "succeeded", "active", "ok"],
  busy: ["running", "started", "working"],
  wary: ["ask", "waiting", "queued", "restarting", "paused", "missed", "skipped", "warning", "warn"],
  bad: ["deny", "failed", "broken"],
};
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, text = state) => h(`span.badge.${toneOf(state)}`, {}, text);
export const empty = (...words) => h("p.empty", {}, words);
export const heading = (title, ...beside) => h("div.heading", {}, h("h1", {}, title), h("div.tools", {}, beside));
export const sessionLink = (id) => h("a.mono", { href: `#/sessions/${id}` }, id.slice(0, 8));
export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

// Barry's own sentences put names and commands between backticks.
export const prose = (text) => text.split(/`([^`]*)`/).map((part, place) => (place % 2 ? h("code", {}, part) : part));

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const timeText = (time) =>
  (new Date(time).toDateString() === new Date().toDateString() ? CLOCK : CALENDAR).format(new Date(time));

// With a `zone`, the time there follows the user's own, if the two differ.
export function when(time, zone) {
  if (!time) return null;
  const inZone = (timeZone) =>
    new Date(time).toLocaleString([], { timeZone, weekday: "short", hour: "numeric", minute: "2-digit" });
  const there = zone && inZone(zone) !== inZone(undefined) && ` (${inZone(zone)} in ${zone})`;
  return h("time", { datetime: time, title: time }, timeText(time), there);
}

export function span(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}\u00a0s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)}\u00a0min` : `${(seconds / 3600).toFixed(1)}\u00a0h`;
}

const elapsed = (started) => `${span(Math.max(0, (Date.now() - new Date(started)) / 1000))} so far`;
setInterval(
  () => document.querySelectorAll("[data-started]").forEach((it) => (it.textContent = elapsed(it.dataset.started))),
  1000,
);

export function duration({ started, ended }) {
  if (!started) return null;
  return ended
    ? span((new Date(ended) - new Date(started)) / 1000)
    : h("span", { "data-started": started }, elapsed(started));
}

// Adds to a log. While it is live, the page stays at its end, unless the reader has scrolled away from there.
export function follow(log, entries, { isLive }) {
  const isAtTheEnd = log.children.length ? innerHeight + scrollY > document.body.scrollHeight - 160 : isLive;
  log.append(...nodes(entries));
  if (entries.length && isAtTheEnd && (isLive || log.dataset.wasLive))
    requestAnimationFrame(() => log.isConnected && scrollTo(0, document.body.scrollHeight));
  if (isLive) log.dataset.wasLive = "yes";
}

// On a narrow screen each row becomes a card, and a cell shows its column's name.
export function table(columns, rows) {
  const cell = (content, place) => h("td", { "data-label": columns[place] }, content);
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, row.map(cell))),
    ),
  );
}

export function facts(entries) {
  const present = Object.entries(entries).filter(([, value]) => value != null && value !== "" && value !== false);
  return h(
    "dl.facts",
    {},
    present.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

export function choice(label, options, chosen, onchange) {
  const entries = Object.entries(options).map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h(
    "select",
    { "aria-label": label, "data-key": label, onchange: (it) => onchange?.(it.target.value) },
    entries,
  );
}

// For a textarea, in which Shift and Enter start a new line.
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
