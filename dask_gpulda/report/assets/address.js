// The browser's history of the reader's steps. A step is an open topic and a search.

// The run of keys that made the newest entry of the history, and that may still replace it.
let openRun = null;

const searched = () => byId("search").value.trim();

// A click gets an entry in the history. The keys of one `run` share one.
function choose(k, run = null) {
  if (k !== state.topic) {
    announce("");
    openTopic(k);
  }
  state.beforeSearch = k;
  recordStep(run);
}

// Chooses a topic from a place that, on a small screen, is far from the topic's words.
function goTo(k) {
  choose(k);
  const { top } = byId("topic").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("topic").scrollIntoView();
}

function endRun() {
  openRun = null;
}

function recordStep(run = null) {
  const moved = writeAddress(run && run === openRun ? "replaceState" : "pushState");
  if (moved || !run) openRun = run;
}

function writeAddress(method) {
  const step = { topic: state.topic, ...(searched() && { search: searched() }) };
  const address = `#${new URLSearchParams(step)}`;
  if (address === location.hash) return false;
  try {
    history[method](null, "", address);
  } catch {
    // A sandboxed frame has no address to keep, and Safari limits how often it may change.
  }
  return true;
}

// Goes to the step that the address names. Without a topic, that is the first in the list.
function followAddress() {
  const step = new URLSearchParams(location.hash.slice(1));
  byId("search").value = state.typed = step.get("search") ?? "";
  showList();
  const asked = step.get("topic");
  const exists = /^\d+$/.test(asked) && Number(asked) < topics.length;
  const k = exists ? Number(asked) : (state.listed[0] ?? state.topic);
  announce(asked && !exists ? `${noSuchTopic(asked)} This is topic ${k}.` : "");
  state.beforeSearch = k;
  openTopic(k);
  writeAddress("replaceState");
  endRun();
}
