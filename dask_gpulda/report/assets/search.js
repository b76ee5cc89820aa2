// Which topics a query finds, and an honest account of what it could not show.

// A topic's commonest word for each set of words, or null if it lacks one of the sets.
function hitsIn(topic, sets) {
  const places = sets.map((set) => topic.words.findIndex((w) => set.has(w)));
  if (!sets.length || places.includes(-1)) return null;
  return places.map((i) => ({ w: topic.words[i], count: topic.counts[i] }));
}

// The matching topics, best first; each one's hits; the matched words; and a report in words.
function find(query) {
  const number = topicNumberIn(query);
  const terms = number !== null && /\p{L}|#/u.test(query) ? [] : termsOf(query);
  const known = terms.filter(isKnown);
  const sets = known.map((term) => new Set(term.words));
  const hits = topics.map((topic) => hitsIn(topic, sets));
  const tokens = hits.map((found) => (found ?? []).reduce((sum, hit) => sum + hit.count, 0));
  const byWords = [...topics.keys()].filter((k) => hits[k]).sort((a, b) => tokens[b] - tokens[a]);
  const byName = [...topics.keys()].filter(
    (k) => isNamed(k) && loose(nameOf(k)).includes(loose(query)),
  );
  const byNumber = number !== null && number < topics.length ? [number] : [];
  const listed = [...new Set([...byNumber, ...byName, ...byWords])];

  const sentences = [];
  if (!listed.length) sentences.push("No topic matches.");
  if (number !== null) sentences.push(byNumber.length ? `Topic ${number}.` : noSuchTopic(number));
  if (byName.length) sentences.push(`${counted(byName.length, "topic")} by name.`);
  if (known.length) sentences.push(...accountOf(known, byWords, tokens));
  if (number === null && !byName.length) {
    sentences.push(...terms.filter((term) => !isKnown(term)).map(whyUnknown));
  }
  return { listed, hits, terms: known, report: sentences.join(" ") };
}

const noSuchTopic = (number) =>
  `There is no topic ${number}: they run from 0 to ${topics.length - 1}.`;

function accountOf(terms, found, tokens) {
  const ofAll = (n) => `${thousands(n)} of ${counted(topics.length, "topic")}`;
  const [{ words: meant, partly }] = terms;
  if (terms.length === 1 && meant.length === 1 && !partly) {
    const [w] = meant;
    const hidden = data.spread[w] - found.length;
    const rest = 1 - found.reduce((sum, k) => sum + tokens[k], 0) / totals[w];
    const sentence = `${quoted(words[w])} is in ${ofAll(data.spread[w])}.`;
    if (!hidden) return [sentence];
    const share = percent(Math.max(rest, 0));
    return [sentence, `Not shown: ${counted(hidden, "topic")}, with ${share} of its tokens.`];
  }
  const wanted = terms.map(({ text, partly }) =>
    partly ? `words that ${partly} ${quoted(text)}` : quoted(text),
  );
  const sentence = `${ofAll(found.length)} listed for ${wanted.join(" and ")}.`;
  return data.complete ? [sentence] : [sentence, "Topics with very little of a word are not shown."];
}

function whyUnknown({ text }) {
  const leftOut = data.nWords - words.length;
  return leftOut
    ? `${quoted(text)} is not in this page, which leaves out the model's ${thousands(leftOut)} rarest words.`
    : `${quoted(text)} is not one of the model's words.`;
}
