// Elements, and the operator's words for things. Text is only ever appended as text.

export const DECISIONS = { alarm: "▲ Alarm", inconclusive: "◆ Not screened", clear: "✓ Clear" };
export const VERDICTS = { threat: "Threat found", false_alarm: "No threat", rescreened: "Screened again" };
const LANES = { body: "Body scan", baggage: "Bag", carrier: "Camera photo" };

export const laneName = (lane) => LANES[lane] ?? lane;
export const timeText = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const percent = (share) => `${Math.round(100 * share)}%`;

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false) node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// A child that is null, false or empty is left out, and so is an attribute that is false.
export const html = (name, attributes, ...children) => filled(document.createElement(name), attributes, children);
export const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

export const badge = (decision) => html("span", { class: `badge ${decision}` }, DECISIONS[decision]);
export const itemsText = ({ results }) => [...new Set(results.map(({ lane }) => laneName(lane)))].join(", ");
