// The open topic.

function openTopic(k) {
  rows[state.topic].setAttribute("aria-selected", false);
  rows[k].setAttribute("aria-selected", true);
  byId("list").setAttribute("aria-activedescendant", rows[k].id);
  state.topic = k;
  byId("topic-name").textContent = `Topic ${k}`;
  byId("name").value = nameOf(k);
  byId("topic-share").textContent = percent(topics[k].share);
  if (coherence) byId("topic-coherence").textContent = coherence[k]?.toFixed(2) ?? "no";
  if (stability) byId("topic-stability").textContent = percent(stability[k]);
  byId("no-words").hidden = topics[k].share > 0;
  byId("contents").hidden = !topics[k].share;
  showWords();
  if (data.dates) drawDates();
  if (data.groups) showGroups();
  if (data.documents) showDocuments();
  showSimilar();
  markOnMap();
  byId("topic").scrollTop = 0;
  reveal(rows[k], byId("list"));
}

// A topic's leading words at the slider's relevance, each labelled by `label(w)`.
function wordRows(k, n, label) {
  const shown = byRelevance(k, byId("relevance").valueAsNumber).slice(0, n);
  const widest = Math.max(...shown.map(({ w }) => totals[w]));
  return shown.map(({ w, count }) =>
    barRow({
      label: label(w),
      width: totals[w] / widest,
      part: count / totals[w],
      meaning: `${percent(count / totals[w])} of its tokens`,
      figure: amount.format(count),
    }),
  );
}

function wordButton(w) {
  const text = state.matched.has(w) ? html("mark", {}, words[w]) : words[w];
  const title = `Find ${quoted(words[w])} in all topics`;
  const button = html("button", { type: "button", dir: "auto", title }, text);
  button.onclick = () => {
    searchFor(words[w]);
    byId("list").focus();
  };
  return button;
}

function showWords() {
  byId("words").tBodies[0].replaceChildren(...wordRows(state.topic, data.shownWords, wordButton));
  byId("relevance-value").textContent = byId("relevance").valueAsNumber.toFixed(1);
}

function showDocuments() {
  const items = data.documents[state.topic].map(([label, share, text, lengths]) => {
    // Plain and marked parts come in turn, and their lengths count code points.
    const characters = [...text];
    const parts = lengths.map((length) => characters.splice(0, length).join(""));
    const marked = parts.map((part, i) => (i % 2 ? html("b", {}, part) : part));
    const source = ["Document ", html("bdi", {}, label), ` · ${percent(share)} this topic`];
    const passage = html("blockquote", { dir: "auto" }, ...marked);
    return html("li", {}, html("p", { class: "note" }, ...source), passage);
  });
  if (!items.length) items.push(html("li", { class: "note" }, "The corpus has none."));
  byId("documents").replaceChildren(...items);
}

function showSimilar() {
  const items = topics[state.topic].similar.map(([k, overlap]) => {
    const content = summary(k, `${percent(overlap)} alike`);
    const button = html("button", { type: "button", class: "summary" }, ...content);
    button.onclick = () => {
      goTo(k);
      byId("topic").focus({ preventScroll: true }); // The button itself has just been replaced.
    };
    return html("li", {}, button);
  });
  byId("similar").replaceChildren(...items);
  byId("similar-topics").hidden = !items.length;
}
