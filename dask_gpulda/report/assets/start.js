// Binds the controls, and shows the first topic.

byId("search").oninput = searchAsTyped;
byId("order").onchange = showList;
byId("search").onkeydown = byId("list").onkeydown = (event) => moveAmong(state.listed, event);
byId("list").onscroll = fillRowsInView;
byId("relevance").oninput = showWords;
byId("words").onkeydown = moveInWords;
byId("tabs").onkeydown = moveInTabs;
for (const tab of tabs) tab.onclick = () => showView(tab);
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(1 / 2);
byId("viewport").onkeydown = moveOnMap;
byId("viewport").onpointerdown = startDrag;
byId("download-topics").onclick = downloadTopics;
byId("copy-topics").onclick = copyTopics;
byId("print").onclick = () => window.print();
byId("show-doubtful")?.addEventListener("click", listDoubtful);
bindEditor();
if (data.tree) {
  byId("tree").onkeydown = moveInTree;
  byId("merge-branch").onclick = mergeBranch;
}
if (data.trends) {
  byId("trends").onkeydown = (event) => moveAmong(data.trends.order, event);
  byId("show-trends").onclick = () => {
    showView(byId("trends-tab"));
    byId("trends").focus();
  };
}
byId("all-groups")?.addEventListener("click", () => {
  toggle(byId("all-groups"));
  showGroups();
});
window.onbeforeprint = layOutForPrint;
window.onhashchange = followAddress;
document.addEventListener("focusout", endRun);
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
loadEdits();
if (coherence) shadeByCoherence();
byId("links").before(...circles);
showView(tabs[0]);
followAddress();
new ResizeObserver(drawMap).observe(byId("viewport"), { box: "border-box" });
if (byId("curve")) new ResizeObserver(drawCurve).observe(byId("curve-view"));
if (data.dates) new ResizeObserver(drawDates).observe(byId("dates-frame"));
