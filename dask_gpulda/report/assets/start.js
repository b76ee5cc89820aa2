// Binds the controls, and shows the first topic.

function topicInAddress() {
  const k = Number(location.hash.match(/^#topic=(\d+)$/)?.[1]);
  return k < topics.length ? k : null;
}

byId("search").oninput = (event) => searchFor(event.target.value);
byId("order").onchange = () => {
  search();
  choose(state.listed[0]);
};
byId("search").onkeydown = byId("list").onkeydown = moveInList;
byId("relevance").oninput = showWords;
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(1 / 2);
window.onhashchange = () => choose(topicInAddress() ?? state.topic);
document.onkeydown = (event) => {
  if (event.key === "Escape" && !event.isComposing) searchFor("");
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
};

document.body.style.setProperty("--digits", `${String(topics.length - 1).length}ch`);
if (coherence) shadeByCoherence();
byId("map").append(...circles);
search();
choose(topicInAddress() ?? state.listed[0]);
new ResizeObserver(drawMap).observe(byId("viewport"), { box: "border-box" });
if (byId("curve")) new ResizeObserver(drawCurve).observe(byId("convergence"));
