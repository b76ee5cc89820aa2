// The data, and helpers for the other scripts, which follow this one in a single script element.
// Words and documents are only ever added as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { words, totals, topics, coherence } = data;
const folded = words.map(fold);

// `listed` holds the topics that pass the search, in order; `matched` the words that it found.
const state = { topic: 0, listed: [], matched: new Set(), zoom: 1 };

function fold(text) {
  return text.normalize("NFC").toLowerCase();
}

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
const wordsOf = (k, n) => topics[k].words.slice(0, n).map((w) => words[w]);
const label = (k) => wordsOf(k, 6).join(", ") || "(empty)";
const named = (k) => [
  html("span", { class: "number" }, k),
  html("span", { class: "label" }, label(k)),
];

// Relevance (Sievert and Shirley, 2014) orders words as count / total^(1 - lambda) does.
function byRelevance(k, lambda) {
  const { words: own, counts } = topics[k];
  return own
    .map((w, i) => ({ w, count: counts[i], score: counts[i] / totals[w] ** (1 - lambda) }))
    .sort((a, b) => b.score - a.score);
}

function facts(k) {
  const share = `${percent(topics[k].share)} of tokens`;
  return coherence ? `${share} · coherence ${coherence[k].toFixed(2)}` : share;
}
