// A terminal's colour codes, as the page's own colours. Codes that move the cursor are dropped.

import { h } from "./dom.js";

const CODE = /\x1b\[([0-9;:?]*)([A-Za-z])/;
const WITHOUT_EFFECT = /\x1b\(B|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)/g; // a character set, and a link's address
const TONES = [null, "bad", "good", "wary", "busy", "busy", "busy", null];

const plain = (text) => text.replace(WITHOUT_EFFECT, "").replace(/\r\n?/g, "\n");

// For a colour that is given as one of 256, or by its red, green and blue.
function toneOf([kind, ...values]) {
  const [index] = values;
  if (kind === 5 && (index < 16 || index > 231)) return index < 16 ? TONES[index % 8] : null;
  const parts = kind === 5 ? [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6) : values;
  return TONES[parts.reduce((bits, part, place) => bits | ((part > Math.max(...parts) / 2) << place), 0)];
}

// Returns a function that draws each piece of one log in turn, since a colour lasts from one piece into the next.
export function colourer() {
  let [tone, isBold] = [null, false];
  const apply = (codes) => {
    while (codes.length) {
      const code = codes.shift();
      const extended = code === 38 || code === 48 ? codes.splice(0, codes[0] === 5 ? 2 : 4) : [];
      if (code === 38) tone = toneOf(extended);
      if (code === 0 || code === 39) tone = null;
      if (code <= 1 || code === 22) isBold = code === 1;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) tone = TONES[code % 10];
    }
  };
  return (text) =>
    plain(text).split(CODE).map((part, place, parts) => {
      if (place % 3 === 2 && part === "m") apply(parts[place - 1].split(";").map(Number));
      return place % 3 === 0 && part && h(`${isBold ? "strong" : "span"}${tone ? `.coloured.${tone}` : ""}`, {}, part);
    });
}
