// The open topic's quotations: typical documents, or those that hold what is sought.

const SHOWN_DOCUMENTS = 3;
const OTHER_COLOURS = 3;
// Text is searched for no more words than this, of all that an unfinished word may mean.
const MOST_SOUGHT = 60;

// A passage is a list of plain parts, and of words with their topics.
const textOf = (quote) => quote.parts.map((part) => (Array.isArray(part) ? part[0] : part));

// Decomposing takes these marks off their kana.
const VOICING_MARKS = "\u3099\u309a";
const foldedLetters = new Map();

// A space for what is in no word, and spaces around a letter of a script that has none.
function foldLetter(letter) {
  if (!foldedLetters.has(letter)) {
    const kept = loose(letter).normalize("NFD").replace(/[^\p{L}\p{M}\p{N}]/gu, " ");
    const spaced = (one) => (UNSPACED.test(one) || VOICING_MARKS.includes(one) ? ` ${one} ` : one);
    foldedLetters.set(letter, [...kept].map(spaced).join(""));
  }
  return foldedLetters.get(letter);
}

// Text as words between spaces, and for each of its characters the place in `letters`.
function folded(letters) {
  const pieces = letters.map(foldLetter);
  const places = pieces.flatMap((piece, place) => Array(piece.length).fill(place));
  return { text: ` ${pieces.join("")} `, places };
}

// What to look for in folded text: each of the words, and each of their inflected forms.
function patternsOf(sought) {
  const wanted = new Set(sought);
  const forms = data.forms.filter(([, w]) => wanted.has(w)).map(([form]) => form);
  const all = [...sought.map((w) => words[w]), ...forms];
  const spellings = all.map((word) => [...word].map(foldLetter).join("").trim());
  return spellings.filter(Boolean).map((spelling) => ` ${spelling} `);
}

function holds(quote, patterns) {
  quote.folded ??= ` ${[...textOf(quote).join("")].map(foldLetter).join("")} `;
  return patterns.some((pattern) => quote.folded.includes(pattern));
}

// For each letter, whether it is in one of the patterns.
function lettersIn(letters, patterns) {
  const { text, places } = folded(letters);
  const inside = letters.map(() => false);
  for (const pattern of patterns) {
    for (let at = text.indexOf(pattern); at >= 0; at = text.indexOf(pattern, at + 1)) {
      // A word takes along the marks after it, which folded to nothing.
      const end = at + pattern.length - 2;
      inside.fill(true, places[at], Math.max(places[end] ?? letters.length, places[end - 1] + 1));
    }
  }
  return inside;
}

// The quotations that hold most of the search's terms. Other topics' stand in if this has none.
function quotesHolding(terms) {
  const best = (candidates) => {
    const scored = candidates.flatMap((k) =>
      data.documents[k].map((quote) => {
        return { k, quote, n: terms.filter((patterns) => holds(quote, patterns)).length };
      }),
    );
    const ranked = scored.filter(({ n }) => n).sort((a, b) => b.n - a.n);
    const rows = new Set();
    return ranked.filter(({ quote }) => !rows.has(quote.row) && rows.add(quote.row));
  };
  const own = best([state.topic]);
  const found = own.length ? own : best([...new Set([...state.listed, ...topics.keys()])]);
  return found.slice(0, SHOWN_DOCUMENTS);
}

// The topics that get a colour: the open one, and the commonest others in these quotations.
function colouredTopics(shown) {
  const tokens = new Map();
  for (const part of shown.flatMap(({ quote }) => quote.parts).filter(Array.isArray)) {
    tokens.set(part[1], (tokens.get(part[1]) ?? 0) + 1);
  }
  if (!tokens.size) return [];
  const others = [...tokens.keys()].filter((k) => k !== state.topic);
  others.sort((a, b) => tokens.get(b) - tokens.get(a));
  return [state.topic, ...others.slice(0, OTHER_COLOURS)];
}

