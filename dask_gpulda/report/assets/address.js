// Choosing a topic, and the browser's history of those choices.

// Whether the newest entry of the history is a topic that keys are only passing through.
let isPassing = false;

// A click gets an entry in the history. A run of keys, which are `passing`, shares one.
function choose(k, { passing = false } = {}) {
  const moved = k !== state.topic;
  if (moved) {
    writeAddress(k, passing && isPassing ? "replaceState" : "pushState");
    announce("");
    openTopic(k);
  }
  isPassing = passing && (moved || isPassing);
  state.beforeSearch = k;
}

// Chooses a topic from a place that, on a small screen, is far below the topic's words.
function goTo(k) {
  choose(k);
  if (byId("topic").getBoundingClientRect().top < 0) byId("topic").scrollIntoView();
}

function writeAddress(k, method) {
  try {
    history[method](null, "", `#topic=${k}`);
  } catch {
    // A sandboxed frame has no address to keep, and Safari limits how often it may change.
  }
}

// Opens the topic that the address names, or else `otherwise`.
function followAddress(otherwise) {
  const asked = location.hash.match(/^#topic=(.+)$/)?.[1];
  const exists = /^\d+$/.test(asked) && Number(asked) < topics.length;
  const k = exists ? Number(asked) : otherwise;
  announce(asked && !exists ? `${noSuchTopic(asked)} This is topic ${k}.` : "");
  if (!exists) writeAddress(k, "replaceState");
  isPassing = false;
  state.beforeSearch = k;
  openTopic(k);
}
