// Binds the controls, and shows the first topic.

function showNames() {
  byId("name").value = nameOf(state.topic);
  drawMap();
}

byId("search").oninput = searchAsTyped;
byId("order").onchange = showList;
byId("search").onkeydown = byId("list").onkeydown = moveInList;
byId("list").onscroll = fillRowsInView;
byId("relevance").oninput = showWords;
byId("name").oninput = (event) => {
  rename(state.topic, event.target.value);
  fillRow(state.topic);
};
byId("name").onchange = showNames;
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(1 / 2);
byId("viewport").onkeydown = moveOnMap;
byId("viewport").onpointerdown = startDrag;
byId("download-topics").onclick = downloadTopics;
byId("copy-topics").onclick = copyTopics;
byId("download-names").onclick = downloadNames;
byId("print").onclick = () => window.print();
if (data.groups) byId("all-groups").onclick = toggleGroups;
window.onbeforeprint = layOutForPrint;
window.onhashchange = () => followAddress(state.topic);
// The same report may be open in another tab, whose names this one must not write over.
window.onstorage = () => {
  loadNames();
  state.listed.forEach(fillRow);
  showNames();
};
document.onkeydown = (event) => {
  if (event.target === byId("name") || event.isComposing) return;
  if (event.key === "Escape") searchFor("");
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
};

document.body.style.setProperty("--digits", `${String(topics.length - 1).length}ch`);
loadNames();
if (coherence) shadeByCoherence();
byId("links").before(...circles);
showList();
followAddress(state.listed[0]);
new ResizeObserver(drawMap).observe(byId("viewport"), { box: "border-box" });
if (byId("curve")) new ResizeObserver(drawCurve).observe(byId("convergence"));
if (data.dates) new ResizeObserver(drawDates).observe(byId("over-time"));
