/** Shows the view that the address names, and the server's state around it. */

import { currentAddress, fileAddress, go, overviewAddress } from "./addresses.js";
import { narrateDemo, startDemo } from "./demo/run.js";
import { acceptFiles } from "./files/drop.js";
import { keep } from "./files/kept.js";
import { sentence } from "./format.js";
import { closeDialogs } from "./panels/dialogs.js";
import { offerName } from "./panels/handling.js";
import { client, passing, server } from "./server.js";
import { announce, partsOf, write } from "./template.js";
import { showAlarm } from "./views/alarm.js";
import { showFile } from "./views/file.js";
import { showHistory } from "./views/history.js";
import { showOverview } from "./views/overview.js";
import { showFailure, showTokenForm } from "./views/plain.js";
import { showSession } from "./views/session.js";

/** Each address's view, and what it shows. */
const VIEWS = new Map([
  ["", [showOverview, "overview"]],
  ["sessions", [showSession, "session"]],
  ["alarms", [showHistory, "list of alarms"]],
  ["alarms/", [showAlarm, "alarm"]],
  ["file", [showFile, "file"]],
]);
const DISCONNECTED = [
  "Disconnected",
  "error",
  "The server does not answer, so what you see may be out of date. This page keeps trying.",
];
const LOCKED = ["Token needed", "alarm", ""];
const TROUBLES = {
  starting: ["Starting", "busy", "The server is starting. This page carries on when it is ready."],
  unreachable: DISCONNECTED,
  http_error: DISCONNECTED, // a proxy's answer, with no server behind it
};

const page = partsOf(document.body);
let leaving = new AbortController();
let subject = "";
/** Whether the view is to be built anew once the server can be used. */
let waiting = true;

function entitle(text = subject) {
  subject = text;
  const alarms = server.openAlarms ? `(${server.openAlarms}) ` : "";
  document.title = `${alarms}${subject ? `${subject} · ` : ""}phasewatch`;
}

/** Empties the view, stopping its work, and returns the signal that will stop the next one. */
function clear() {
  leaving.abort();
  leaving = new AbortController();
  if (page.view.contains(document.activeElement)) page.main.focus({ preventScroll: true });
  page.view.replaceChildren();
  entitle("");
  return leaving.signal;
}

async function route() {
  const address = currentAddress();
  const focused = page.view.contains(document.activeElement) && document.activeElement.dataset.part;
  const [show, noun] = VIEWS.get(address.section + (address.item && "/")) ?? VIEWS.get("");
  const signal = clear();
  const fail = (error) => {
    if (signal.aborted) return;
    explain(error.code === "not_found" ? `No such ${noun}` : `Cannot show this ${noun}`, error);
    waiting = passing(error);
  };
  waiting = server.locked;
  if (server.locked) return showTokenForm(page.view);
  try {
    await show({ view: page.view, signal, fail, entitle, rebuild: route, ...address });
    // A view that is built anew where it stands keeps the keyboard's place.
    if (document.activeElement === page.main) partsOf(page.view)[focused]?.focus();
  } catch (error) {
    fail(error);
  }
  enableActions();
}

function explain(title, error) {
  clear();
  showFailure(page.view, title, error, currentAddress().query.get("id"));
}

function enableActions() {
  for (const button of document.querySelectorAll("[data-action]"))
    button.disabled = Boolean(server.error);
}

function showState() {
  const { error } = server;
  const trouble = error && (error.name === "TimeoutError" ? DISCONNECTED : TROUBLES[error.code]);
  const [label, tone, advice] = error
    ? ((server.locked ? LOCKED : trouble) ?? ["Unavailable", "error", sentence(error.message)])
    : ["Connected", "good", ""];
  write(page.status, label, tone);
  announce(page.banner, advice, tone);
  announce(page.open, server.openAlarms ? `${server.openAlarms} open` : "", "alarm");
  page.signOut.hidden = !client.token || server.locked;
  entitle();
  if (server.locked || (waiting && !error)) route();
  enableActions();
}

async function runDemo() {
  try {
    go(overviewAddress({ label: await startDemo() }));
  } catch (error) {
    explain("The demo could not start", error);
  }
}

// What the first click of two changed has moved, so the second would land on something else.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("[data-once]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
document.addEventListener("click", ({ target }) => {
  if (target.dataset.action === "demo") runDemo();
  if (target.dataset.action === "file") page.picker.click();
  // A link to the current address fires no "hashchange", but may have a message to clear.
  if (target.closest("a")?.href === location.href) route();
});
page.signOut.onclick = () => server.useToken("");
page.skip.onclick = () => page.main.focus();
acceptFiles(
  page,
  (recordings) => go(fileAddress(keep(recordings))),
  (error) => explain("Cannot analyse that", error),
);
addEventListener("hashchange", () => {
  closeDialogs();
  page.main.focus({ preventScroll: true });
  route();
  scrollTo(0, 0);
});
server.addEventListener("checked", showState);
server.addEventListener("checked", () => server.error && !server.locked && route(), { once: true });
offerName(page.user);
narrateDemo(page);
server.check();
