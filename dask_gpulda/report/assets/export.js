// Ways out of the page: a CSV file, the clipboard and paper. Each holds every topic.

const EXPORTED_WORDS = 10;
const TREND_COLUMNS = { change: "change", low: "change low", high: "change high" };
// Where a spreadsheet would see a formula begin. Much of Europe also ends a field at a semicolon.
const FORMULA_START = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
}

// The topics as rows of strings under a header, with no text that a spreadsheet would run.
function topicTable() {
  const columns = [
    ["topic", (k) => k],
    ["name", nameOf],
    ["share", (k) => topics[k].share],
    ...(coherence ? [["coherence", (k) => coherence[k]]] : []),
    ...(stability ? [["stability", (k) => stability[k]]] : []),
    ...(data.trends ? Object.entries(TREND_COLUMNS) : []).map(([key, title]) => [
      title,
      (k) => data.trends[key][k],
    ]),
    ["words", (k) => wordsOf(k, EXPORTED_WORDS).join(", ")],
    ...[data.groups, data.dates].flatMap((by) =>
      (by?.labels ?? []).map((label, i) => [`share in ${label}`, (k) => by.shares[k][i]]),
    ),
  ];
  const field = (value) =>
    typeof value === "string"
      ? value.replace(/[\t\r\n]+/g, " ").replace(FORMULA_START, "$1'")
      : `${value ?? ""}`;
  const lines = topics.map((_, k) => columns.map(([, value]) => value(k)));
  return [columns.map(([title]) => title), ...lines].map((line) => line.map(field));
}

function delimited(table, separator) {
  const needsQuotes = (text) => text.includes(separator) || text.includes('"');
  const field = (text) => (needsQuotes(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return table.map((line) => `${line.map(field).join(separator)}\r\n`).join("");
}

function downloadTopics() {
  // Without the byte-order mark, Excel does not read the file as UTF-8.
  download("topics.csv", "text/csv", `\ufeff${delimited(topicTable(), ",")}`);
}

// navigator.clipboard would not do: a page that is served over plain HTTP does not have it.
function copyTopics() {
  const table = topicTable();
  const line = (fields, i) => html("tr", {}, ...fields.map((f) => html(i ? "td" : "th", {}, f)));
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", delimited(table, "\t"));
    event.clipboardData.setData("text/html", html("table", {}, ...table.map(line)).outerHTML);
    event.preventDefault();
  };
  const copied = document.execCommand("copy");
  document.oncopy = null;
  announce(copied ? `Copied ${counted(topics.length, "topic")}.` : "This browser refused to copy.");
}

function layOutForPrint() {
  const cards = allTopics().listed.map((k) => {
    const bars = wordRows(k, EXPORTED_WORDS, (w) => html("span", { dir: "auto" }, words[w]));
    return html(
      "article",
      {},
      html("h2", {}, html("span", { class: "number" }, k), " ", html("bdi", {}, nameOf(k))),
      html("p", { class: "note" }, ...badges(k), facts(k)),
      html("table", { class: "bars" }, html("tbody", {}, ...bars)),
    );
  });
  byId("paper").replaceChildren(...cards);
}
