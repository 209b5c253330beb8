// A page's filters, which are kept in its address so that it can be reloaded or shared.

import { choice, h } from "./dom.js";

export function filters(onchange) {
  const query = new URLSearchParams(location.hash.split("?")[1]);
  const values = () => Object.fromEntries(query);
  const set = (changes) => {
    for (const [key, value] of Object.entries(changes)) value ? query.set(key, value) : query.delete(key);
    history.replaceState(null, "", location.hash.split("?")[0] + (query.size ? `?${query}` : ""));
    onchange();
  };
  const choose = (key, value) => set({ [key]: value, before: null });
  // A value in the address that its control can't show is dropped, so that no filter applies unseen.
  const showing = (key, control) => (control.value || query.delete(key), control);
  const input = (key, type) =>
    h("input", { type, value: query.get(key), oninput: (it) => choose(key, it.target.value.trim()) });
  const field = (key, label, type = "search") => h("label.filter", {}, label, showing(key, input(key, type)));
  const select = (key, label, options) => {
    const control = choice(label, options, query.get(key) ?? "", (it) => choose(key, it));
    return showing(key, control);
  };
  const turn = (text, before) => h("button.plain", { "data-key": text, onclick: () => set({ before }) }, text);
  const pager = (older) =>
    h("div.row.pager", {}, query.has("before") && turn("Back to live", null), older && turn("Older", older));
  return { values, field, select, pager };
}
