// An agent's Markdown, as elements that are made here. HTML stays text, and a link or an image is only spelled out.

import { h } from "./dom.js";

const LONGEST = 100_000;
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>[^*\n]+)\*\*/,
    /~~(?<del>[^~\n]+)~~/,
    /(?<![\w*])\*(?<em>[^\s*][^*\n]*)\*/,
    /(?<!\w)_(?<i>[^\s_][^_\n]*)_(?!\w)/,
    /!?\[(?<text>[^[\]\n]*)\]\((?<url>[^\s()]+)\)/,
  ]
    .map((it) => it.source)
    .join("|"),
  "g",
);
const ITEM = /^ *(?:[-*+]|(\d+)[.)]) +/;
const cells = (line) =>
  line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((it) => inline(it.trim().replaceAll("\\|", "|")));

// Each kind of block: what its lines start with, and how to draw them.
const BLOCKS = [
  [/^#{1,6} /, (lines) => lines.map((it) => h("h3", {}, inline(it.replace(/^#+ /, ""))))],
  [/^> ?/, (lines) => h("blockquote", {}, inline(lines.map((it) => it.replace(/^> ?/, "")).join("\n")))],
  [
    /^\|/,
    (lines) =>
      h(
        "table",
        {},
        lines
          .filter((it, row) => row !== 1 || /[^\s|:-]/.test(it))
          .map((it, row) =>
            h(
              "tr",
              {},
              cells(it).map((cell) => h(row ? "td" : "th", {}, cell)),
            ),
          ),
      ),
  ],
  [ITEM, (lines) => h(ITEM.exec(lines[0])[1] ? "ol" : "ul", {}, lines.map(item))],
  [/\S/, (lines) => h("p", {}, inline(lines.join("\n")))],
];
const item = (line) =>
  h(
    "li",
    { value: ITEM.exec(line)[1], style: { marginLeft: `${line.search(/\S/) / 2}em` } },
    inline(line.replace(ITEM, "")),
  );
const kindOf = (line) => BLOCKS.find(([start]) => start.test(line));

function inline(text) {
  const parts = [];
  let end = 0;
  for (const { 0: whole, index, groups } of text.matchAll(INLINE)) {
    const tag = ["code", "strong", "del", "em", "i"].find((it) => groups[it]);
    const element = tag
      ? h(tag, {}, tag === "code" ? groups.code : inline(groups[tag]))
      : [groups.text, " (", h("span.mono", {}, groups.url), ")"];
    parts.push(text.slice(end, index), element);
    end = index + whole.length;
  }
  return [...parts, text.slice(end)];
}

export function markdown(text) {
  if (text.length > LONGEST) return text;
  const [lines, blocks] = [text.split(/\r?\n/), []];
  const fenceOf = (line) => /^ *(`{3,}|~{3,})[^`]*$/.exec(line)?.[1];
  for (let start = 0, end; start < lines.length; start = end) {
    const [fence, kind] = [fenceOf(lines[start]), kindOf(lines[start])];
    const goesOn = (line) => (fence ? !line.trim().startsWith(fence) : kindOf(line) === kind && !fenceOf(line));
    for (end = start + 1; end < lines.length && goesOn(lines[end]);) end++;
    blocks.push(fence ? h("pre", {}, lines.slice(start + 1, end++).join("\n")) : kind?.[1](lines.slice(start, end)));
  }
  return blocks;
}
