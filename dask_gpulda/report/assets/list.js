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
  return {
    share: bySize,
    number: { ...bySize, rank: (k) => -k },
    coherence: { value: (k) => coherence[k], shown: (value) => value?.toFixed(2) ?? "" },
    stability: { value: (k) => stability[k], shown: percent },
    group: { value: (k) => data.groups.shares[k][group], shown: percent },
  }[order];
}

function allTopics() {
  const { value, rank = (k) => value(k) ?? -Number.MAX_VALUE } = ordering();
  const listed = [...topics.keys()].sort((a, b) => rank(b) - rank(a));
  return { listed, hits: [], matched: [], report: "" };
}

function fillRow(k) {
  const hits = state.hits[k];
  const { value, shown } = ordering();
  rows[k].replaceChildren(...summary(k, shown(value(k))));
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
  const query = byId("search").value.trim();
  const { listed, hits, matched, report } = query ? find(query) : allTopics();
  Object.assign(state, { listed, hits, matched: new Set(matched) });
  byId("list").replaceChildren(...listed.map((k) => rows[k]));
  byId("list").scrollTop = 0;
  byId("list").hidden = !listed.length;
  listed.slice(0, FIRST_ROWS).forEach(fillRow);
  byId("order").disabled = Boolean(query);
  byId("found").textContent = report;
  const passed = new Set(listed);
  circles.forEach((circle, k) => circle.classList.toggle("missed", !passed.has(k)));
  showWords();
}

function searchFor(text) {
  byId("search").value = text;
  state.beforeSearch = state.topic;
  showList();
}

// A search opens its best match as it is typed, and gives the earlier topic back if it has none.
function searchAsTyped() {
  if (!byId("search").value.trim()) return searchFor(byId("search").value);
  const { beforeSearch } = state;
  showList();
  choose(state.listed[0] ?? beforeSearch, { passing: true });
  state.beforeSearch = beforeSearch;
}

function moveInList(event) {
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
  if (event.target === byId("list")) Object.assign(steps, { End: Infinity, Home: -Infinity });
  if (event.isComposing || event.altKey || !state.listed.length) return;
  if (event.key === "Enter") choose(state.topic);
  if (!(event.key in steps)) return;
  event.preventDefault();
  const place = state.listed.indexOf(state.topic) + steps[event.key];
  choose(state.listed[Math.max(0, Math.min(place, state.listed.length - 1))], { passing: true });
}
