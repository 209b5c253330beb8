// Signs in, and shows the page that the address names.

import { act, get, isSignedIn, live, loadScopes, may, reportError, signIn, signOut } from "./api.js";
import { approvals } from "./approvals.js";
import { decisions } from "./decisions.js";
import { empty, fill, h, prose } from "./dom.js";
import { policy } from "./policy.js";
import { run, runs, schedule } from "./runs.js";
import { services } from "./services.js";
import { session, sessions } from "./sessions.js";

const PAGES = {
  sessions: { title: "Sessions", all: sessions, one: session },
  approvals: { title: "Approvals", all: approvals },
  decisions: { title: "Decisions", all: decisions },
  runs: { title: "Runs", all: runs, one: run },
  schedules: { title: "Schedule", all: runs, one: schedule, under: "runs" },
  policy: { title: "Policy", all: policy, one: policy },
  services: { title: "Services", all: services },
};
const [main, nav] = [document.querySelector("main"), document.querySelector("nav")];
let currentPage = new AbortController();

async function route() {
  currentPage.abort();
  const { signal } = (currentPage = new AbortController());
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const code = new URLSearchParams(query).get("code");
  reportError("action");
  if (code) {
    history.replaceState(null, "", `#/${path}`);
    await act(() => signIn(code));
  }
  if (!isSignedIn()) return askForACode();
  try {
    await loadScopes();
    reportError(route);
  } catch (error) {
    if (signal.aborted) return;
    reportError(route, error);
    return setTimeout(() => signal.aborted || route(), 2000);
  }
  if (!signal.aborted) show(path, signal);
}

function show(path, signal) {
  const permitted = Object.keys(PAGES).filter((name) => may("read") || (name === "approvals" && may("approve")));
  const [requested, ...rest] = path.split("/");
  const name = permitted.includes(requested) ? requested : permitted[0];
  if (!name) return fill(main, empty("This device's scopes open no page."));
  const page = PAGES[name];
  const id = rest.length && page.one ? decodeURIComponent(rest.join("/")) : null;
  const drawNav = (waiting) => {
    const link = (it) =>
      h(
        "a",
        { href: `#/${it}`, "aria-current": it === (page.under ?? name) && "page" },
        PAGES[it].title,
        it === "approvals" && waiting.length > 0 && h("span.count", {}, waiting.length),
      );
    fill(nav, permitted.filter((it) => !PAGES[it].under).map(link), h("button.quiet", { onclick: signOut }, "Sign out"));
    document.title = `${waiting.length ? `(${waiting.length}) ` : ""}${page.title} · Barry`;
  };
  drawNav([]);
  // This polls even in a hidden tab, because a run's call waits for an answer only while a client polls for approvals.
  live(signal, () => get("approvals"), drawNav, { whileHidden: true });
  fill(main, (id ? page.one : page.all)(signal, id));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function askForACode() {
  currentPage.abort();
  const code = h("input.mono", { id: "code", required: true, autocomplete: "off", placeholder: "XXXX-XXXX-XXXX-XXXX" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (await act(() => signIn(code.value))) route();
  };
  fill(nav);
  fill(
    main,
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", {}, "Sign in"),
      h("p", {}, prose("Run `barry console` for a link, or `barry device pair` for a code.")),
      h("label", { for: "code" }, "Code"),
      h("div.row", {}, code, h("button.primary", {}, "Sign in")),
    ),
  );
  code.focus();
}

addEventListener("hashchange", route);
addEventListener("signedout", askForACode);
route();
