// What the corpus shows, with intervals: trends, and the open topic over time and by group.

const FIRST_GROUPS = 8;

const points = (change) => `${+(100 * Math.abs(change)).toPrecision(2)}`;
const signed = (change) => `${change < 0 ? "−" : "+"}${points(change)}`;
const between = (low, high, shown) =>
  low === null ? "no interval" : `95% interval ${shown(low)} to ${shown(high)}`;

// An estimate and its interval on a scale from `least` to `most`, with a line at `reference`.
function intervalBar({ value, low, high, reference, least, most, meaning }) {
  const along = (v) => (100 * (Math.min(Math.max(v, least), most) - least)) / (most - least || 1);
  const part = (name, from, to) => {
    const node = html("span", { class: name });
    node.style.left = `${along(from)}%`;
    node.style.width = `${along(to) - along(from)}%`;
    return node;
  };
  return html(
    "span",
    { class: "interval", role: "img", "aria-label": meaning, title: meaning },
    part("reference", reference, reference),
    part("range", low ?? value, high ?? value),
    part("estimate", value, value),
  );
}

// Which topics rose and fell, in a sentence.
function moversInWords() {
  const { order, change, clear } = data.trends;
  const rose = order.filter((k) => clear[k] && change[k] > 0);
  const fell = order.filter((k) => clear[k] && change[k] < 0).reverse();
  const told = (verb, moved) => {
    const most = `${moved[0]} ${quoted(nameOf(moved[0]))}`;
    if (moved.length === 1) return `Topic ${most} ${verb}.`;
    return `${moved.length} topics ${verb}, most of all ${most}.`;
  };
  const sentences = [rose.length && told("rose", rose), fell.length && told("fell", fell)];
  return sentences.filter(Boolean).join(" ") || "No topic rose or fell by more than chance.";
}

function showTrends() {
  byId("movers").textContent = moversInWords();
  if (byId("trends-view").hidden) return;
  const { order, change, low, high, clear } = data.trends;
  const [least, most] = extent([0, ...low, ...change, ...high]);
  const items = order.map((k) => {
    const meaning = `${between(low[k], high[k], signed)}${clear[k] ? "" : ", may be chance"}`;
    const estimate = { value: change[k], low: low[k], high: high[k], reference: 0 };
    const item = html(
      "li",
      { id: `trend-${k}`, role: "option", class: clear[k] ? "" : "unclear" },
      html("span", { class: "number" }, k),
      html("span", { class: "label", dir: "auto" }, nameOf(k)),
      intervalBar({ ...estimate, least, most, meaning }),
      html("span", { class: "figure" }, signed(change[k])),
    );
    item.onclick = () => goTo(k);
    return item;
  });
  byId("trends").replaceChildren(...items);
  markInTrends();
}

function markInTrends() {
  const [list, item] = [byId("trends"), byId(`trend-${state.topic}`)];
  for (const other of list.children) other.setAttribute("aria-selected", other === item);
  if (!item) return list.removeAttribute("aria-activedescendant");
  list.setAttribute("aria-activedescendant", item.id);
  reveal(item, list);
}

function trendInWords(k) {
  if (data.trends?.change[k] == null) return "";
  const { change, low, high, clear } = data.trends;
  const interval = between(low[k], high[k], signed);
  if (!clear[k]) return `No clear rise or fall: ${signed(change[k])} points (${interval}).`;
  const verb = change[k] > 0 ? "Rose" : "Fell";
  return `${verb} by ${points(change[k])} points along a straight line (${interval}).`;
}

