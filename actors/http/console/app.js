// Signs in, and shows the page that the address names.

import { act, endOldTokens, get, isSignedIn, loadScopes, may, reportError, signIn, signOut } from "./api.js";
import { announce, approvals } from "./approvals.js";
import { decisions } from "./decisions.js";
import { empty, fill, h, heading, prose } from "./dom.js";
import { live } from "./live.js";
import { policy } from "./policy.js";
import { run, runs, schedule } from "./runs.js";
import { services } from "./services.js";
import { session, sessions } from "./sessions.js";

const PAGES = {
  runs: { title: "Runs", all: runs, one: run },
  sessions: { title: "Sessions", all: sessions, one: session },
  approvals: { title: "Approvals", all: approvals },
  decisions: { title: "Decisions", all: decisions },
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
  if (!permitted.length) return fill(main, empty("This device's scopes open no page."));
  const [name, id] = [requested || permitted[0], decoded(rest.join("/"))];
  const page =
    permitted.includes(name) && id !== null && (!id || PAGES[name].one)
      ? PAGES[name]
      : missingPage(Object.hasOwn(PAGES, name) && !permitted.includes(name));
  const drawNav = (waiting) => {
    announce(waiting);
    const link = (it) =>
      h(
        "a",
        { href: `#/${it}`, "aria-current": it === (page.under ?? name) && "page" },
        PAGES[it].title,
        it === "approvals" && waiting.length > 0 && h("span.count", {}, waiting.length),
      );
    fill(
      nav,
      permitted.filter((it) => !PAGES[it].under).map(link),
      h("button.quiet", { onclick: signOut }, "Sign out"),
    );
    document.title = `${waiting.length ? `(${waiting.length}) ` : ""}${page.title} · Barry`;
  };
  drawNav([]);
  live(signal, ["approvals"], () => get("approvals"), drawNav, { whileHidden: true });
  fill(main, ((id && page.one) || page.all)(signal, id || null));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

const missingPage = (isForbidden) => ({
  title: "No such page",
  all: () => [
    heading("No such page"),
    empty(isForbidden ? "This device's scopes don't open this page." : "The console has no page at this address."),
  ],
});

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
addEventListener("storage", () => isSignedIn() || askForACode());
route().then(() => endOldTokens().catch((error) => reportError("action", error)));
