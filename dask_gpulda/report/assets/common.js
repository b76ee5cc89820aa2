// The data, and helpers for the other scripts, which follow this one in a single script element.
// Words, names and documents are only ever added as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { words, totals, topics, coherence, stability } = data;

const state = {
  topic: 0,
  // The topic to go back to when a search, which opens its best match, finds nothing.
  beforeSearch: 0,
  // The topics that pass the search, in order; what it found in each; and all that it found.
  listed: [],
  hits: [],
  matched: new Set(),
  // The search as it was last typed, and those of its terms that the model knows.
  typed: "",
  terms: [],
  zoom: 1,
};

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);

const percent = (share) => `${+(100 * share).toPrecision(2)}%`;
const amount = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const thousands = new Intl.NumberFormat("en").format;
const counted = (n, noun) => `${thousands(n)} ${noun}${n === 1 ? "" : "s"}`;
// The isolates keep a right-to-left word from reordering the sentence around it.
const quoted = (text) => `“\u2068${text}\u2069”`;
const wordsOf = (k, n) => topics[k].words.slice(0, n).map((w) => words[w]);

// Tells the reader of something that is no part of the model. An empty text takes it away.
function announce(text) {
  byId("notice").textContent = text;
}

// Relevance (Sievert and Shirley, 2014) orders words as count / total^(1 - lambda) does.
function byRelevance(k, lambda) {
  const { words: own, counts } = topics[k];
  return own
    .map((w, i) => ({ w, count: counts[i], score: counts[i] / totals[w] ** (1 - lambda) }))
    .sort((a, b) => b.score - a.score);
}

function facts(k) {
  if (!topics[k].share) return "No token belongs to this topic.";
  const parts = [`${percent(topics[k].share)} of tokens`];
  if (coherence?.[k] != null) parts.push(`coherence ${coherence[k].toFixed(2)}`);
  if (stability?.[k] != null) parts.push(`stability ${percent(stability[k])}`);
  return parts.join(" · ");
}

// Short words on how far to trust a topic, and on what it is marked for.
function badges(k) {
  const said = [topics[k].doubt?.badge, isDropped(k) && "drop", mergeOf(k) && "merge"];
  return said.filter(Boolean).map((text) => html("span", { class: "badge" }, text));
}

// Flips whether a button's content is expanded, and returns whether it now is.
function toggle(button) {
  const expands = button.getAttribute("aria-expanded") !== "true";
  button.setAttribute("aria-expanded", expands);
  return expands;
}

// The item of a list to which a key leads, if it is a key for moving.
function stepped(items, current, key) {
  const far = items.length;
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: far, Home: -far }[key];
  return items[Math.max(0, Math.min(items.indexOf(current) + step, far - 1))];
}

// A topic in two lines, for a list. `dir` puts the ellipsis at the end of right-to-left text too.
function summary(k, figure) {
  // A name that is made of the first words is followed by the next ones.
  const inName = isNamed(k) ? [] : nameOf(k).split(", ");
  const others = wordsOf(k, 10).filter((word) => !inName.includes(word));
  const line = others.flatMap((word) => [", ", html("span", {}, word)]).slice(1);
  return [
    html("span", { class: "number" }, k),
    html("span", { class: "label", dir: "auto" }, nameOf(k)),
    html("span", { class: "figure" }, ...badges(k), figure),
    html("span", { class: "note", dir: "auto" }, ...(topics[k].share ? line : ["no tokens"])),
  ];
}

function tableRow(label, ...cells) {
  const heading = html("th", { scope: "row" }, label);
  return html("tr", {}, heading, ...cells.map((cell) => html("td", {}, cell)));
}

// A row of a bar chart. `width` is of the widest bar, and `part` is the filled part of this one.
function barRow({ label, width, part, meaning, figure }) {
  const bar = html("div", { class: "bar", role: "img", "aria-label": meaning }, html("div", {}));
  bar.style.width = `${100 * width}%`;
  bar.firstChild.style.width = `${100 * part}%`;
  return tableRow(label, bar, figure);
}

// Scrolls `box` alone: scrollIntoView would also pull a phone's page away from the reader.
function reveal(node, box) {
  if (!node.isConnected) return;
  const inner = node.getBoundingClientRect();
  const outer = box.getBoundingClientRect();
  const beyond = (low, high) =>
    Math.min(inner[low] - outer[low], 0) || Math.max(inner[high] - outer[high], 0);
  box.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}
