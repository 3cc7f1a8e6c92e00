// One case: what to do, each item with its findings, and the verdict.

import { decisionPath, may, request, session } from "./api.js";
import { DECISIONS, VERDICTS, badge, html, laneName, percent, timeText } from "./dom.js";
import { figures, picture } from "./drawing.js";

const KEYS = { t: "threat", f: "false_alarm", r: "rescreened" };
const URGENCY = ["alarm", "inconclusive", "clear"];
const SEARCHES = { body: "Pat down the marked zones.", baggage: "Open the bag.", carrier: "Alert a guard." };
const LEAST_LOOK_MS = 400; // so that a second press, meant for one case, cannot resolve the next

// Returns the case's items, the most urgent first. A required item that was never sent is one of them.
function itemsOf({ results, missing = [] }) {
  const sent = results.map((result, index) => {
    const same = results.filter(({ lane }) => lane === result.lane);
    return { ...result, index, name: laneName(result.lane) + (same.length > 1 ? ` ${same.indexOf(result) + 1}` : "") };
  });
  const advice = "Nothing was sent. Scan it, or search by hand.";
  const unsent = missing.map((lane) => ({ lane, name: laneName(lane), decision: "inconclusive", findings: [], advice }));
  return [...sent, ...unsent].sort((a, b) => URGENCY.indexOf(a.decision) - URGENCY.indexOf(b.decision));
}

function findingText({ label, score, zone, person_box: person }) {
  const what = zone ? session.layout.zones.find((own) => own.zone === zone).name : label;
  return `${what}, ${percent(score)}${person ? ", carried by the person in the dashed frame" : ""}`;
}

export class CaseView {
  id;
  #record;
  #shownAt = 0;
  #isSending = false;
  #pictures = [];

