// The tabs that change between the map, the tree, the trends and the convergence curve.

const tabs = [...byId("tabs").children];

function showView(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  if (data.tree) markInTree();
  if (data.trends) showTrends();
}

function moveInTabs(event) {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey) return;
  const next = tabs.at((tabs.indexOf(event.target) + step) % tabs.length);
  showView(next);
  next.focus();
}
