// The open topic.

function openTopic(k) {
  rows[state.topic].setAttribute("aria-selected", false);
  rows[k].setAttribute("aria-selected", true);
  byId("list").setAttribute("aria-activedescendant", rows[k].id);
  state.topic = k;
  byId("topic-name").textContent = `Topic ${k}`;
  showEditor();
  byId("topic-share").textContent = percent(topics[k].share);
  if (coherence) byId("topic-coherence").textContent = coherence[k]?.toFixed(2) ?? "no";
  if (stability) {
    byId("topic-stability").textContent = stability[k] === null ? "no" : percent(stability[k]);
  }
  for (const [id, text] of [
    ["doubt", topics[k].doubt?.reason],
    ["origin", data.labels && originOf(data.labels[k])],
  ]) {
    byId(id).textContent = text ?? "";
    byId(id).hidden = !text;
  }
  byId("no-words").hidden = topics[k].share > 0;
  byId("contents").hidden = !topics[k].share;
  showWords();
  if (data.dates) drawDates();
  if (data.spans) showSpans();
  if (data.groups) showGroups();
  if (data.covariates) showCovariates();
  if (data.documents) showDocuments();
  showSimilar();
  markOnMap();
  if (data.tree) markInTree();
  if (data.trends) markInTrends();
  byId("topic").scrollTop = 0;
  reveal(rows[k], byId("list"));
}

const originOf = (label) =>
  label === null
    ? "This topic is free: it belongs to no label."
    : `This topic was fitted to the documents with the label ${quoted(label)}.`;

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
  const button = html("button", { type: "button", dir: "auto", title, tabindex: -1 }, text);
  button.onclick = () => {
    searchFor(words[w]);
    byId("list").focus();
  };
  return button;
}

function showWords() {
  byId("words").tBodies[0].replaceChildren(...wordRows(state.topic, data.shownWords, wordButton));
  byId("words").querySelector("button")?.removeAttribute("tabindex");
  byId("relevance-value").textContent = byId("relevance").valueAsNumber.toFixed(1);
}

// The words are one stop of the Tab key, and arrows move among them.
function moveInWords(event) {
  const next = stepped([...byId("words").querySelectorAll("button")], event.target, event.key);
  if (!next || event.altKey) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// For a button within the open topic, which is itself replaced.
function goToFromTopic(k) {
  goTo(k);
  byId("topic").focus({ preventScroll: true });
}

function showSimilar() {
  const items = topics[state.topic].similar.map(([k, overlap]) => {
    const content = summary(k, `${percent(overlap)} alike`);
    const button = html("button", { type: "button", class: "summary" }, ...content);
    button.onclick = () => goToFromTopic(k);
    return html("li", {}, button);
  });
  byId("similar").replaceChildren(...items);
  byId("similar-topics").hidden = !items.length;
}
