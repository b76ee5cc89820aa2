// The list and the search.

const rows = topics.map((_, k) => {
  const attributes = { id: `option-${k}`, role: "option", "aria-selected": false };
  const row = html("li", attributes, ...named(k), html("span", { class: "note" }));
  row.onclick = () => choose(k);
  return row;
});

// The words that a term means: itself if it is one, else those that it begins, else any holding it.
function lookUp(term) {
  for (const fits of [(w) => w === term, (w) => w.startsWith(term), (w) => w.includes(term)]) {
    const found = folded.flatMap((word, w) => (fits(word) ? [w] : []));
    if (found.length) return new Set(found);
  }
  return new Set();
}

// A topic's commonest word for each term, or null if it lacks one of the terms.
function hitsIn(topic, terms) {
  const places = terms.map((term) => topic.words.findIndex((w) => term.has(w)));
  if (places.includes(-1)) return null;
  return places.map((i) => ({ word: topic.words[i], count: topic.counts[i] }));
}

function search() {
  const query = fold(byId("search").value.trim());
  const phrase = lookUp(query);
  const terms = !query
    ? []
    : phrase.size
      ? [phrase]
      : query
          .split(/[\s,]+/)
          .filter(Boolean)
          .map(lookUp);
  const number = /^\d+$/.test(query) ? Number(query) : -1;
  const hits = topics.map((topic, k) => hitsIn(topic, terms) ?? (k === number ? [] : null));
  const weights = hits.map((found, k) =>
    k === number ? Number.MAX_VALUE : (found ?? []).reduce((sum, hit) => sum + hit.count, 0),
  );
  const orders = {
    share: (k) => topics[k].share,
    coherence: (k) => coherence[k],
    number: (k) => -k,
  };
  const key = query ? (k) => weights[k] : orders[byId("order").value];

  state.matched = new Set(terms.flatMap((term) => [...term]));
  state.listed = [...topics.keys()].filter((k) => hits[k]).sort((a, b) => key(b) - key(a));
  for (const k of state.listed) {
    const found = hits[k].map(
      ({ word, count }) => `${percent(count / totals[word])} of “${words[word]}”`,
    );
    rows[k].lastChild.textContent = found.join(" · ") || facts(k);
  }
  byId("list").replaceChildren(...state.listed.map((k) => rows[k]));
  byId("list").scrollTop = 0;
  byId("order").disabled = Boolean(query);
  circles.forEach((circle, k) => circle.classList.toggle("missed", !hits[k]));
  const n = state.listed.length;
  byId("found").textContent = !query
    ? ""
    : n
      ? `${n} of ${topics.length.toLocaleString("en")} topics, best match first`
      : "No topic matches.";
}

function searchFor(text) {
  byId("search").value = text;
  search();
  choose(text && state.listed.length ? state.listed[0] : state.topic);
}

function moveInList(event) {
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
  if (event.target === byId("list")) Object.assign(steps, { End: Infinity, Home: -Infinity });
  if (!(event.key in steps) || !state.listed.length || event.isComposing) return;
  event.preventDefault();
  const place = state.listed.indexOf(state.topic) + steps[event.key];
  choose(state.listed[Math.max(0, Math.min(place, state.listed.length - 1))]);
}
