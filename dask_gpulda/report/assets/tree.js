// The hierarchy, as a tree that folds. As in SciPy's linkage, node k is topic k, and node
// topics.length + i is the branch that joins the two nodes in data.tree[i].

// A branch opens into this many parts at most, or the tree would be far too deep to read.
const MOST_PARTS = 6;
const DEEPEST_INDENT = 10;

const ROOT = topics.length + (data.tree?.length ?? 0) - 1;
const tree = { unfolded: new Set(), shown: [], current: null, branches: new Map() };

const isBranch = (node) => node >= topics.length;
const halvesOf = (node) => data.tree[node - topics.length];

function leavesOf(node) {
  const [leaves, waiting] = [[], [node]];
  while (waiting.length) {
    const next = waiting.pop();
    if (isBranch(next)) waiting.push(...halvesOf(next));
    else leaves.push(next);
  }
  return leaves;
}

// A branch's topics, their share, and the words that would lead if they were one.
function branch(node) {
  if (!tree.branches.has(node)) {
    const leaves = leavesOf(node);
    const counts = new Map();
    for (const { w, count } of leaves.flatMap((k) => byRelevance(k, 1).slice(0, 30))) {
      counts.set(w, (counts.get(w) ?? 0) + count);
    }
    const score = (w) => counts.get(w) / Math.sqrt(totals[w]);
    const leading = [...counts.keys()].sort((a, b) => score(b) - score(a)).slice(0, 4);
    const share = leaves.reduce((sum, k) => sum + topics[k].share, 0);
    tree.branches.set(node, { leaves, share, label: leading.map((w) => words[w]).join(", ") });
  }
  return tree.branches.get(node);
}

// Undoes a branch's costliest merges. A small branch gets few parts, so that its pairs show.
function partsOf(node) {
  const n = Math.min(MOST_PARTS, Math.ceil(Math.sqrt(branch(node).leaves.length)));
  const parts = [node];
  while (parts.length < n) {
    const last = Math.max(...parts);
    parts.splice(parts.indexOf(last), 1, ...halvesOf(last));
  }
  return parts.sort((a, b) => branch(b).share - branch(a).share);
}

// The lines below `parent` that are not folded away, in order.
function linesBelow(parent, level) {
  return partsOf(parent).flatMap((node, place, all) => {
    const line = { node, parent, level, place, nSiblings: all.length };
    return tree.unfolded.has(node) ? [line, ...linesBelow(node, level + 1)] : [line];
  });
}

function treeItem({ node, level, place, nSiblings }) {
  const { leaves, share, label } = branch(node);
  const attributes = {
    id: `node-${node}`,
    role: "treeitem",
    "aria-level": level,
    "aria-posinset": place + 1,
    "aria-setsize": nSiblings,
    "aria-selected": node === tree.current,
    ...(isBranch(node) && { "aria-expanded": tree.unfolded.has(node) }),
  };
  const figure = `${isBranch(node) ? `${leaves.length} topics · ` : ""}${percent(share)}`;
  const item = html(
    "li",
    attributes,
    html("span", { class: "number" }, isBranch(node) ? "" : node),
    html("span", { class: "label", dir: "auto" }, isBranch(node) ? label : nameOf(node)),
    html("span", { class: "figure" }, ...(isBranch(node) ? [] : badges(node)), figure),
  );
  item.style.setProperty("--depth", Math.min(level - 1, DEEPEST_INDENT));
  item.onclick = () => activate(node);
  return item;
}

function drawTree() {
  if (byId("tree-view").hidden) return;
  tree.shown = linesBelow(ROOT, 1);
  byId("tree").replaceChildren(...tree.shown.map(treeItem));
  byId("tree").setAttribute("aria-activedescendant", `node-${tree.current}`);
  byId("merge-branch").disabled = !isBranch(tree.current);
  reveal(byId(`node-${tree.current}`), byId("tree"));
}

// Unfolds the branches that hold the open topic.
function markInTree() {
  if (byId("tree-view").hidden) return;
  const holdsIt = (node) => branch(node).leaves.includes(state.topic);
  for (let node = ROOT; isBranch(node); node = partsOf(node).find(holdsIt)) tree.unfolded.add(node);
  tree.current = state.topic;
  drawTree();
}

function activate(node) {
  tree.current = node;
  if (!isBranch(node)) goTo(node);
  else if (!tree.unfolded.delete(node)) tree.unfolded.add(node);
  drawTree();
}

function moveInTree(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const nodes = tree.shown.map(({ node }) => node);
  const { node, parent } = tree.shown[nodes.indexOf(tree.current)];
  const isOpen = tree.unfolded.has(node);
  const folds = isBranch(node) && event.key === (isOpen ? "ArrowLeft" : "ArrowRight");
  let next = stepped(nodes, node, event.key);
  if (event.key === "ArrowRight") next = isOpen ? partsOf(node)[0] : node;
  if (event.key === "ArrowLeft") next = parent === ROOT ? node : parent;
  if (folds || event.key === "Enter" || event.key === " ") {
    activate(node);
  } else if (next !== undefined) {
    tree.current = next;
    if (!isBranch(next)) choose(next, "tree");
    drawTree();
  } else {
    return;
  }
  event.preventDefault();
}

function mergeBranch() {
  const { leaves } = branch(tree.current);
  tree.unfolded.add(tree.current);
  markToMerge(leaves);
  announce(`Marked ${counted(leaves.length, "topic")} to merge.`);
}
