// The reader's edits: names, and marks to merge or drop. The browser keeps them, apart for each
// model, but only a downloaded file takes them to the model.

const EDITS_KEY = `gpulda-edits-${data.identity}`;
const NO_EDITS = JSON.stringify({ names: {}, merge: [], drop: [] });

let edits = JSON.parse(NO_EDITS);
// The edits as they were last downloaded.
let downloaded = NO_EDITS;
// The open topic's name before the typing that Escape would cancel.
let nameBefore = "";

const nameOf = (k) => edits.names[k] ?? topics[k].name;
// Whether a person chose the name. Other names only repeat the topic's words.
const isNamed = (k) => k in edits.names || topics[k].named;
const mergeOf = (k) => edits.merge.find((group) => group.includes(k));
const isDropped = (k) => edits.drop.includes(k);
const countEdits = () => Object.keys(edits.names).length + edits.merge.length + edits.drop.length;
const isUnsaved = () => countEdits() > 0 && JSON.stringify(edits) !== downloaded;

function loadEdits() {
  try {
    ({ edits, downloaded } = JSON.parse(localStorage.getItem(EDITS_KEY)) ?? { edits, downloaded });
  } catch {
    // A sandboxed frame has no storage. `keepEdits` says so when it matters.
  }
  showUnsaved();
}

function keepEdits() {
  showUnsaved();
  try {
    localStorage.setItem(EDITS_KEY, JSON.stringify({ edits, downloaded }));
  } catch {
    announce("This browser cannot keep your edits. Download them before you leave the page.");
  }
}

function showUnsaved() {
  const text = isUnsaved() ? "Your edits are only in this browser until you download them." : "";
  if (byId("unsaved").textContent !== text) byId("unsaved").textContent = text;
  byId("download-edits").classList.toggle("urgent", isUnsaved());
  byId("download-edits").textContent = `Download edits${countEdits() ? ` (${countEdits()})` : ""}`;
}

// An empty name brings the model's own back.
function rename(k, text) {
  const name = text.trim();
  if (name && name !== topics[k].name) edits.names[k] = name;
  else delete edits.names[k];
  keepEdits();
}

function unmark(k) {
  edits.drop = edits.drop.filter((other) => other !== k);
  edits.merge = edits.merge
    .map((group) => group.filter((other) => other !== k))
    .filter((group) => group.length > 1);
}

// Topics that are already marked to merge bring their partners along.
function markToMerge(chosen) {
  const group = [...new Set(chosen.flatMap((k) => mergeOf(k) ?? k))].sort((a, b) => a - b);
  group.forEach(unmark);
  edits.merge.push(group);
  marksChanged();
}

function markToDrop(k) {
  const remains = (other) => other !== k && topics[other].share > 0 && !isDropped(other);
  if (![...topics.keys()].some(remains)) return announce("One topic at least must remain.");
  unmark(k);
  edits.drop.push(k);
  marksChanged();
}

function marksChanged() {
  keepEdits();
  showEdits();
}

function showEdits() {
  showEditor();
  state.listed.slice(0, FIRST_ROWS).forEach(fillRow);
  fillRowsInView();
  drawMap();
  if (data.tree) drawTree();
  if (data.trends) showTrends();
}

// The open topic's name and marks.
function showEditor() {
  const k = state.topic;
  const partners = mergeOf(k)?.filter((other) => other !== k);
  const listed = partners?.map((other) => `${other} ${quoted(nameOf(other))}`).join(", ");
  byId("name").value = nameBefore = nameOf(k);
  byId("marked").hidden = !partners && !isDropped(k);
  const fate = partners ? `merge with ${listed}` : "drop";
  byId("marked").firstChild.textContent = `Marked to ${fate}.`;
  byId("merging").hidden = true;
  byId("merge")?.setAttribute("aria-expanded", false);
}

function togglePartners() {
  const similar = topics[state.topic].similar.map(([k]) => k);
  const others = [...new Set([...similar, ...topics.keys()])].filter((k) => k !== state.topic);
  const options = others.map((k) => html("option", { value: k }, `${k} ${nameOf(k)}`));
  byId("partner").replaceChildren(...options);
  byId("merging").hidden = !toggle(byId("merge"));
}

function downloadEdits() {
  if (!countEdits()) return announce("There are no edits. Rename, merge or drop a topic first.");
  const file = { version: 1, model: data.identity, ...edits };
  download("topic-edits.json", "application/json", `${JSON.stringify(file, null, 2)}\n`);
  downloaded = JSON.stringify(edits);
  keepEdits();
  announce(`Downloaded ${counted(countEdits(), "edit")}. To apply the file: ${data.applyEdits}`);
}

function bindEditor() {
  byId("name").onfocus = () => (nameBefore = nameOf(state.topic));
  byId("name").oninput = (event) => {
    rename(state.topic, event.target.value);
    fillRow(state.topic);
    if (data.tree) drawTree();
    if (data.trends) showTrends();
  };
  // A click may be what ends the typing, so nothing that can be clicked is replaced here.
  byId("name").onchange = () => {
    byId("name").value = nameOf(state.topic);
    drawMap();
  };
  byId("name").onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") nameBefore = nameOf(state.topic);
    if (event.key !== "Escape") return;
    rename(state.topic, nameBefore);
    showEdits();
  };
  byId("download-edits").onclick = downloadEdits;
  window.onbeforeunload = (event) => {
    if (isUnsaved()) event.preventDefault();
  };
  // The same report may be open in another tab, whose edits this one must not write over.
  window.onstorage = () => {
    loadEdits();
    showEdits();
  };
  if (topics.length < 2) return;
  byId("merge").onclick = togglePartners;
  byId("drop").onclick = () => markToDrop(state.topic);
  byId("mark-merge").onclick = () => {
    markToMerge([state.topic, Number(byId("partner").value)]);
    byId("unmark").focus();
  };
  byId("unmark").onclick = () => {
    unmark(state.topic);
    marksChanged();
    byId("merge").focus();
  };
}
