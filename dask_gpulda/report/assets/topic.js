// The chosen topic.

function choose(k) {
  for (const [topic, chosen] of [
    [state.topic, false],
    [k, true],
  ]) {
    rows[topic].setAttribute("aria-selected", chosen);
    circles[topic].classList.toggle("chosen", chosen);
  }
  state.topic = k;
  byId("list").setAttribute("aria-activedescendant", rows[k].id);
  byId("topic-name").textContent = `Topic ${k}`;
  byId("topic-share").textContent = percent(topics[k].share);
  if (coherence) byId("topic-coherence").textContent = coherence[k].toFixed(2);
  showWords();
  if (data.documents) showDocuments();
  showSimilar();
  reveal(rows[k], byId("list"));
  reveal(circles[k], byId("viewport"));
  try {
    history.replaceState(null, "", `#topic=${k}`);
  } catch {
    // A sandboxed frame has no address to keep, and Safari limits how often it may change.
  }
}

// Chooses a topic from a place that, on a small screen, is far below the topic's words.
function goTo(k) {
  choose(k);
  byId("topic").scrollTop = 0;
  if (byId("topic").getBoundingClientRect().top < 0) byId("topic").scrollIntoView();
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

function showWords() {
  const lambda = byId("relevance").valueAsNumber;
  const shown = byRelevance(state.topic, lambda).slice(0, data.shownWords);
  const widest = Math.max(...shown.map(({ w }) => totals[w]));
  const lines = shown.map(({ w, count }) => {
    const text = state.matched.has(w) ? html("mark", {}, words[w]) : words[w];
    const button = html(
      "button",
      { type: "button", class: "label", title: `Find “${words[w]}” in all topics` },
      text,
    );
    button.onclick = () => {
      searchFor(words[w]);
      byId("list").focus();
    };
    const bar = html(
      "div",
      { class: "bar", role: "img", "aria-label": `${percent(count / totals[w])} of its tokens` },
      html("div", {}),
    );
    bar.style.width = `${(100 * totals[w]) / widest}%`;
    bar.firstChild.style.width = `${(100 * count) / totals[w]}%`;
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, button),
      html("td", {}, bar),
      html("td", {}, amount.format(count)),
    );
  });
  byId("words").tBodies[0].replaceChildren(...lines);
  byId("no-words").hidden = shown.length > 0;
  byId("relevance-value").textContent = lambda.toFixed(1);
}

function showDocuments() {
  const leading = new Set(wordsOf(state.topic, data.shownWords).map(fold));
  const items = data.documents[state.topic].map(([row, share, text]) => {
    const pieces = text.split(/([\p{L}\p{M}\p{N}_]+)/u);
    const marked = pieces.map((piece) => (leading.has(fold(piece)) ? html("b", {}, piece) : piece));
    const source = html("p", { class: "note" }, `Row ${row} · ${percent(share)} this topic`);
    return html("li", {}, source, html("blockquote", { dir: "auto" }, ...marked));
  });
  if (!items.length) items.push(html("li", { class: "note" }, "The corpus has none."));
  byId("documents").replaceChildren(...items);
}

function showSimilar() {
  const items = topics[state.topic].similar.map((k) => {
    const button = html("button", { type: "button" }, ...named(k));
    button.onclick = () => {
      goTo(k);
      byId("topic").focus({ preventScroll: true }); // the button itself has just been replaced
    };
    return html("li", {}, button);
  });
  byId("similar").replaceChildren(...items);
  byId("similar-topics").hidden = !items.length;
}
