// A terminal's colour codes, as the page's own colours. Codes that move the cursor are dropped.

import { h } from "./dom.js";

const CODE = /\x1b\[([0-9;?]*)([A-Za-z])/;
const TONES = [null, "bad", "good", "wary", "busy", "busy", "busy", null];

// Returns a function that draws each piece of one log in turn, since a colour lasts from one piece into the next.
export function colourer() {
  let [tone, isBold] = [null, false];
  const apply = (codes) => {
    while (codes.length) {
      const code = codes.shift();
      if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
      if (code === 0 || code === 38 || code === 39) tone = null;
      if (code <= 1 || code === 22) isBold = code === 1;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) tone = TONES[code % 10];
    }
  };
  return (text) =>
    text.split(CODE).map((part, place, parts) => {
      if (place % 3 === 2 && part === "m") apply(parts[place - 1].split(";").map(Number));
      return place % 3 === 0 && part && h(`${isBold ? "strong" : "span"}${tone ? `.coloured.${tone}` : ""}`, {}, part);
    });
}