  // `onVerdict` is told of the operator's own verdict, and whether the case has nothing more to say.
  constructor(node, emptyText, onVerdict = () => {}) {
    Object.assign(this, { node, emptyText, onVerdict });
    const verdicts = Object.entries(KEYS).map(([key, verdict]) => [key, () => this.#record?.state === "open" && this.#resolve(verdict)]);
    this.onKey(Object.fromEntries(verdicts));
    this.#draw();
  }

  onKey(actions) {
    window.addEventListener("keydown", (event) => {
      const isTyping = event.target.matches("input:not([type=checkbox], [type=file]), select");
      const isPlain = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey || isTyping);
      if (isPlain && this.node.checkVisibility()) actions[event.key.toLowerCase()]?.();
    });
  }

  open(id, record) {
    if (id === this.id) return;
    [this.id, this.#record, this.#shownAt] = [id, record, performance.now()];
    this.#draw();
    if (id && !record) this.refresh().catch(() => {}); // The next round of listening says what is wrong.
  }

  // Shows what has become of the case, as when another operator has resolved it.
  async refresh(known) {
    const { id } = this;
    if (!id || !may("review") || this.#record?.verdict || this.#isSending) return;
    try {
      const record = known ?? (await request(decisionPath(id), { seconds: 4 }));
      if (id === this.id && !this.#isSending && !this.#record?.verdict && record.state !== this.#record?.state) this.#show(record);
    } catch (error) {
      if (error.status !== 404) throw error;
      if (id === this.id) this.node.replaceChildren(html("p", { class: "quiet" }, "No decision has this id."));
    }
  }

  #show(record) {
    if (!this.#record) this.#shownAt = performance.now();
    this.#record = record;
    this.#draw();
  }

  async #resolve(verdict) {
    const { id, node } = this;
    if (this.#isSending || !may("review") || performance.now() - this.#shownAt < LEAST_LOOK_MS) return;
    const ticked = [...node.querySelectorAll("[type=checkbox]:checked")].map((box) => JSON.parse(box.value));
    const confirmed = verdict === "threat" && ticked.length ? ticked : null;
    const body = JSON.stringify({ verdict, note: node.querySelector("[name=note]").value, confirmed });
    const notice = node.querySelector(".verdict .notice");
    this.#isSending = true;
    try {
      const record = await request(`${decisionPath(id)}/verdict`, { method: "POST", body });
      if (id !== this.id) return;
      this.#show(record);
      const isPartial = record.decision === "alarm" && itemsOf(record).some((item) => item.advice);
      this.onVerdict(record, !(verdict === "false_alarm" && isPartial) && record.decision !== "clear");
    } catch (error) {
      if (error.status !== 409) notice.textContent = `The verdict may not have been recorded. ${error.message}`;
    } finally {
      this.#isSending = false;
    }
  }

  #draw() {
    const record = this.#record;
    for (const url of this.#pictures.splice(0)) URL.revokeObjectURL(url);
    if (!record) return this.node.replaceChildren(html("p", { class: "quiet" }, this.id ? "" : this.emptyText));
    const items = itemsOf(record);
    const facts = [record.reference, record.source, record.time && timeText(record.time)].filter(Boolean).join(" · ");
    const steps = items.flatMap(({ name, lane, decision, advice }) => [
      decision === "alarm" && html("li", { class: "alarm" }, html("b", {}, `▲ ${name}: alarm. `), SEARCHES[lane] ?? "Search it."),
      advice && html("li", { class: "inconclusive" }, html("b", {}, `◆ ${name}: not${decision === "alarm" ? " fully" : ""} screened. `), advice),
    ]);
    if (record.decision === "clear") steps.push(html("li", { class: "clear" }, "Nothing was found in these items."));
    this.node.replaceChildren(
      html("header", {}, html("h2", { class: record.decision }, DECISIONS[record.decision]), html("p", {}, facts)),
      html("ul", { class: "steps", role: "status" }, steps),
      this.#verdictBar(record, items),
      html("div", { class: "items" }, items.map((item) => this.#item(item, record))),
    );
  }

  #verdictBar(record, items) {
    const bar = (...children) => html("div", { class: "verdict" }, children.flat(), html("p", { class: "notice", role: "alert" }));
    if (record.verdict) {
      const isMiss = record.decision === "clear";
      const by = `${record.reviewed_by ? ` by ${record.reviewed_by}` : ""} at ${timeText(record.reviewed_at)}`;
      const unscreened = items.filter((item) => item.advice).map((item) => item.name).join(", ");
      const isPartial = record.verdict === "false_alarm" && record.decision === "alarm" && unscreened;
      return bar(
        html("p", {}, html("b", {}, isMiss ? "Missed threat" : VERDICTS[record.verdict]), `. ${isMiss ? "Reported" : "Resolved"}${by}. `, record.note),
        isPartial && html("p", { class: "notice" }, `Do not release the passenger until this is screened or searched: ${unscreened}.`),
      );
    }
    const onkeydown = ({ key, target }) => ["Enter", "Escape"].includes(key) && target.blur();
    const note = html("label", {}, "Note ", html("input", { name: "note", maxlength: 2000, autocomplete: "off", onkeydown }));
    const button = (verdict, ...text) => html("button", { type: "button", onclick: () => this.#resolve(verdict) }, text);
    if (record.state === "open") {
      return bar(Object.entries(KEYS).map(([key, verdict]) => button(verdict, html("kbd", {}, key.toUpperCase()), VERDICTS[verdict])), note);
    }
    if (record.decision === "clear") return bar(may("supervise") && [button("threat", "Report a missed threat"), note]);
    return bar(html("p", {}, record.state ? "This is from an earlier log, and needs no verdict." : "An operator will review this."));
  }

  #item(item, record) {
    const { index, findings, model, reason } = item;
    const canTick = record.state === "open" && item.image && record.results.flatMap((result) => result.findings).length > 1;
    const lines = findings.map((finding, at) => {
      const tick = canTick && html("input", { type: "checkbox", value: JSON.stringify([index, at]) });
      return html("li", finding.zone ? { value: finding.zone } : {}, html("label", {}, tick, findingText(finding)));
    });
    const made = model && `Model ${model.id}${model.simulated ? ", trained on simulations" : ""}. `;
    return html(
      "section",
      { "data-lane": item.lane },
      html("h3", {}, item.name, " ", badge(item.decision)),
      item.zones || findings.some(({ zone }) => zone) ? figures(session.layout, findings) : item.image ? this.#picture(item) : this.#noPicture(item, record),
      html("ol", {}, lines),
      canTick && lines.length > 0 && html("p", { class: "quiet" }, "If you find a threat, tick the marks that were right."),
      (made || reason) && html("details", {}, html("summary", {}, "For a technician"), made, reason),
    );
  }

  #noPicture({ lane, rejected, index, bytes }, { state }) {
    if (lane === "body" || rejected || index === undefined || bytes === 0) return null;
    const why = state === "open" ? "It is not shown, as it could not be told from a body scan or could not be kept." : "Its image is not kept.";
    return html("p", { class: "quiet" }, why);
  }

  #picture({ index, findings }) {
    const holder = html("div", { class: "viewer" });
    const load = async () => {
      const blob = await request(`${decisionPath(this.id)}/images/${index}`, { read: "blob", seconds: 30 });
      const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
      this.#pictures.push(image.src);
      await image.decode();
      holder.replaceChildren(...picture(image, findings));
    };
    const attempt = () =>
      load().catch(() => holder.replaceChildren(html("button", { type: "button", onclick: attempt }, "The image did not arrive. Try again")));
    attempt();
    return holder;
  }
}
