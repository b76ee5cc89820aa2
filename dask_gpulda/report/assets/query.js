// From what the reader types to the model's words, much as the vectorizer got them from text.

const LONGEST_PHRASE = 4;
// A run of one script that is written without spaces.
const UNSPACED =
  /([\p{sc=Han}〆]+|\p{sc=Hira}+|[\p{sc=Kana}ー]+|[\p{sc=Thai}\p{sc=Laoo}\p{sc=Mymr}\p{sc=Khmr}]+)/u;
// Accents, the optional marks of Hebrew and Arabic, tatweel, and invisible characters.
const OPTIONAL = /[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\p{Cf}\p{VS}]/gu;

const plain = (text) => text.normalize("NFKC").toLowerCase();
// Going through capitals also makes one letter of ı and i, of ς and σ, and makes ss of ß.
// An abbreviation loses its last stop, as it does when a query is trimmed.
const loose = (text) =>
  text
    .normalize("NFKD")
    .replace(OPTIONAL, "")
    .toUpperCase()
    .normalize("NFC")
    .replaceAll("’", "'")
    .replace(/(?<=.)\.$/, "");

// The words that each loose spelling can mean. It is built on the first search.
let spellings;

function indexSpellings() {
  spellings = new Map();
  for (const [spelling, w] of [...words.map((word, w) => [word, w]), ...data.forms]) {
    const key = loose(spelling);
    spellings.set(key, [...new Set([...(spellings.get(key) ?? []), w])]);
  }
}

// A term is a part of the query, with the words that it means. There may be none.
function exactTerm(text) {
  const found = spellings.get(loose(text)) ?? [];
  const closest = found.filter((w) => plain(words[w]) === plain(text));
  return { text, words: closest.length ? closest : found };
}

// The words that begin with `text`, or failing that, those that hold it.
function partialTerm(text) {
  const [key, all] = [loose(text), [...spellings.keys()]];
  const beginning = all.filter((spelling) => spelling.startsWith(key));
  const found = beginning.length ? beginning : all.filter((spelling) => spelling.includes(key));
  const partly = beginning.length ? "begin with" : "hold";
  return { text, partly, words: found.flatMap((spelling) => spellings.get(spelling)) };
}

const isKnown = (term) => term.words.length > 0;
const trimmed = (text) => text.replace(/^[^\p{L}\p{N}]+|[^\p{L}\p{M}\p{N}]+$/gu, "");

// The terms of text that has no space and is no word itself.
function termsWithin(text) {
  const runs = text.split(UNSPACED).flatMap((run) => run.match(/[\p{L}\p{M}\p{N}_]+/gu) ?? []);
  return runs.flatMap((run) => {
    const whole = exactTerm(run);
    if (isKnown(whole) || !UNSPACED.test(run)) return [whole];
    const letters = run.match(/.\p{M}*/gu);
    const pairs = letters.slice(1).map((second, i) => exactTerm(letters[i] + second));
    return pairs.some(isKnown) ? pairs : [whole];
  });
}

function termsOf(query) {
  if (!spellings) indexSpellings();
  if (isKnown(exactTerm(query))) return [exactTerm(query)];
  const phrase = partialTerm(query);
  if (/\s/.test(query) && isKnown(phrase)) return [phrase];
  const parts = query.normalize("NFKC").split(/[\s,]+/).filter(Boolean);
  const terms = [];
  while (parts.length) {
    let length = Math.min(LONGEST_PHRASE, parts.length) + 1;
    let term;
    while (!term && --length) {
      const text = parts.slice(0, length).join(" ");
      term = [text, trimmed(text)].map(exactTerm).find(isKnown);
    }
    terms.push(...(term ? [term] : termsWithin(parts[0])));
    parts.splice(0, length || 1);
  }
  // The last word may be still on its way.
  const last = terms.at(-1);
  if (last && !isKnown(last) && plain(query).endsWith(plain(last.text))) {
    terms[terms.length - 1] = partialTerm(last.text);
  }
  return terms;
}

function topicNumberIn(query) {
  const digits = plain(query).match(/^(?:topic[\s_=]*)?#?(\d+)$/)?.[1];
  return digits === undefined ? null : Number(digits);
}
