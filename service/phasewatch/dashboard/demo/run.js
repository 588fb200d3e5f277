/** Streams the demo's plant to new sessions, through the socket that any producer uses. */

import { overviewAddress, sessionAddress } from "../addresses.js";
import { sentence } from "../format.js";
import { askToDelete } from "../panels/dialogs.js";
import { client, pause, server } from "../server.js";
import { append, write } from "../template.js";
import { LENGTH, PAST, RATE, UNITS } from "./plant.js";

const KEY = "phasewatch-demo";
const WINDOW = 300; // samples: short, so that the change of nature is found within seconds
const FRAME_EVERY = 100; // ms
const FAULTY = UNITS.filter((unit) => unit.fault);

/** The tab's demo: its `name`, when it `began`, the units `alarmed`, and why it `ended`. */
let demo = JSON.parse(sessionStorage.getItem(KEY));
let starting;
let narrate = () => {};

const idOf = (unit) => `${demo.name}/${unit.name}`;

function note(changes) {
  demo = changes && { ...demo, ...changes };
  sessionStorage.setItem(KEY, JSON.stringify(demo));
  narrate();
}

/** Starts a demo unless one is running, and resolves to the label that its sessions have. */
export async function startDemo() {
  if (!demo || demo.ended) await (starting ??= begin().finally(() => (starting = undefined)));
  return `plant=${demo.name}`;
}

async function begin() {
  const name = `demo-${Math.random().toString(36).slice(2, 6)}`;
  for (const unit of UNITS)
    await client.createSession({
      id: `${name}/${unit.name}`,
      channels: Object.keys(unit.channels(PAST)),
      rate: RATE,
      labels: { plant: name, area: unit.area },
      monitor: { window: WINDOW },
      expires: "1h",
    });
  note({ name, began: Math.floor(server.now), alarmed: [], ended: "" });
  resume();
}

/** Goes on from wherever the sessions stand, so a reload only interrupts it. */
async function run() {
  const { name } = demo;
  const feeds = await Promise.all(UNITS.map(feed));
  while (demo?.name === name && !demo.ended) {
    // The clock sets the pace, because a hidden tab's timers fire late.
    const due = Math.min(LENGTH, PAST + Math.round((server.now - demo.began) * RATE));
    for (const { sendUpTo } of feeds) sendUpTo(due);
    if (due === LENGTH) stop("The demo has ended.");
    await pause(FRAME_EVERY);
  }
  await Promise.allSettled(feeds.map(({ stream }) => stream.close()));
}

const stop = (ended) => demo && !demo.ended && note({ ended });

const resume = () => run().catch((error) => stop(stoppedBy(error)));

const stoppedBy = (error) => sentence(`the demo has stopped: ${error.message}`);

async function feed(unit) {
  const onset = PAST + RATE * (unit.after ?? LENGTH);
  const columns = Object.values(unit.channels(onset));
  const onAlarm = ({ index }) =>
    index > onset && demo && note({ alarmed: [...demo.alarmed, unit.name] });
  await client.session(idOf(unit)); // a stream would create one that has been deleted
  const stream = client.stream(idOf(unit), {
    onAlarm,
    onState: (state, error) => state === "failed" && stop(stoppedBy(error)),
  });
  await stream.ready();
  (await client.alarms({ session: idOf(unit) })).alarms.forEach(onAlarm);
  function sendUpTo(due) {
    const sent = stream.index;
    const rows = Array.from({ length: due - sent }, (_, i) => sent + i);
    const times = rows.map((row) => demo.began + (row - PAST) / RATE);
    const values = rows.map((row) => columns.map((column) => column[row]));
    stream.send(values, { times });
  }
  return { stream, sendUpTo };
}

/** Keeps the strip above every view true to the demo, and resumes one that a reload cut short. */
export function narrateDemo(page) {
  const steps = FAULTY.map(() => append(page.steps, "demo-step"));
  narrate = () => {
    page.demo.hidden = !demo;
    if (!demo) return;
    FAULTY.forEach((unit, place) => {
      const { row, link, fault } = steps[place];
      Object.assign(link, { textContent: unit.name, href: sessionAddress(idOf(unit)) });
      const alarmed = demo.alarmed.includes(unit.name);
      write(fault, `${unit.fault}${alarmed ? ": alarm" : ""}`);
      row.dataset.tone = alarmed ? "alarm" : "";
    });
    page.plant.href = overviewAddress({ label: `plant=${demo.name}` });
    write(page.told, demo.ended || "Four of its six units go wrong, one by one.");
    write(page.stop, demo.ended ? "Remove" : "Stop");
  };
  page.stop.onclick = () => {
    if (!demo.ended) return stop("The demo was stopped.");
    askToDelete("the demo's sessions", async () => {
      await client.deleteSessions({ labels: { plant: demo.name } });
      note(null);
    });
  };
  narrate();
  if (demo && !demo.ended) resume();
}
