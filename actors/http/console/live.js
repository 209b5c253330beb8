// Keeps a page current from the daemon's stream of changes, and says so when it isn't.

import { isSignedIn, NO_ANSWER, reportError, send } from "./api.js";
import { fill, h, prose, span, when } from "./dom.js";

const [SILENCE, RETRY, LEAST_PAUSE, REFRESH] = [6000, 1000, 250, 30_000];
const [EVERYTHING, LOST] = ["*", "!"];
const otherTabs = new BroadcastChannel("barry-changes");
const loaders = new Set();
let [lastHeard, isLost] = [Date.now(), false];

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const isSilent = () => isLost || Date.now() - lastHeard > SILENCE;

function hear(topics) {
  const missedSome = isSilent() || topics.includes(EVERYTHING);
  isLost = topics.includes(LOST);
  if (!isLost) lastHeard = Date.now();
  for (const it of loaders) if (missedSome || isLost || it.topics.some((topic) => topics.includes(topic))) it.wake();
  showAge();
}

function tell(topics) {
  hear(topics);
  otherTabs.postMessage(topics);
}

async function listen() {
  const connection = new AbortController();
  let timer = setTimeout(() => connection.abort(), SILENCE);
  const response = await send("events", {}, { signal: connection.signal });
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let part, isFirst = true; !(part = await reader.read()).done; isFirst = false) {
    clearTimeout(timer);
    timer = setTimeout(() => connection.abort(), SILENCE);
    tell(isFirst ? [EVERYTHING] : part.value.split("\n"));
  }
}

// One tab listens for all, since a browser opens only six connections to a server.
// A page that is served without TLS under a name of its own has no locks, and listens by itself.
const locks = navigator.locks ?? { request: (_, work) => work() };
locks.request("barry-changes", async () => {
  for (; ; await pause(isSignedIn() ? RETRY : LEAST_PAUSE)) {
    if (isSignedIn())
      await listen().then(
        () => tell([LOST]),
        () => tell([LOST]),
      );
    else tell([]);
  }
});
otherTabs.onmessage = (event) => hear(event.data);

// What failed to load is as old as its last answer, and all else as the daemon's last sign of life.
function showAge() {
  const shown = [...loaders].filter((it) => it.loaded);
  const times = shown
    .filter((it) => it.hasFailed || isSilent())
    .map((it) => (it.hasFailed ? it.loaded : Math.max(it.loaded, lastHeard)));
  const [notice, oldest] = [document.getElementById("age"), Math.min(...times)];
  document.body.classList.toggle("stale", !(notice.hidden = !times.length));
  if (times.length)
    fill(
      notice,
      "Out of date: this is from ",
      when(new Date(oldest).toISOString()),
      `, ${span((Date.now() - oldest) / 1000)} ago. `,
      isSilent() && prose(NO_ANSWER),
    );
}
setInterval(showAge, 1000);
document.addEventListener("visibilitychange", () => loaders.forEach((it) => it.wake()));

// For a claim that holds only while the daemon answers, such as that all is healthy.
export const whileCurrent = (content, otherwise) => [h("span.current", {}, content), h("span.outdated", {}, otherwise)];

// Calls `show` with what `load` gives, and again when one of the `topics` changes that, until `signal` aborts.
// Returns a function that loads at once.
export function live(signal, topics, load, show, { whileHidden = false } = {}) {
  let [last, isDue, resume] = [undefined, true, () => {}];
  const loader = { topics, wake: () => resume((isDue = true)) };
  loaders.add(loader);
  (async () => {
    while (!signal.aborted) {
      isDue = false;
      try {
        if (last === undefined || whileHidden || !document.hidden) {
          const data = await load();
          const text = JSON.stringify(data);
          if (text !== last && !signal.aborted) show(data);
          Object.assign(loader, { loaded: Date.now(), hasFailed: false });
          last = text;
          reportError(load);
        }
      } catch (error) {
        // The daemon's last sign of life vouches for the page only until a change fails to load.
        if (loader.loaded && !loader.hasFailed) loader.loaded = Math.max(loader.loaded, lastHeard);
        loader.hasFailed = true;
        if (!signal.aborted) reportError(load, error);
      }
      showAge();
      await pause(LEAST_PAUSE);
      if (!isDue) await new Promise((resolve) => setTimeout((resume = resolve), loader.hasFailed ? RETRY : REFRESH));
    }
  })();
  signal.addEventListener("abort", () => {
    loaders.delete(loader);
    reportError(load);
  });
  return loader.wake;
}
