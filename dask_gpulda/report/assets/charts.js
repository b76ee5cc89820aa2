// Axes, and the convergence curve.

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

// Draws an empty chart. An axis has a `range`, and `ticks` as pairs of a value and its text.
// Returns the function that takes a point to its place in the chart.
function drawAxes(chart, xAxis, yAxis) {
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom] = [44, width - 16, 8, height - 20];
  const along = ([low, high], value) => (high > low ? (value - low) / (high - low) : 0.5);
  const x = (value) => left + (right - left) * along(xAxis.range, value);
  const y = (value) => bottom - (bottom - top) * along(yAxis.range, value);
  const anchor = (value) => (x(value) > right - 20 ? "end" : "middle");
  chart.replaceChildren(
    ...yAxis.ticks.flatMap(([value, text]) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    ]),
    ...xAxis.ticks.map(([value, text]) =>
      svg("text", { x: x(value), y: height - 3, "text-anchor": anchor(value) }, text),
    ),
  );
  return ([across, up]) => [x(across), y(up)];
}

function drawCurve() {
  const lastSweep = Math.max(extent(data.curve.map(([sweep]) => sweep))[1], 1);
  const [low, high] = extent(data.curve.map(([, value]) => value));
  const axis = (range, n) => ({ range, ticks: ticks(...range, n).map((value) => [value, value]) });
  const sweeps = axis([0, lastSweep], Math.min(6, lastSweep));
  const place = drawAxes(byId("curve"), sweeps, axis([low - 0.005, high + 0.005], 5));
  byId("curve").append(svg("polyline", { points: data.curve.map(place).join(" ") }));
}
