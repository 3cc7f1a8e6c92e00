// Findings as SVG. Text is only ever appended as text.

function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const frame = ([x1, y1, x2, y2], kind) => shape("rect", { class: kind, x: x1, y: y1, width: x2 - x1, height: y2 - y1 });

// The same neutral figure for everyone: nothing of the scan but its alarmed zones goes into it.
export function avatar({ head: [[x, y], r], zones }, findings) {
  const svg = shape("svg", { class: "avatar", viewBox: "-55 -196 125 200", role: "img", "aria-label": "Body zones" });
  svg.append(shape("circle", { class: "head", cx: x, cy: -y, r }));
  for (const { zone, name, outline } of zones) {
    const state = findings.some((finding) => finding.zone === zone) ? "alarm" : "";
    const points = outline.map(([x, y]) => [x, -y]);
    const [x, y] = [0, 1].map((axis) => mean(points.map((point) => point[axis])));
    svg.append(shape("polygon", { class: `zone ${state}`, "data-zone": zone, points: points.join(" ") }, shape("title", {}, name)));
    svg.append(shape("text", { class: state, x, y }, name === "back" ? `${zone} back` : zone));
  }
  return svg;
}

export function picture({ width, height, url }, findings) {
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Image with its findings" });
  const size = Math.max(width, height) / 26;
  svg.append(shape("image", { href: url, width, height }));
  for (const { box, person_box: person, label, score } of findings.toReversed()) {
    if (person) {
      const [[x1, y1], [x2, y2]] = [centre(box), centre(person)];
      svg.append(frame(person, "person"), shape("line", { class: "link", x1, y1, x2, y2 }));
    }
    const place = { x: box[0], y: Math.max(box[1] - size / 3, size), "font-size": size };
    svg.append(frame(box, "threat"), shape("text", place, `${label} ${score.toFixed(2)}`));
  }
  return svg;
}
