// The convergence curve, and the open topic over time and by group.

const FIRST_GROUPS = 8;

// Round values between `low` and `high`, at most `n` steps apart in all.
function ticks(low, high, n) {
  const power = 10 ** Math.floor(Math.log10((high - low) / n));
  const step = [1, 2, 5, 10].map((m) => m * power).find((s) => (high - low) / s <= n);
  const first = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, i) => +((first + i) * step).toPrecision(10),
  );
}

const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

// Draws `points` as a line. An axis has a `range`, and `ticks` as pairs of a value and its text.
// Returns the function that takes a point to its place in the chart.
function drawLine(chart, points, xAxis, yAxis) {
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom] = [44, width - 16, 8, height - 20];
  const along = ([low, high], value) => (high > low ? (value - low) / (high - low) : 0.5);
  const x = (value) => left + (right - left) * along(xAxis.range, value);
  const y = (value) => bottom - (bottom - top) * along(yAxis.range, value);
  const anchor = (value) => (x(value) > right - 20 ? "end" : "middle");
  const place = ([across, up]) => [x(across), y(up)];
  chart.replaceChildren(
    ...yAxis.ticks.flatMap(([value, text]) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    ]),
    ...xAxis.ticks.map(([value, text]) =>
      svg("text", { x: x(value), y: height - 3, "text-anchor": anchor(value) }, text),
    ),
    svg("polyline", { points: points.map(place).join(" ") }),
  );
  return place;
}

function drawCurve() {
  const lastSweep = Math.max(extent(data.curve.map(([sweep]) => sweep))[1], 1);
  const [low, high] = extent(data.curve.map(([, value]) => value));
  const axis = (range, n) => ({ range, ticks: ticks(...range, n).map((value) => [value, value]) });
  const sweeps = axis([0, lastSweep], Math.min(6, lastSweep));
  drawLine(byId("curve"), data.curve, sweeps, axis([low - 0.005, high + 0.005], 5));
}

function drawDates() {
  const { labels, places, documents } = data.dates;
  const [chart, shares] = [byId("dates"), data.dates.shares[state.topic]];
  const peak = shares.indexOf(Math.max(...shares));
  const top = 1.05 * shares[peak] || 1;
  const range = extent(places);
  // Periods may be unevenly spaced, so labels are kept apart by distance and not by number.
  const room = ((range[1] - range[0]) * (50 + 6 * labels[0].length)) / (chart.clientWidth || 1);
  const marked = [];
  places.forEach((place, i) => {
    if (!i || place - marked.at(-1)[0] >= room) marked.push([place, labels[i]]);
  });
  const points = places.map((place, i) => [place, shares[i]]);
  const shareAxis = { range: [0, top], ticks: ticks(0, top, 4).map((v) => [v, percent(v)]) };
  const placeOf = drawLine(chart, points, { range, ticks: marked }, shareAxis);
  const told = (i) => `${labels[i]}: ${percent(shares[i])} (${counted(documents[i], "document")})`;
  const r = points.length > 40 ? 1 : 2.5;
  points.map(placeOf).forEach(([cx, cy], i) => {
    chart.append(svg("circle", { cx, cy, r }, svg("title", {}, told(i))));
  });
  byId("peak").textContent = `highest in ${told(peak)}`;
}

function showGroups() {
  const { labels, documents } = data.groups;
  const shares = data.groups.shares[state.topic];
  const ranked = [...labels.keys()].sort((a, b) => shares[b] - shares[a]);
  const showsAll = byId("all-groups").getAttribute("aria-expanded") === "true";
  const lines = ranked.slice(0, showsAll ? Infinity : FIRST_GROUPS).map((group) => {
    const size = counted(documents[group], "document");
    return barRow({
      label: html("span", { dir: "auto", title: size }, labels[group]),
      width: shares[group] / (shares[ranked[0]] || 1),
      part: 1,
      meaning: `the mean of ${size}`,
      figure: percent(shares[group]),
    });
  });
  byId("groups").tBodies[0].replaceChildren(...lines);
  byId("all-groups").hidden = labels.length <= FIRST_GROUPS;
  byId("all-groups").textContent = showsAll ? "Show fewer" : `Show all ${labels.length}`;
}

function toggleGroups() {
  const button = byId("all-groups");
  button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
  showGroups();
}
