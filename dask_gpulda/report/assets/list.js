// The list of topics.

// Rows after these are filled only as they come into view, or a long list would lag behind typing.
const FIRST_ROWS = 1000;

const rows = topics.map((_, k) => {
  const attributes = { id: `option-${k}`, class: "summary", role: "option", "aria-selected": false };
  const row = html("li", attributes);
  row.onclick = () => choose(k);
  return row;
});

// What the list is ordered by, largest first, and how a row shows it.
function ordering() {
  const [order, group] = byId("order").value.split("-");
  const bySize = { value: (k) => topics[k].share, shown: percent };
  const byStability = { value: (k) => stability[k], shown: percent };
  return {
    share: bySize,
    number: { ...bySize, rank: (k) => -k },
    coherence: { value: (k) => coherence[k], shown: (value) => value.toFixed(2) },
    stability: byStability,
    doubt: { ...byStability, rank: (k) => -((topics[k].share ? stability[k] : null) ?? 2) },
    rise: { value: (k) => data.trends.change[k], shown: signed },
    group: { value: (k) => data.groups.shares[k][group], shown: percent },
  }[order];
}

function allTopics() {
  const { value, rank = (k) => value(k) ?? -Number.MAX_VALUE } = ordering();
  const listed = [...topics.keys()].sort((a, b) => rank(b) - rank(a));
  return { listed, hits: [], terms: [], report: "" };
}

function fillRow(k) {
  const hits = state.hits[k];
  const { value, shown } = ordering();
  rows[k].replaceChildren(...summary(k, value(k) === null ? "" : shown(value(k))));
  if (!hits) return;
  const parts = hits.map(({ w, count }) => `${percent(count / totals[w])} of ${quoted(words[w])}`);
  rows[k].lastChild.textContent = parts.join(" · ");
}

function fillRowsInView() {
  const { scrollTop, scrollHeight, clientHeight } = byId("list");
  const place = (pixels) => Math.floor((state.listed.length * pixels) / scrollHeight);
  const first = Math.max(place(scrollTop - clientHeight), FIRST_ROWS);
  state.listed.slice(first, place(scrollTop + 2 * clientHeight) + 1).forEach(fillRow);
}

// Lists the topics that the search and the order ask for. The open topic stays open.
function showList() {
  const query = searched();
  const { listed, hits, terms, report } = query ? find(query) : allTopics();
  const matched = new Set(terms.flatMap((term) => term.words));
  Object.assign(state, { listed, hits, terms, matched });
  byId("list").replaceChildren(...listed.map((k) => rows[k]));
  byId("list").scrollTop = 0;
  byId("list").hidden = !listed.length;
  listed.slice(0, FIRST_ROWS).forEach(fillRow);
  byId("order").disabled = Boolean(query);
  byId("found").textContent = report;
  const passed = new Set(listed);
  circles.forEach((circle, k) => circle.classList.toggle("missed", !passed.has(k)));
  showWords();
  if (data.documents) showDocuments();
}

function listDoubtful() {
  byId("order").value = "doubt";
  byId("search").value = state.typed = "";
  showList();
  choose(state.listed[0]);
  byId("list").focus();
}

function searchFor(text) {
  byId("search").value = state.typed = text;
  showList();
  choose(state.topic);
}

// A search opens its best match as it is typed, and gives the earlier topic back if it has none.
function searchAsTyped() {
  const [before, now] = [state.typed, searched()];
  state.typed = now;
  // A search that is emptied or typed over stays in the history.
  if (!now || !(now.startsWith(before) || before.startsWith(now))) endRun();
  const beforeSearch = now ? state.beforeSearch : state.topic;
  showList();
  choose((now ? state.listed[0] : null) ?? beforeSearch, "search");
  state.beforeSearch = beforeSearch;
}

function moveAmong(listed, event) {
  if (event.isComposing || event.altKey) return;
  if (event.key === "Enter") endRun();
  if (event.target === byId("search") && ["Home", "End"].includes(event.key)) return;
  const next = stepped(listed, state.topic, event.key);
  if (next === undefined) return;
  event.preventDefault();
  choose(next, "list");
}