// A passage with what is sought marked, and its words in their topics' colours. Where it has no
// topics, `leading` words are bold.
function passage(quote, sought, leading, colours) {
  const pieces = textOf(quote).map((text) => [...text]);
  const letters = pieces.flat();
  const marked = lettersIn(letters, sought);
  const bold = lettersIn(letters, quote.parts.some(Array.isArray) ? [] : leading);
  const topicOf = pieces.flatMap((piece, i) =>
    piece.map(() => (Array.isArray(quote.parts[i]) ? quote.parts[i][1] : null)),
  );
  const styled = (start, end) =>
    runs(start, end, (i) => topicOf[i] ?? bold[i]).map(([first, last, style]) => {
      const text = letters.slice(first, last).join("");
      if (typeof style === "boolean") return style ? html("b", {}, text) : text;
      const colour = colours.includes(style) ? `colour-${colours.indexOf(style)}` : "colour-none";
      return html("span", { class: colour, title: `Topic ${style}: ${nameOf(style)}` }, text);
    });
  const nodes = runs(0, letters.length, (i) => marked[i]).flatMap(([start, end, isMarked]) =>
    isMarked ? html("mark", {}, ...styled(start, end)) : styled(start, end),
  );
  return html("blockquote", { dir: "auto" }, ...nodes);
}

// The stretches over which `valueAt` stays the same, each as its start, its end and that value.
function runs(start, end, valueAt) {
  const found = [];
  for (let i = start; i < end; i++) {
    if (found.length && found.at(-1)[2] === valueAt(i)) found.at(-1)[1] = i + 1;
    else found.push([i, i + 1, valueAt(i)]);
  }
  return found;
}

function source(k, { label, row, share, copies }) {
  const parts = [html("span", { title: "Rows count from 0" }, `Row ${row}`)];
  if (label !== undefined) parts.push(", labelled ", html("bdi", { class: "tag" }, label));
  parts.push(` · ${percent(share)} ${k === state.topic ? "this topic" : `topic ${k}`}`);
  if (copies) parts.push(` · ${copies} near-${copies > 1 ? "copies" : "copy"} left out`);
  return html("p", { class: "note" }, ...parts);
}

function legendKey(k, place) {
  const attributes = { class: `colour-${place}` };
  if (!place) return html("span", attributes, "this topic");
  const title = `Open topic ${k}: ${nameOf(k)}`;
  const button = html("button", { ...attributes, type: "button", title }, `${k} ${nameOf(k)}`);
  button.onclick = () => goToFromTopic(k);
  return button;
}

function showDocuments() {
  const k = state.topic;
  const own = new Set(topics[k].words);
  const likeliest = (meant) => [...meant].sort((a, b) => own.has(b) - own.has(a));
  const terms = state.terms.map((term) => patternsOf(likeliest(term.words).slice(0, MOST_SOUGHT)));
  const holding = terms.length ? quotesHolding(terms) : [];
  const typical = data.documents[k].filter((quote) => "copies" in quote);
  const shown = holding.length ? holding : typical.map((quote) => ({ k, quote }));
  const colours = colouredTopics(shown);
  const leading = patternsOf(topics[k].words.slice(0, data.shownWords));
  const items = shown.map(({ k: from, quote }) =>
    html("li", {}, source(from, quote), passage(quote, terms.flat(), leading, colours)),
  );
  const remark = (text) => html("li", { class: "note" }, text);
  if (!items.length) items.push(remark("The corpus has none."));
  if (terms.length && !holding.length) {
    const lacking = `None of the documents that this page quotes holds ${quoted(searched())}.`;
    items.unshift(remark(lacking));
  }
  const heading = holding.length ? `Documents with ${quoted(searched())}` : "Typical documents";
  byId("documents-name").textContent = heading;
  byId("legend").replaceChildren(...colours.map(legendKey));
  byId("documents").replaceChildren(...items);
}
