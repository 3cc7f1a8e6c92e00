// Findings as SVG: zones on a neutral figure, and numbered boxes on an image that zooms and pans.

import { html, svg } from "./dom.js";

const [CHEST, BACK] = [5, 17];
const FRONT_ONLY = [CHEST, 9];
const MOST_ZOOM = 16;
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// The same figure for everyone: nothing of the scan but its alarmed zones goes into it.
function figure({ head: [[x, y], r], zones }, findings, isBack) {
  const side = isBack ? -1 : 1;
  const shapes = zones.filter(({ zone }) => zone !== BACK).map(({ zone: own, outline }) => {
    const zone = isBack && own === CHEST ? BACK : own;
    const isHidden = isBack && FRONT_ONLY.includes(zone);
    const state = !isHidden && findings.some((finding) => finding.zone === zone) ? "alarm" : "";
    const points = outline.map(([x, y]) => [side * x, -y]);
    const [x, y] = [0, 1].map((axis) => mean(points.map((point) => point[axis])));
    const polygon = svg("polygon", { class: `zone ${state}`, "data-zone": !isHidden && zone, points: points.join(" ") });
    return svg("g", {}, polygon, state && svg("text", { class: "alarm", x, y }, zone));
  });
  const name = isBack ? "Back" : "Front";
  const sides = [["Right", -side], ["Left", side]].map(([text, at]) => svg("text", { x: 42 * at, y: -108 }, text));
  const head = svg("circle", { class: "zone", cx: x, cy: -y, r });
  const attributes = { viewBox: "-58 -196 116 212", role: "img", "aria-label": `${name} of the body` };
  return svg("svg", attributes, head, shapes, sides, svg("text", { x: 0, y: 9 }, name));
}

export const figures = (layout, findings) =>
  html("div", { class: "figures" }, [false, true].map((isBack) => figure(layout, findings, isBack)));

// Returns a place for each box's number, inside the image and apart from the others.
function places(findings, radius, width, height) {
  const taken = [];
  for (const { box: [left, top] } of findings) {
    let [x, y] = [clamp(left - radius, radius, width - radius), clamp(top - radius, radius, height - radius)];
    for (let tries = 0; tries < 200 && taken.some(([a, b]) => Math.hypot(a - x, b - y) < 2 * radius); tries++) {
      x += 2.1 * radius;
      if (x > width - radius) [x, y] = [radius, y + 3.1 * radius > height ? radius : y + 2.1 * radius];
    }
    taken.push([x, y]);
  }
  return taken;
}

function marks(findings, radius, width, height) {
  const frame = ([x, y, right, bottom], kind) => svg("rect", { class: kind, x, y, width: right - x, height: bottom - y });
  return places(findings, radius, width, height).flatMap(([x, y], at) => {
    const { box, person_box: person } = findings[at];
    const [[x1, y1], [x2, y2]] = [box, person ?? box].map(([a, b, c, d]) => [(a + c) / 2, (b + d) / 2]);
    return [
      ...(person ? [frame(person, "person"), svg("line", { class: "link", x1, y1, x2, y2 })] : []),
      frame(box, "halo"),
      frame(box, "threat"),
      svg("circle", { class: "number", cx: x, cy: y, r: radius }),
      svg("text", { class: "alarm", x, y, "font-size": 1.3 * radius }, at + 1),
    ];
  });
}

// Returns the image and its buttons. It follows a wheel, a drag, a pinch, and the keys + - 0 and the arrows.
export function picture({ src, naturalWidth: width, naturalHeight: height }, findings) {
  const layer = svg("g", {});
  const label = "Image with its findings. Plus and minus zoom, and the arrows move.";
  const canvas = svg("svg", { role: "img", tabindex: 0, "aria-label": label }, svg("image", { href: src, width, height }), layer);
  let [zoom, x, y] = [1, width / 2, height / 2];

  // Magnifies by a factor about a point of the image, and then moves by some of the screen's pixels.
  function move(factor, [right, down] = [0, 0], about = { x, y }) {
    const [earlier, scale] = [zoom, canvas.getScreenCTM()?.a ?? 1];
    zoom = clamp(zoom * factor, 1, MOST_ZOOM);
    const [across, tall] = [width / zoom, height / zoom];
    x = clamp(about.x + ((x - about.x) * earlier) / zoom - right / scale, across / 2, width - across / 2);
    y = clamp(about.y + ((y - about.y) * earlier) / zoom - down / scale, tall / 2, height - tall / 2);
    canvas.setAttribute("viewBox", `${x - across / 2} ${y - tall / 2} ${across} ${tall}`);
    canvas.classList.toggle("zoomed", zoom > 1);
    layer.replaceChildren(...marks(findings, Math.max(across, tall) / 48, width, height));
  }

  const pointAt = ({ clientX, clientY }) => new DOMPoint(clientX, clientY).matrixTransform(canvas.getScreenCTM().inverse());
  const pointers = new Map();
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  canvas.addEventListener("pointerdown", (event) => {
    pointers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const earlier = pointers.get(event.pointerId);
    if (!earlier) return;
    const other = [...pointers.values()].find((pointer) => pointer !== earlier);
    if (other) move(gap(event, other) / (gap(earlier, other) || 1), [0, 0], pointAt(other));
    else move(1, [event.clientX - earlier.clientX, event.clientY - earlier.clientY]);
    pointers.set(event.pointerId, event);
  });
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    move(event.deltaY < 0 ? 1.25 : 0.8, [0, 0], pointAt(event));
  });
  const keys = { "+": [1.5], "=": [1.5], "-": [1 / 1.5], 0: [0] };
  Object.assign(keys, { ArrowLeft: [1, [60, 0]], ArrowRight: [1, [-60, 0]], ArrowUp: [1, [0, 60]], ArrowDown: [1, [0, -60]] });
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    move(...keys[event.key]);
  });
  move(1);
  const buttons = Object.entries({ "Zoom in": "+", "Zoom out": "-", "Whole image": 0 });
  return [canvas, html("div", {}, buttons.map(([text, key]) => html("button", { type: "button", onclick: () => move(...keys[key]) }, text)))];
}
