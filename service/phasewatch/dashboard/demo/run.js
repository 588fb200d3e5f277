/** Streams the demo's plant to new sessions, through the socket that any producer uses. */

import { overviewAddress, sessionAddress } from "../addresses.js";
import { sentence } from "../format.js";
import { askToDelete } from "../panels/dialogs.js";
import { client, pause, server } from "../server.js";
import { append, write } from "../template.js";
import { LENGTH, PAST, RATE, rowAt, UNITS } from "./plant.js";

const KEY = "phasewatch-demo";
const WINDOW = 300; // samples: short, so that the change of nature is found within seconds
const FRAME_EVERY = 100; // ms
const SETTLED = 5; // seconds after a harmless event, by which an alarm would have come
const EVENTS = UNITS.flatMap((unit) => unit.events.map((event) => ({ ...event, unit })));
EVENTS.sort((one, other) => one.after - other.after);

/** The tab's demo: its `name`, when it `began`, the events `alarmed` and `passed`, and why it `ended`. */
let demo = JSON.parse(sessionStorage.getItem(KEY));
let starting;
let narrate = () => {};

const idOf = (unit) => `${demo.name}/${unit.name}`;

const channelsOf = (unit) => unit.channels(...unit.events.map(({ after }) => rowAt(after)));

const removeDemo = () => client.deleteSessions({ labels: { plant: demo.name } });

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

/** A new run takes the place of the last. */
async function begin() {
  if (demo) await removeDemo();
  const name = `demo-${Math.random().toString(36).slice(2, 6)}`;
  for (const unit of UNITS) {
    const { area, inputs = [], limits } = unit;
    await client.createSession({
      id: `${name}/${unit.name}`,
      channels: Object.keys(channelsOf(unit)).filter((column) => !inputs.includes(column)),
      inputs,
      rate: RATE,
      labels: { plant: name, area },
      monitor: { window: WINDOW, reference: PAST, limits },
      expires: "1h",
    });
  }
  note({ name, began: Math.floor(server.now), alarmed: [], passed: 0, ended: "" });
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
    const passed = EVENTS.filter(({ after }) => rowAt(after + SETTLED) <= due).length;
    if (passed > demo.passed) note({ passed });
    if (due === LENGTH) stop("The demo has ended.");
    await pause(FRAME_EVERY);
  }
  await Promise.allSettled(feeds.map(({ stream }) => stream.close()));
}

const stop = (ended) => demo && !demo.ended && note({ ended });

const resume = () => run().catch((error) => stop(stoppedBy(error)));

const stoppedBy = (error) => sentence(`the demo has stopped: ${error.message}`);

async function feed(unit) {
  const columns = Object.values(channelsOf(unit));
  function onAlarm({ index }) {
    const cause = EVENTS.findLast((event) => event.unit === unit && rowAt(event.after) < index);
    if (cause && demo) note({ alarmed: [...new Set(demo.alarmed).add(cause.text)] });
  }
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
  const steps = EVENTS.map(() => append(page.steps, "demo-step"));
  narrate = () => {
    page.demo.hidden = !demo;
    if (!demo) return;
    EVENTS.forEach(({ unit, text, harmless }, place) => {
      const { row, link, fault } = steps[place];
      Object.assign(link, { textContent: unit.name, href: sessionAddress(idOf(unit)) });
      const [alarmed, calm] = [demo.alarmed.includes(text), harmless && place < demo.passed];
      write(fault, text + (alarmed ? ": alarm" : calm ? ": no alarm" : ""));
      row.dataset.tone = alarmed ? "alarm" : calm ? "good" : "";
    });
    page.plant.href = overviewAddress({ label: `plant=${demo.name}` });
    write(page.told, demo.ended || "Five of its six units go wrong, one by one.");
    write(page.stop, demo.ended ? "Remove" : "Stop");
  };
  page.stop.onclick = () => {
    if (!demo.ended) return stop("The demo was stopped.");
    askToDelete("the demo's sessions", async () => {
      await removeDemo();
      note(null);
    });
  };
  narrate();
  if (demo && !demo.ended) resume();
}
