// The operator console: who is signed in, which page shows, and whether the service can be heard.

import { may, repeat, request, session } from "./api.js";
import { drift } from "./drift.js";
import { history } from "./history.js";
import { manual } from "./manual.js";
import { queue } from "./queue.js";

const PAGES = { queue, history, screen: manual, drift };
const byId = (id) => document.getElementById(id);
const signIn = byId("sign-in");

function setToken(token, notice = "") {
  sessionStorage.setItem("token", (session.token = token));
  session.me = null;
  signIn.querySelector(".notice").textContent = notice;
  byId("connection").textContent = "";
  for (const page of Object.values(PAGES)) page.reset();
  show();
}

function useToken(token) {
  if (/^[ -~]+$/.test(token)) setToken(token);
  else setToken("", "The token is wrong: it has characters that no token has.");
}

// An address such as #queue/ID names a page, and what is open on it.
function show() {
  const [asked, argument] = location.hash.slice(1).split("/");
  const name = !may("review") ? "screen" : Object.hasOwn(PAGES, asked) ? asked : "queue";
  const { me } = session;
  signIn.hidden = Boolean(session.token);
  document.querySelector("nav").hidden = byId("sign-out").hidden = !me;
  byId("who").textContent = !me ? "" : me.name ? `${me.name}, ${me.role}` : "The service's own token";
  for (const node of document.querySelectorAll("[data-needs]")) node.hidden = !may(node.dataset.needs);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const id of Object.keys(PAGES)) byId(id).hidden = !me || id !== name;
  if (me) PAGES[name].open(argument);
}

function follow() {
  if (!location.hash.startsWith("#token=")) return show();
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  window.history.replaceState(null, "", location.pathname);
  useToken(token);
}

async function listen() {
  if (!session.token) return;
  try {
    if (!session.me || byId("connection").textContent) {
      const { token } = session;
      const [me, layout] = await Promise.all(["v1/me", "layout.json"].map((path) => request(path, { seconds: 4 })));
      if (token !== session.token) return;
      Object.assign(session, { me, layout });
      show();
    }
    await (may("review") ? queue.refresh() : request("v1/me", { seconds: 4 }));
    if (!byId("screen").hidden) await manual.refresh();
    byId("connection").textContent = "";
  } catch (error) {
    const stale = error.status === 401 ? "" : `${error.message} What is shown here may be out of date.`;
    if (byId("connection").textContent !== stale) byId("connection").textContent = stale;
  }
}

// Names each camera that is not being screened in full, for as long as that lasts.
async function showCameras() {
  const answer = session.me && (await request("v1/cameras", { seconds: 4 }).catch(() => null));
  const lines = (answer?.cameras ?? []).map(({ name, reason, slowed, frames_per_s: rate }) =>
    reason ? `The camera ${name} is not being screened: it ${reason}${reason.endsWith("?") ? "" : "."}` : slowed && `The camera ${name} is screened only ${rate} times a second.`,
  );
  const text = lines.filter(Boolean).join(" ");
  if (byId("cameras").textContent !== text) byId("cameras").textContent = text;
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(signIn.token.value.trim());
  signIn.reset();
});
byId("sign-out").addEventListener("click", () => setToken(""));
window.addEventListener("refused", ({ detail }) => setToken("", detail));
window.addEventListener("hashchange", follow);
// Or the browser would open a file that misses its panel, and show it.
for (const kind of ["dragover", "drop"]) window.addEventListener(kind, (event) => event.preventDefault());
follow();
repeat(listen, 300);
repeat(() => may("review") && drift.refresh(), 5000);
repeat(showCameras, 2000);
