// The names that the reader gives to topics. The browser keeps them, apart for each model.

const NAMES_KEY = `gpulda-names-${data.fingerprint}`;
let renamed = {};

const nameOf = (k) => renamed[k] ?? topics[k].name;
// Whether a person chose the name. Other names only repeat the topic's words.
const isNamed = (k) => k in renamed || topics[k].named;

function loadNames() {
  try {
    renamed = JSON.parse(localStorage.getItem(NAMES_KEY)) ?? {};
  } catch {
    // A sandboxed frame has no storage. `rename` says so when it matters.
  }
}

// An empty name brings the model's own back.
function rename(k, text) {
  const name = text.trim();
  if (name && name !== topics[k].name) renamed[k] = name;
  else delete renamed[k];
  try {
    localStorage.setItem(NAMES_KEY, JSON.stringify(renamed));
  } catch {
    announce("This browser cannot keep the names. Download them before you leave the page.");
  }
}

function downloadNames() {
  const n = Object.keys(renamed).length;
  if (!n) return announce("No topic has been renamed. Type over the open topic's name first.");
  download("topic-names.json", "application/json", `${JSON.stringify(renamed, null, 2)}\n`);
  announce(`Downloaded ${counted(n, "name")}. To save them with the model: ${data.applyNames}`);
}
