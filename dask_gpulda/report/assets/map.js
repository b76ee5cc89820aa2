// The map.

const MAP_UNITS = 1000;
const MOST_ZOOM = 16;

const circles = topics.map((topic, k) => {
  const [x, y, r] = topic.circle.map((value) => value * MAP_UNITS);
  const title = svg("title", {}, `Topic ${k}: ${label(k)}\n${facts(k)}`);
  const circle = svg("g", { transform: `translate(${x} ${y})` }, title, svg("circle", { r }));
  circle.onclick = () => goTo(k);
  return circle;
});

// The commonest word would give many circles the same label.
const keywords = topics.map((_, k) =>
  byRelevance(k, 0.5)
    .slice(0, 3)
    .map(({ w }) => words[w]),
);

// By rank, since a few very incoherent topics would otherwise leave all the rest one colour.
function shadeByCoherence() {
  const ranked = [...topics.keys()].sort((a, b) => coherence[a] - coherence[b]);
  ranked.forEach((k, rank) =>
    circles[k].style.setProperty("--tone", percent((rank + 0.5) / ranked.length)),
  );
}

// A circle gets its number and a keyword, or its number alone, where that can be read.
function labelCircle(k, unitsPerPixel) {
  const radius = (topics[k].circle[2] * MAP_UNITS) / unitsPerPixel;
  const fitting = (text) => Math.min(14, 0.7 * radius, (3.1 * radius) / Math.max(text.length, 1));
  const line = (text, size, y) =>
    svg("text", { "font-size": size * unitsPerPixel, y: y * unitsPerPixel }, text);
  const word = radius >= 17 && keywords[k].find((text) => fitting(text) >= 8.5);
  const alone = Math.min(12, (2.9 * radius) / Math.max(`${k}`.length, 2));
  for (const old of circles[k].querySelectorAll("text")) old.remove();
  if (word) {
    const size = fitting(word);
    circles[k].append(line(k, 0.85 * size, -0.8 * size), line(word, size, 0.25 * size));
  } else if (alone >= 8) {
    circles[k].append(line(k, alone, 0));
  }
}

function drawMap() {
  const [map, viewport] = [byId("map"), byId("viewport")];
  const { width, height } = viewport.getBoundingClientRect();
  const side = Math.floor(Math.min(width, height)) * state.zoom;
  map.style.width = map.style.height = `${side}px`;
  map.style.marginTop = `${Math.max(Math.floor((height - side) / 2), 0)}px`;
  topics.forEach((_, k) => labelCircle(k, map.viewBox.baseVal.width / side));
  byId("zoom-out").setAttribute("aria-disabled", state.zoom === 1);
  byId("zoom-in").setAttribute("aria-disabled", state.zoom === MOST_ZOOM);
  const [x, y] = topics[state.topic].circle;
  viewport.scrollTo(x * side - width / 2, y * side - height / 2);
}

function zoomBy(factor) {
  state.zoom = Math.max(1, Math.min(state.zoom * factor, MOST_ZOOM));
  drawMap();
}