function drawDates() {
  const { labels, places, step, documents, enough } = data.dates;
  const [shares, low, high] = ["shares", "low", "high"].map((key) => data.dates[key][state.topic]);
  const chart = byId("dates");
  // Periods with few documents neither set the scale nor make the headline.
  const solid = [...places.keys()].filter((i) => documents[i] >= enough);
  const scaled = solid.length ? solid : [...places.keys()];
  const highest = (values) => Math.max(...scaled.map((i) => values[i] ?? shares[i]));
  // One very wide interval would flatten the line, so the band may leave by the top.
  const top = 1.05 * Math.min(highest(high), 1.6 * highest(shares)) || 1;
  const range = extent(places);
  // Periods may be unevenly spaced, so labels are kept apart by distance and not by number.
  const room = ((range[1] - range[0]) * (50 + 6 * labels[0].length)) / (chart.clientWidth || 1);
  const marked = [];
  places.forEach((place, i) => {
    if (!i || place - marked.at(-1)[0] >= room) marked.push([place, labels[i]]);
  });
  const shareAxis = { range: [0, top], ticks: ticks(0, top, 4).map((v) => [v, percent(v)]) };
  const placeOf = drawAxes(chart, { range, ticks: marked }, shareAxis);
  const at = (values) => (i) => placeOf([places[i], values[i] ?? shares[i]]);

  // A line joins only periods that follow each other, so a gap in the data is a gap in it.
  const stretches = [];
  scaled.forEach((i, n) => {
    if (n && places[i] - places[scaled[n - 1]] < 1.5 * step) stretches.at(-1).push(i);
    else stretches.push([i]);
  });
  for (const stretch of stretches) {
    const band = [...stretch.map(at(high)), ...stretch.map(at(low)).reverse()];
    chart.append(svg("polygon", { points: band.join(" ") }));
    chart.append(svg("polyline", { points: stretch.map(at(shares)).join(" ") }));
  }
  places.forEach((_, i) => {
    const [cx, cy] = placeOf([places[i], Math.min(shares[i], top)]);
    const isThin = documents[i] < enough;
    const r = places.length > 40 && !isThin ? 1.5 : 2.5;
    chart.append(svg("circle", { cx, cy, r, class: isThin ? "thin" : "" }));
  });

  const told = (i) => {
    const details = `${between(low[i], high[i], percent)}; ${counted(documents[i], "document")}`;
    return `${labels[i]}: ${percent(shares[i])} (${details})`;
  };
  const surely = (i) => low[i] ?? shares[i];
  const [peak] = [...solid].sort((a, b) => surely(b) - surely(a));
  const headline = solid.length > 1 ? `Most clearly high in ${told(peak)}.` : "";
  byId("course").textContent = `${trendInWords(state.topic)} ${headline}`.trim();
  const rings = ` A ring has under ${enough} documents, and may lie above the scale.`;
  const hasRings = solid.length < places.length;
  byId("reading").textContent = `Point at a period to read it.${hasRings ? rings : ""}`;
  chart.onpointermove = chart.onpointerdown = ({ clientX }) => {
    const distance = (i) => Math.abs(at(shares)(i)[0] + chart.getBoundingClientRect().x - clientX);
    const [nearest] = [...places.keys()].sort((a, b) => distance(a) - distance(b));
    byId("reading").textContent = told(nearest);
  };
}

function showSpans() {
  const entries = data.spans.labels.flatMap((label, span) => {
    const own = data.spans.words[state.topic][span];
    const listed = own.flatMap((word) => [", ", html("bdi", {}, word)]).slice(1);
    return own.length ? [html("dt", {}, label), html("dd", {}, ...listed)] : [];
  });
  byId("spans").replaceChildren(...entries);
  byId("words-over-time").hidden = !entries.length;
}

function showGroups() {
  const { labels, documents } = data.groups;
  const [shares, low, high] = ["shares", "low", "high"].map((key) => data.groups[key][state.topic]);
  const overall = data.groups.overall[state.topic];
  const showsAll = byId("all-groups").getAttribute("aria-expanded") === "true";
  // Groups with few documents come last, since chance alone would often put them first.
  const isThin = (group) => documents[group] < data.groups.enough;
  const ranked = [...labels.keys()].sort((a, b) => isThin(a) - isThin(b) || shares[b] - shares[a]);
  const shown = ranked.slice(0, showsAll ? Infinity : FIRST_GROUPS);
  const reach = (group) => (isThin(group) ? 0 : (high[group] ?? 0));
  const most = 1.05 * Math.max(overall, ...shown.flatMap((group) => [shares[group], reach(group)]));
  const lines = shown.map((group) => {
    const estimate = { value: shares[group], low: low[group], high: high[group] };
    const meaning = between(low[group], high[group], percent);
    return tableRow(
      html("span", { dir: "auto" }, labels[group]),
      intervalBar({ ...estimate, reference: overall, least: 0, most, meaning }),
      percent(shares[group]),
      thousands(documents[group]),
    );
  });
  byId("groups").tBodies[0].replaceChildren(...lines);
  byId("overall").textContent = `overall ${percent(overall)}`;
  byId("all-groups").hidden = labels.length <= FIRST_GROUPS;
  byId("all-groups").textContent = showsAll ? "Show fewer" : `Show all ${labels.length}`;
}

function showCovariates() {
  const own = data.covariates[state.topic];
  const [least, most] = extent([0, ...own.map(([, value]) => value)]);
  const lines = own.map(([term, value]) => {
    const meaning = `multiplies the prior by ${+Math.exp(value).toPrecision(3)}`;
    const range = { low: Math.min(value, 0), high: Math.max(value, 0) };
    const bar = intervalBar({ value, ...range, reference: 0, least, most, meaning });
    return tableRow(html("span", { dir: "auto" }, term), bar, `${value}`.replace("-", "−"));
  });
  byId("covariates").tBodies[0].replaceChildren(...lines);
}
