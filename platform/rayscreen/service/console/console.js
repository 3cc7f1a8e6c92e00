// The operator console. A decision is shown only beside the very files that it was made on.

import { avatar, picture } from "./drawing.js";

const WORDS = { alarm: "Alarm", inconclusive: "Inconclusive", clear: "Clear" };
const [token, reference, verdict] = ["token", "reference", "verdict"].map((id) => document.getElementById(id));
const panels = Object.fromEntries([...document.querySelectorAll("[data-lane]")].map((it) => [it.dataset.lane, it]));
const layout = await (await fetch("layout.json")).json();
let files = {};
let turn = 0; // answers to an earlier turn are dropped

function element(name, className, ...children) {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...children);
  return node;
}

function announce(title, reasons = [], decision = "") {
  verdict.className = decision;
  verdict.querySelector("h2").textContent = title;
  verdict.querySelector("ul").replaceChildren(...reasons.map((reason) => element("li", "", reason)));
}

function reset() {
  turn += 1;
  announce("Not screened");
  for (const [lane, panel] of Object.entries(panels)) {
    const need = !layout.served.includes(lane) ? " (not served)" : layout.required.includes(lane) ? "" : " (optional)";
    const names = (files[lane] ?? []).map((file) => file.name).join(", ");
    panel.querySelector(".drop span").textContent = names || `Drop here, or choose${need}`;
    panel.querySelector(".results").replaceChildren();
  }
}

function take(lane, chosen) {
  files[lane] = [...(lane === "baggage" ? (files[lane] ?? []) : []), ...chosen];
  reset();
}

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body, headers: { Authorization: `Bearer ${token.value.trim()}` } });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("The token is wrong.");
  throw new Error((await response.json().catch(() => ({}))).detail ?? `The service answered ${response.status}.`);
}

async function show(result, file) {
  const badge = element("span", `badge ${result.decision}`, WORDS[result.decision]);
  const simulated = result.model?.simulated ? ", trained on simulations" : "";
  const model = result.model ? `${result.model.id}, threshold ${result.threshold.toPrecision(2)}${simulated}` : "";
  const figure = element("figure", "", element("figcaption", "", badge, file.name, element("small", "", model)));
  panels[result.lane].querySelector(".results").append(figure);
  if (result.lane === "body") {
    if (result.zones) figure.append(avatar(layout, result.findings));
  } else if (result.findings.length || result.decision === "clear") {
    // An image that its lane did not recognise stays unshown: it could be a body scan's frame.
    await post(`v1/preview/${result.lane}`, file).then(
      (preview) => figure.append(picture(preview, result.findings)),
      (error) => figure.append(`No picture: ${error.message}`),
    );
  }
}

async function screen(event) {
  event.preventDefault();
  reset();
  const [mine, form] = [turn, new FormData()];
  const parts = Object.keys(panels).flatMap((lane) => (files[lane] ?? []).map((file) => [lane, file]));
  if (!parts.length) return announce("Not screened", ["Add at least one file."]);
  for (const [lane, file] of parts) form.append(lane, file);
  form.append("reference", reference.value);
  announce("Screening…");
  try {
    const answer = await post("v1/screen", form);
    if (mine === turn) announce(WORDS[answer.decision], answer.reasons, answer.decision);
    for (const [at, result] of answer.results.entries()) if (mine === turn) await show(result, parts[at][1]);
  } catch (error) {
    if (mine === turn) announce("Not screened", [error.message], "inconclusive");
  }
}

for (const [lane, panel] of Object.entries(panels)) {
  panel.querySelector("input").addEventListener("change", ({ target }) => {
    take(lane, target.files);
    target.value = "";
  });
  for (const kind of ["dragover", "dragleave", "drop"]) {
    panel.addEventListener(kind, () => panel.classList.toggle("over", kind === "dragover"));
  }
  panel.addEventListener("drop", (event) => take(lane, event.dataTransfer.files));
}
// Or the browser would open a file that misses its panel, and show it.
for (const kind of ["dragover", "drop"]) window.addEventListener(kind, (event) => event.preventDefault());
document.getElementById("form").addEventListener("submit", screen);
reference.addEventListener("input", reset);
document.getElementById("next").addEventListener("click", () => {
  [files, reference.value] = [{}, ""];
  reset();
});

const given = new URLSearchParams(location.hash.slice(1)).get("token");
history.replaceState(null, "", location.pathname);
token.value = given ?? sessionStorage.getItem("token") ?? "";
window.addEventListener("pagehide", () => sessionStorage.setItem("token", token.value));
reset();
