// Screening by hand. A decision takes its files and its reference with it, so none is left for the next passenger.

import { may, request, session } from "./api.js";
import { CaseView } from "./case.js";
import { html, laneName } from "./dom.js";

const page = document.getElementById("screen");
const [form, lanes, notice] = ["form", ".lanes", ".notice"].map((selector) => page.querySelector(selector));
const view = new CaseView(page.querySelector(".case"), "");
let chosen = []; // each is a lane, a file, and the bytes that the file had
let key; // It stays the same until the form changes, so that a second try is not logged twice.
let taking = Promise.resolve();

function changed(message = "") {
  key = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  notice.textContent = message;
  for (const panel of lanes.children) {
    const entries = chosen.filter(({ lane }) => lane === panel.dataset.lane).map((entry) => {
      const remove = () => {
        chosen = chosen.filter((other) => other !== entry);
        changed();
      };
      return html("li", {}, entry.file.name, html("button", { type: "button", "aria-label": `Remove ${entry.file.name}`, onclick: remove }, "Remove"));
    });
    panel.querySelector("ul").replaceChildren(...entries);
  }
}

async function take({ name: lane, several }, files) {
  const faults = [];
  if (!several && files.length > 1) return changed(`${laneName(lane)} takes one file. Choose only one.`);
  for (const file of files) {
    const bytes = file.size > session.layout.request_bytes ? null : await file.bytes().catch(() => null);
    const isSame = (other) => other.lane === lane && other.bytes.length === bytes.length && other.bytes.every((byte, at) => byte === bytes[at]);
    if (!bytes) faults.push(`${file.name} is a folder, is too large or cannot be read. Choose the scanner's own file.`);
    else if (chosen.some(isSame)) faults.push(`${file.name} has been added already.`);
    else chosen = [...chosen.filter((other) => several || other.lane !== lane), { lane, file, bytes }];
  }
  changed(faults.join(" "));
  manual.open();
  history.replaceState(null, "", "#screen");
}

function panel(lane) {
  const add = (...files) => files.length && (taking = taking.then(() => take(lane, files)));
  const onchange = ({ target }) => {
    add(...target.files);
    target.value = "";
  };
  const input = html("input", { type: "file", multiple: lane.several && "", "aria-label": laneName(lane.name), onchange });
  const attributes = { "data-lane": lane.name, ondrop: (event) => add(...event.dataTransfer.files) };
  const title = html("h3", {}, laneName(lane.name), lane.required ? "" : " (optional)");
  return html("section", attributes, title, html("label", { class: "drop" }, "Drop here, or choose", input), html("ul", {}));
}

async function screen() {
  await taking;
  if (!chosen.length) throw new Error("Add at least one file.");
  const body = new FormData();
  for (const { lane, file, bytes } of chosen) {
    await file.slice(0, 1).bytes().catch(() => {
      throw new Error(`${file.name} has changed or gone since it was chosen. Remove it, and choose it again.`);
    });
    body.append(lane, new Blob([bytes]), file.name);
  }
  body.append("reference", form.reference.value);
  const headers = { "Idempotency-Key": key };
  const answer = await request("v1/screen", { method: "POST", body, headers, seconds: session.layout.answer_s });
  form.reset();
  history.replaceState(null, "", `#screen/${answer.request_id}`);
  // The answer shows at once, and the stored case, with its images and its advice, takes its place.
  const results = answer.results.map((result) => ({ ...result, advice: result.reason && "Screen it again, or search by hand." }));
  const unsent = session.layout.lanes.filter(({ name, required }) => required && !results.some(({ lane }) => lane === name));
  view.open(answer.request_id, { ...answer, results, missing: unsent.map(({ name }) => name) });
  document.activeElement.blur();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.inert) return;
  [form.inert, notice.textContent] = [true, "Screening…"];
  await screen().catch((error) => (notice.textContent = `Not screened. ${error.message}`));
  form.inert = false;
});
form.addEventListener("reset", () => {
  chosen = [];
  changed();
});
form.reference.addEventListener("input", () => changed());

export const manual = {
  open(id) {
    const served = JSON.stringify(session.layout.lanes);
    if (lanes.dataset.served !== served) {
      lanes.dataset.served = served;
      lanes.replaceChildren(...session.layout.lanes.map(panel));
      form.reset();
    }
    if (may("review") || !id) view.open(id);
  },
  refresh: () => view.refresh(),
  reset() {
    form.reset();
    view.open();
  },
};
