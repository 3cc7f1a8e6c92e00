// The live queue of open cases, with one case beside it. Only the operator's own act changes which case that is.

import { request } from "./api.js";
import { CaseView } from "./case.js";
import { badge, html, itemsText, timeText } from "./dom.js";

const page = document.getElementById("queue");
const [list, count] = [page.querySelector("ol"), document.getElementById("count")];
const view = new CaseView(page.querySelector(".case"), "No case is open. A new one will show here by itself.", advance);
let cases = [];

function choose(id) {
  history.replaceState(null, "", id ? `#queue/${id}` : "#queue");
  queue.open(id);
}

// After a verdict the oldest open case follows, unless this one still has something to say.
function advance(resolved, isFinished) {
  cases = cases.filter(({ request_id: id }) => id !== resolved.request_id);
  if (isFinished && !page.hidden) choose(cases[0]?.request_id);
}

function entry(record) {
  const title = html("b", {}, record.reference ?? itemsText(record));
  const details = html("small", {}, [timeText(record.time), record.source].filter(Boolean).join(" · "));
  return html("li", { "data-id": record.request_id }, html("a", { href: `#queue/${record.request_id}` }, badge(record.decision), title, details));
}

// Entries that stay are left in place, so that focus and a press under way are not lost.
function draw() {
  const ids = new Set(cases.map((record) => record.request_id));
  for (const node of [...list.children]) if (!ids.has(node.dataset.id)) node.remove();
  for (const [at, record] of cases.entries()) {
    if (list.children[at]?.dataset.id !== record.request_id) list.insertBefore(entry(record), list.children[at] ?? null);
    list.children[at].firstChild.ariaCurrent = record.request_id === view.id ? "true" : null;
  }
}

export const queue = {
  open(id) {
    const chosen = id ?? cases[0]?.request_id;
    if (chosen !== id) return choose(chosen);
    view.open(id, cases.find((record) => record.request_id === id));
    draw();
  },

  async refresh() {
    const { decisions, open } = await request("v1/decisions?state=open&order=oldest", { seconds: 4 });
    cases = decisions;
    count.textContent = open;
    document.title = open ? `(${open}) rayscreen` : "rayscreen";
    page.querySelector("aside .quiet").textContent = open > cases.length ? `${open - cases.length} later ones follow.` : "";
    draw();
    if (page.hidden) return;
    if (!view.id && cases.length) queue.open();
    else await view.refresh(cases.find((record) => record.request_id === view.id));
  },

  reset() {
    [cases, count.textContent, document.title] = [[], "", "rayscreen"];
    queue.open();
  },
};

view.onKey({ j: () => step(1), k: () => step(-1) });

function step(by) {
  const at = cases.findIndex((record) => record.request_id === view.id);
  const next = cases[at < 0 ? 0 : at + by];
  if (next) choose(next.request_id);
}
