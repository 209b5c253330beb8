// The JSON API, and the tokens that this browser has for it.

import { fill, prose } from "./dom.js";

// The token is not kept in a cookie, which the browser would also send to any other server on 127.0.0.1.
const [TOKEN, TO_END, PLACE] = ["barry-token", "barry-tokens-to-end", "barry-place"];
const [READ_SECONDS, SLOW_SECONDS] = [10, 70];
export const NO_ANSWER = "Barry's daemon doesn't answer. `barry up` starts it.";
const errors = new Map();
let scopes = [];

export const may = (scope) => scopes.includes(scope);
export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;
// The folder and the variables of the shell in which `barry console` ran.
export const place = () => JSON.parse(localStorage.getItem(PLACE)) ?? {};
const tokensToEnd = () => JSON.parse(localStorage.getItem(TO_END)) ?? [];

function replaceToken(token) {
  if (isSignedIn()) localStorage.setItem(TO_END, JSON.stringify([...tokensToEnd(), localStorage.getItem(TOKEN)]));
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

// A token stays on the list until the daemon has ended it, so each later visit tries again.
export async function endOldTokens() {
  for (const token of tokensToEnd()) {
    const response = await send("sign-out", { method: "POST" }, { token }).catch(() => null);
    if (!response || response.status >= 500)
      throw new Error(
        "The daemon doesn't answer, so an old token of this browser's still works. Open this page again to end it.",
      );
    localStorage.setItem(TO_END, JSON.stringify(tokensToEnd().filter((it) => it !== token)));
  }
}

function forgetToken() {
  replaceToken(null);
  sessionStorage.clear();
  dispatchEvent(new Event("signedout"));
}

export async function signOut() {
  replaceToken(null);
  await act(endOldTokens);
  forgetToken();
}

export async function signIn(code) {
  const paired = await post("pair", { code });
  replaceToken(paired.token);
  localStorage.setItem(PLACE, JSON.stringify(paired.place));
  await endOldTokens();
}

export async function loadScopes() {
  scopes = await get("scopes");
}

export const send = (
  path,
  options,
  { token = localStorage.getItem(TOKEN), signal = AbortSignal.timeout(READ_SECONDS * 1000) } = {},
) => fetch(`/api/${path}`, { headers: { authorization: `Bearer ${token}` }, signal, ...options });

async function request(path, options, seconds) {
  const token = localStorage.getItem(TOKEN);
  let response, answer;
  try {
    response = await send(path, options, { token, signal: AbortSignal.timeout(seconds * 1000) });
    answer = await response.json();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (response.status === 401 && path !== "pair" && token === localStorage.getItem(TOKEN)) forgetToken();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function get(path, query = {}) {
  const present = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return request(`${path}?${new URLSearchParams(present)}`, {}, path.endsWith("/diff") ? SLOW_SECONDS : READ_SECONDS);
}

export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) }, SLOW_SECONDS);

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
