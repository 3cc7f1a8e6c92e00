// Past decisions, searched and paged, and the supervisor's export.

import { request, session } from "./api.js";
import { DECISIONS, VERDICTS, badge, html, itemsText, laneName, timeText } from "./dom.js";

const page = document.getElementById("history");
const [form, rows, notice, more] = ["form", "tbody", ".notice", "#more"].map((selector) => page.querySelector(selector));
let query;

function offer(select, words) {
  if (select.length === 1) select.append(...Object.entries(words).map(([value, text]) => html("option", { value }, text)));
}

function row(record) {
  const found = record.decision === "clear" ? "Missed threat" : VERDICTS[record.verdict];
  const verdict = record.verdict ? [found, record.reviewed_by].filter(Boolean).join(", by ") : record.state === "open" ? "Open" : "";
  const link = html("a", { href: `#queue/${record.request_id}` }, timeText(record.time));
  const cells = [link, record.reference, record.source, itemsText(record), badge(record.decision), verdict];
  return html("tr", {}, cells.map((cell) => html("td", {}, cell)));
}

// Adds the query's next page, unless another search has begun meanwhile.
async function load() {
  const asked = query;
  more.hidden = true;
  const { decisions, next } = await request(`v1/decisions?${asked}`);
  if (asked !== query) return;
  rows.append(...decisions.map(row));
  query.set("cursor", next);
  more.hidden = !next;
  page.querySelector(".quiet").textContent = rows.children.length ? "" : "No decision matches.";
}

function search() {
  const value = (name, text) => (form[name].type === "datetime-local" ? new Date(text).toISOString() : text);
  const filled = [...new FormData(form)].filter(([, text]) => text.trim());
  query = new URLSearchParams(filled.map(([name, text]) => [name, value(name, text.trim())]));
  rows.replaceChildren();
  return load();
}

async function download() {
  const href = URL.createObjectURL(await request("v1/export", { read: "blob", seconds: 600 }));
  html("a", { href, download: "cases.zip" }).click();
  URL.revokeObjectURL(href);
}

const telling = (work) => (event) => {
  event?.preventDefault();
  notice.textContent = "";
  work().catch((error) => (notice.textContent = error.message));
};
form.addEventListener("submit", telling(search));
more.addEventListener("click", telling(load));
page.querySelector("#export").addEventListener("click", telling(download));

export const history = {
  open() {
    offer(form.lane, Object.fromEntries(session.layout.lanes.map(({ name }) => [name, laneName(name)])));
    offer(form.decision, DECISIONS);
    offer(form.verdict, VERDICTS);
    telling(search)();
  },
  reset() {
    query = null;
    rows.replaceChildren();
  },
};
