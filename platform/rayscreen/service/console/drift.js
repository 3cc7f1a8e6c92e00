// For each lane and source, its latest inputs beside the model's own.

import { request } from "./api.js";
import { html, laneName, percent } from "./dom.js";

const [page, flag] = ["drift", "drifted"].map((id) => document.getElementById(id));
const RATES = { alarm: "Alarms, less confirmed threats", inconclusive: "Not screened" };
const ADVICE = "Have the scanner checked. If it was changed on purpose, the model must be calibrated or trained for it.";
const number = (value) => value.toLocaleString([], { maximumSignificantDigits: 3 });
let drawn;

function row(name, recent, model, drifted) {
  const cells = [name, recent, model ?? "not in its card", drifted ? "▲ Drifted" : ""];
  return html("tr", { class: drifted && "drifted" }, cells.map((cell) => html("td", {}, cell)));
}

function stream({ lane, source, model, inputs, enough, rates, statistics, warning, warnings }) {
  const rows = [
    ...Object.entries(rates).map(([name, rate]) => row(RATES[name], percent(rate.recent), rate.model === null ? null : percent(rate.model), rate.drifted)),
    ...Object.entries(statistics).map(([name, { recent, model: usual, drifted }]) =>
      row(name.replaceAll("_", " "), number(recent), usual && `${number(usual.median)} (${number(usual.low)} to ${number(usual.high)})`, drifted),
    ),
  ];
  const headings = ["Rate or median", `Latest ${inputs}`, `Model ${model}`, ""].map((text) => html("th", {}, text));
  return html(
    "section",
    {},
    html("h2", {}, `${laneName(lane)}, from ${source ?? "no named source"}`),
    warning ? html("p", { class: "notice" }, `▲ Drift: ${warnings.join("; ")}. ${ADVICE}`) : html("p", {}, enough ? "✓ No drift is seen." : "There are too few inputs to tell yet."),
    html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows)),
  );
}

export const drift = {
  open: () => drift.refresh(),

  async refresh() {
    const answer = await request("v1/drift").catch(() => null); // The queue's own requests say what is wrong.
    if (!answer || drawn === JSON.stringify(answer)) return;
    drawn = JSON.stringify(answer);
    const streams = answer.drift.toSorted((a, b) => b.warning - a.warning);
    flag.textContent = streams[0]?.warning ? "▲ warning" : "";
    page.replaceChildren(...(streams.length ? streams.map(stream) : [html("p", { class: "quiet" }, "Nothing has been screened yet.")]));
  },

  reset() {
    [drawn, flag.textContent] = [null, ""];
    page.replaceChildren();
  },
};
