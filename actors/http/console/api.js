// The JSON API, and polling it. A poll holds no connection, so a stalled tab costs the daemon nothing.

import { fill, prose } from "./dom.js";

// Not a cookie, which the browser would also send to any other server on 127.0.0.1.
const TOKEN = "barry-token";
const troubles = new Map();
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
  const given = Object.entries(query).filter(([, value]) => value != null);
  return request(`${path}?${new URLSearchParams(given)}`);
}

export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) });

// With no `error`, it takes back what that source said.
export function complain(source, error) {
  if (error) troubles.set(source, error.message);
  else if (!troubles.delete(source)) return;
  const alert = document.getElementById("alert");
  const [said] = [...troubles.values()].reverse();
  alert.hidden = !said;
  fill(alert, said && prose(said[0].toUpperCase() + said.slice(1)));
}

// For a button or a form. Says whether it worked.
export async function act(work) {
  try {
    await work();
    complain("action");
    return true;
  } catch (error) {
    complain("action", error);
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
          const news = await load();
          const text = JSON.stringify(news);
          if (text !== last && !signal.aborted) show(news);
          last = text;
          complain(load);
        }
      } catch (error) {
        if (!signal.aborted) complain(load, error);
      }
      await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
    }
  })();
  signal.addEventListener("abort", () => complain(load));
  return () => wake();
}
