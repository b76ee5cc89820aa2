// The convergence curve.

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

function drawCurve() {
  const { width, height } = byId("curve").getBoundingClientRect();
  const [left, right, top, bottom] = [44, width - 14, 8, height - 20];
  const extent = (i) =>
    data.curve.reduce(([a, b], p) => [Math.min(a, p[i]), Math.max(b, p[i])], [Infinity, -Infinity]);
  const lastSweep = Math.max(extent(0)[1], 1);
  const [low, high] = [extent(1)[0] - 0.005, extent(1)[1] + 0.005];
  const x = (sweep) => left + ((right - left) * sweep) / lastSweep;
  const y = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
  byId("curve").replaceChildren(
    ...ticks(low, high, 5).flatMap((value) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value),
    ]),
    ...ticks(0, lastSweep, Math.min(6, lastSweep)).map((sweep) =>
      svg("text", { x: x(sweep), y: height - 3, "text-anchor": "middle" }, sweep),
    ),
    svg("polyline", {
      points: data.curve.map(([sweep, value]) => `${x(sweep)},${y(value)}`).join(" "),
    }),
  );
}
