// The JSON API, and polling it. A poll holds no connection, so a stalled tab costs the daemon nothing.

import { fill, prose } from "./dom.js";

// The token is not kept in a cookie, which the browser would also send to any other server on 127.0.0.1.
const TOKEN = "barry-token";
const errors = new Map();
let scopes = [];

export const may = (scope) => scopes.includes(scope);
export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

function forgetToken() {
  localStorage.removeItem(TOKEN);
  dispatchEvent(new Event("signedout"));
}

export const signOut = () => act(() => post("sign-out").finally(forgetToken));

export async function signIn(code) {
  localStorage.setItem(TOKEN, (await post("pair", { code })).token);
}

export async function loadScopes() {
  scopes = await get("scopes");
}

async function request(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`/api/${path}`, { headers, ...options }).catch(() => {
    throw new Error("Barry's daemon doesn't answer. `barry up` starts it.");
  });
  if (response.status === 401 && path !== "pair") forgetToken();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function get(path, query = {}) {
  const present = Object.entries(query).filter(([, value]) => value != null);
  return request(`${path}?${new URLSearchParams(present)}`);
}

export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) });

// Shows the error in the alert bar. With no `error`, it clears that source's last error.
export function reportError(source, error) {
  if (error) errors.set(source, error.message);
  else if (!errors.delete(source)) return;
  const alert = document.getElementById("alert");
  const [latest] = [...errors.values()].reverse();
  alert.hidden = !latest;
  fill(alert, latest && prose(latest[0].toUpperCase() + latest.slice(1)));
}

// Runs a button's or a form's work, shows any error, and returns whether it succeeded.
export async function act(work) {
  try {
    await work();
    reportError("action");
    return true;
  } catch (error) {
    reportError("action", error);
    return false;
  }
}

// Calls `show` whenever what `load` gives has changed, until `signal` aborts. Returns a function that polls at once.
export function live(signal, load, show, { seconds = 1, whileHidden = false } = {}) {
  let last;
  let wake = () => {};
  (async () => {
    while (!signal.aborted) {
      try {
        if (last === undefined || whileHidden || !document.hidden) {
          const data = await load();
          const text = JSON.stringify(data);
          if (text !== last && !signal.aborted) show(data);
          last = text;
          reportError(load);
        }
      } catch (error) {
        if (!signal.aborted) reportError(load, error);
      }
      await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
    }
  })();
  signal.addEventListener("abort", () => reportError(load));
  return () => wake();
}
