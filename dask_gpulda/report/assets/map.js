// The map.

const MAP_UNITS = 1000;
const MOST_ZOOM = 16;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_PIXELS = 80;
// A press that moves less than this is a click.
const DRAG_PIXELS = 4;

const circleOf = (k) => topics[k].circle.map((value) => value * MAP_UNITS);
const circles = topics.map((_, k) => {
  const [x, y, r] = circleOf(k);
  const attributes = { id: `circle-${k}`, role: "option", transform: `translate(${x} ${y})` };
  const circle = svg("g", attributes, svg("title", {}), svg("circle", { r }));
  circle.onclick = () => goTo(k);
  return circle;
});

// The commonest word would give many circles the same label.
const keywords = topics.map((topic, k) => {
  const leading = byRelevance(k, 0.5).slice(0, 3);
  return topic.share ? leading.map(({ w }) => words[w]) : ["(empty)"];
});

// By rank, since a few very incoherent topics would otherwise leave all the rest one colour.
function shadeByCoherence() {
  const ranked = [...topics.keys()].sort((a, b) => (coherence[a] ?? -1) - (coherence[b] ?? -1));
  ranked.forEach((k, rank) =>
    circles[k].style.setProperty("--tone", percent((rank + 0.5) / ranked.length)),
  );
}

// Ideographs and kana are nearly twice as wide as other letters.
const widthOf = (text) => text.length + 0.8 * (text.match(/[\u2e80-\ud7af]/g)?.length ?? 0);

// A circle gets its number and its name or a keyword, or its number alone, where that can be read.
function labelCircle(k, unitsPerPixel) {
  const radius = circleOf(k)[2] / unitsPerPixel;
  const fitting = (text) => Math.min(14, 0.7 * radius, (3.1 * radius) / (widthOf(text) || 1));
  const line = (text, size, y) =>
    svg("text", { "font-size": size * unitsPerPixel, y: y * unitsPerPixel }, text);
  const choices = isNamed(k) ? [nameOf(k), ...keywords[k]] : keywords[k];
  const word = radius >= 17 && choices.find((text) => fitting(text) >= 8.5);
  const alone = Math.min(12, (2.9 * radius) / Math.max(`${k}`.length, 2));
  circles[k].firstChild.textContent = `Topic ${k}: ${nameOf(k)}\n${facts(k)}`;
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
  if (!side) return; // It is hidden, or the page is being printed.
  map.style.width = map.style.height = `${side}px`;
  map.style.marginTop = `${Math.max(Math.floor((height - side) / 2), 0)}px`;
  topics.forEach((_, k) => labelCircle(k, map.viewBox.baseVal.width / side));
  byId("zoom-out").setAttribute("aria-disabled", state.zoom === 1);
  byId("zoom-in").setAttribute("aria-disabled", state.zoom === MOST_ZOOM);
  const [x, y] = topics[state.topic].circle;
  viewport.scrollTo(x * side - width / 2, y * side - height / 2);
}

// No flat map can put every topic beside its like, so lines lead to the truly similar ones.
function markOnMap() {
  for (const old of byId("map").querySelectorAll(".chosen, .similar")) {
    old.classList.remove("chosen", "similar");
    old.removeAttribute("aria-selected");
  }
  const chosen = circles[state.topic];
  chosen.classList.add("chosen");
  chosen.setAttribute("aria-selected", true);
  byId("viewport").setAttribute("aria-activedescendant", chosen.id);
  const links = topics[state.topic].similar.map(([k]) => {
    circles[k].classList.add("similar");
    const [[x1, y1, r1], [x2, y2, r2]] = [circleOf(state.topic), circleOf(k)];
    const length = Math.hypot(x2 - x1, y2 - y1) || 1;
    const at = (far) => [x1 + ((x2 - x1) * far) / length, y1 + ((y2 - y1) * far) / length];
    // An arc, since straight lines to topics in a row would hide each other.
    return `M${at(r1)}A${length},${length} 0 0 1 ${at(length - r2)}`;
  });
  byId("links").setAttribute("d", links.join(""));
  reveal(chosen, byId("viewport"));
}

function zoomBy(factor) {
  state.zoom = Math.max(1, Math.min(state.zoom * factor, MOST_ZOOM));
  drawMap();
}

// The nearest circle in a direction, where straying to the side counts double.
function nextCircle([dx, dy]) {
  const [fromX, fromY] = topics[state.topic].circle;
  let [best, least] = [state.topic, Infinity];
  topics.forEach(({ circle: [x, y] }, k) => {
    const ahead = (x - fromX) * dx + (y - fromY) * dy;
    const cost = ahead + 2 * Math.abs((x - fromX) * dy - (y - fromY) * dx);
    if (ahead > 0 && cost < least) [best, least] = [k, cost];
  });
  return best;
}

function moveOnMap(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return; // These are the browser's own.
  const direction = DIRECTIONS[event.key];
  const factor = { "+": 2, "=": 2, "-": 1 / 2 }[event.key];
  if (factor) zoomBy(factor);
  else if (event.key === "Enter") goTo(state.topic);
  else if (!direction) return;
  else if (event.shiftKey) byId("viewport").scrollBy(...direction.map((d) => d * PAN_PIXELS));
  else choose(nextCircle(direction), "map");
  event.preventDefault();
}

// A mouse drags the map, as a finger does by itself.
function startDrag(press) {
  if (press.pointerType !== "mouse" || press.target === byId("viewport")) return;
  const viewport = byId("viewport");
  const { scrollLeft, scrollTop } = viewport;
  viewport.onpointermove = (move) => {
    const [dx, dy] = [move.clientX - press.clientX, move.clientY - press.clientY];
    if (!move.buttons) viewport.onpointermove = null;
    if (!move.buttons || Math.hypot(dx, dy) < DRAG_PIXELS) return;
    // The click that ends the drag then goes to the viewport, and chooses no circle.
    viewport.setPointerCapture(move.pointerId);
    viewport.scrollTo(scrollLeft - dx, scrollTop - dy);
  };
}
