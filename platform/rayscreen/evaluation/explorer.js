// The report's explorer. Users' text enters the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PAGE = 24;
const MOST_DOUBTED = 100;
const ORDERS = {
  doubt: (a, b) => b.doubt - a.doubt,
  high: (a, b) => b.score - a.score,
  low: (a, b) => a.score - b.score,
  name: (a, b) => a.input.localeCompare(b.input, undefined, { numeric: true }),
};
const doubted = new Set(data.cases.toSorted(ORDERS.doubt).slice(0, MOST_DOUBTED));
const sortedNames = (names) => [...new Set(names)].filter(Boolean).sort();
const labels = sortedNames(data.cases.filter((item) => item.kind === "threat").map((item) => item.label));
const predictions = sortedNames(data.cases.filter((item) => item.kind !== "wrong pair").map((item) => item.predicted));
let threshold = data.threshold;
let shown = PAGE;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS(byId("shapes").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function outcome(item) {
  if (item.kind === "threat") return item.level >= threshold ? "found" : "missed";
  return item.kind === "wrong pair" || item.level >= threshold ? item.kind : null;
}

function showRates() {
  const share = (hits, trials) => (trials ? `${((100 * hits) / trials).toFixed(1)}%, ${hits} of ${trials}` : "n/a");
  const alarmed = data.clear.filter(([score]) => score >= threshold).length;
  const inconclusive = data.clear.filter(([score, reliable]) => !reliable && score < threshold).length;
  const rates = {
    "Detection rate": share(data.threats.filter((score) => score >= threshold).length, data.threats.length),
    "False-alarm rate": share(alarmed, data.clear.length - inconclusive),
    "Threat-free but inconclusive": share(inconclusive, data.clear.length),
  };
  byId("rates").replaceChildren(
    ...Object.entries(rates).map(([name, text]) => element("div", element("dt", name), element("dd", text))),
  );
}

function showConfusion() {
  const counted = data.cases.filter((item) => item.kind !== "wrong pair" && outcome(item));
  const cells = Map.groupBy(counted, (item) =>
    JSON.stringify([item.label, outcome(item) === "missed" ? null : item.predicted]),
  );
  const columns = [...predictions, null];
  const row = (label) =>
    element(
      "tr",
      element("th", label ?? "no threat"),
      ...columns.map((name) => element("td", label || name ? (cells.get(JSON.stringify([label, name]))?.length ?? 0) : "")),
    );
  byId("confusion").replaceChildren(
    element("caption", "Confusion matrix"),
    element("tr", element("th", "Truth"), ...columns.map((name) => element("th", name ? `called ${name}` : "missed"))),
    ...[...labels, null].map(row),
  );
}

function drawing(item) {
  const { width, height, url } = data.pictures[item.picture];
  const boxes = Object.entries({ truth: item.box, predicted: item.predicted_box }).filter(([, box]) => box);
  const [left, top] = [0, 1].map((at) => Math.min(...boxes.map(([, box]) => box[at])));
  const [right, bottom] = [2, 3].map((at) => Math.max(...boxes.map(([, box]) => box[at])));
  const side = Math.min(Math.max(2 * (right - left), 2 * (bottom - top), width / 3), Math.max(width, height));
  const whole = `0 0 ${width} ${height}`;
  const close = data.pictures[item.picture].whole ? whole : `${(left + right - side) / 2} ${(top + bottom - side) / 2} ${side} ${side}`;
  const picture = shape("svg", { viewBox: close, tabindex: 0, role: "button", "aria-label": "Show all, or less" });
  picture.append(shape("image", { href: url, width, height, preserveAspectRatio: "none" }));
  for (const [role, [x, y, x2, y2]] of boxes) {
    picture.append(shape("rect", { class: role, x, y, width: x2 - x, height: y2 - y }));
  }
  const toggle = () => picture.setAttribute("viewBox", picture.parentNode.classList.toggle("whole") ? whole : close);
  picture.addEventListener("click", toggle);
  picture.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  return picture;
}

function card(item) {
  const called = item.predicted && item.label && item.predicted !== item.label ? `, called ${item.predicted}` : "";
  const lines = [
    `${item.label ?? item.predicted}${called}, score ${item.score.toFixed(2)}`,
    item.place,
    item.inconclusive && "The input was inconclusive.",
    item.suspicion && `Doubt ${item.doubt.toFixed(2)}: ${item.suspicion}.`,
    item.picture === null && "This report has no picture of it.",
    item.input.split("/").slice(-2).join("/"),
  ].filter(Boolean);
  const heading = element("b", outcome(item) ?? "under the threshold");
  const caption = element("figcaption", heading, ...lines.map((line) => element("div", line)));
  caption.title = item.input;
  return element("figure", ...(item.picture === null ? [] : [drawing(item)]), caption);
}

function showCases() {
  const [wanted, name, search] = ["outcome", "class", "search"].map((id) => byId(id).value);
  const isWanted = {
    errors: (item) => outcome(item) && outcome(item) !== "found",
    doubted: (item) => doubted.has(item),
  }[wanted] ?? ((item) => outcome(item) === wanted);
  const text = (item) => [item.input, item.place, ...Object.values(item.traits)].join(" ").toLowerCase();
  const chosen = data.cases
    .filter((item) => isWanted(item) && (!name || name === (item.label ?? item.predicted)))
    .filter((item) => text(item).includes(search.toLowerCase()))
    .sort(ORDERS[byId("sort").value]);
  byId("count").textContent = `Cases: ${chosen.length}.`;
  byId("gallery").replaceChildren(...chosen.slice(0, shown).map(card));
  byId("more").hidden = chosen.length <= shown;
}

function show(count = PAGE) {
  shown = count;
  if (data.threats) {
    showRates();
    showConfusion();
  }
  showCases();
}

function moveTo(value, source) {
  threshold = value;
  if (source !== "threshold") byId("threshold").value = value;
  if (source !== "slider") byId("slider").value = Math.log(value / (1 - value));
  show();
}

byId("operating").hidden = !data.threats;
byId("class").append(...sortedNames(data.cases.map((item) => item.label ?? item.predicted)).map((name) => new Option(name, name)));
if (!data.cases.some((item) => item.kind === "wrong pair")) document.querySelector("[value='wrong pair']").remove();
byId("slider").addEventListener("input", ({ target }) =>
  moveTo(Number((1 / (1 + Math.exp(-target.value))).toPrecision(4)), "slider"),
);
byId("threshold").addEventListener("input", ({ target }) => {
  if (target.valueAsNumber > 0 && target.valueAsNumber < 1) moveTo(target.valueAsNumber, "threshold");
});
byId("reset").addEventListener("click", () => moveTo(data.threshold));
byId("more").addEventListener("click", () => show(shown + 4 * PAGE));
for (const id of ["outcome", "class", "sort", "search"]) byId(id).addEventListener("input", () => show());
moveTo(data.threshold);
