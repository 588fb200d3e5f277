/** One session, live: its alarms, its channels, their nature and how well they are predicted. */

import { go, overviewAddress, sessionAddress } from "../addresses.js";
import { lastTime } from "../clocks.js";
import { ago, count, fixed, joined, pairs, plural, reasonIn, words } from "../format.js";
import { alarmList, clockOf, isOpen } from "../panels/alarm-list.js";
import { askToDelete } from "../panels/dialogs.js";
import { GainPanel } from "../panels/gain.js";
import { askToMute } from "../panels/mutes.js";
import { NaturePanel } from "../panels/nature.js";
import { askForSettings } from "../panels/settings.js";
import { SignalPanel } from "../panels/signal.js";
import { addTile } from "../panels/tiles.js";
import { client, impatient, keepFresh, server } from "../server.js";
import { Findings } from "../sources/findings.js";
import { SessionSource } from "../sources/session.js";
import { append, keyedList, write } from "../template.js";

const LISTED_ALARMS = 200;

/** What a view is built on. If it changes, as when the id goes to a new session, the view is stale. */
const identity = ({ created, channels, clock, model, monitor }) =>
  JSON.stringify([created, channels, clock, model, monitor]);

export async function showSession(context) {
  const { view, query, signal, entitle } = context;
  const id = query.get("id") ?? "";
  let session = await client.session(id, { signal: impatient(signal) });
  const source = await SessionSource.open(session, context, {
    onAlarm: () => refresh(),
    onState(state, error) {
      if (state === "failed" && error.code === "not_found") go();
      else if (state === "failed") context.fail(error);
      else write(parts.state, ...stateOf(state, session));
    },
  });
  entitle(id);
  const parts = append(view, "session");
  const tiles = {
    alarms: addTile(parts.tiles, "Alarms", { urgent: true }),
    nature: addTile(parts.tiles, "Nature", { wide: true }),
    gain: addTile(parts.tiles, "Prediction gain"),
    rows: addTile(parts.tiles, "Rows"),
  };
  const trace = new SignalPanel(parts.signal, source, signal);
  const gains = new GainPanel(parts, signal);
  const findings = new Findings(session);
  let reason = {};
  const nature = new NaturePanel(parts.nature, source, {
    signal,
    first: session.nature?.channel,
    homeLabel: "Follow latest",
    home: () => findings.readings(nature.channel).at(-1),
    onchannel: () => refresh(),
    onevent(event) {
      trace.reveal(event);
      trace.focus();
    },
    onverdict(window, { summary }) {
      if (window === findings.readings(nature.channel).at(-1))
        reason = { window, summary: reasonIn(summary) };
      showNature();
    },
  });
  const showAlarms = alarmList(parts.alarms, { clock: source.clock, changed: () => refresh() });
  const showLabels = keyedList(parts.labels, "label-link", String, ({ link }, label) => {
    Object.assign(link, { textContent: label, href: overviewAddress({ label }) });
  });

  function showNature() {
    const reading = findings.readings(nature.channel).at(-1);
    const channel = source.channels.length > 1 && nature.channel;
    if (!session.monitor) return tiles.nature("–", "Not monitored");
    if (!reading) return tiles.nature("–", "Judged once the first window is full");
    // The reason follows a new window by a moment, and until then the last one holds its place.
    const told = reason.window?.verdict === reading.verdict ? reason.summary : "";
    tiles.nature(joined(words(reading.verdict), channel), told, reading.verdict);
  }

  function describe() {
    parts.name.textContent = id;
    write(parts.setup, setupOf(session));
    showLabels(pairs(session.labels));
    write(parts.state, ...stateOf(source.watch.state, session));
    const age = `Last row ${ago(server.now - lastTime(session))}`;
    tiles.rows(count(session.index), session.index ? age : "None has arrived");
    const baseline = `Repeating the last value: ${decibels(session.baseline_gain)}`;
    tiles.gain(decibels(session.gain), baseline);
    gains.show(session);
  }

  async function load(signal) {
    const latest = await client.session(id, { signal });
    if (identity(latest) !== identity(session)) return go();
    session = latest;
    describe();
    const [{ alarms: listed, total }] = await Promise.all([
      client.alarms({ session: id, limit: LISTED_ALARMS, signal }),
      findings.update(nature.channel, signal),
      source.findFirst(signal),
    ]);
    const alarms = listed.map((alarm) => findings.traced(alarm));
    const marked = alarms.filter(({ submitted }) => !submitted);
    trace.mark(await Promise.all(marked.map((alarm) => source.placed(alarm, signal))));
    showAlarms([...alarms.filter(isOpen), ...alarms.filter((alarm) => !isOpen(alarm))]);
    parts.alarmCard.hidden = !total;
    write(
      parts.alarmCount,
      total > alarms.length ? `latest ${alarms.length} of ${count(total)}` : count(total),
    );
    tiles.alarms(...alarmFigures(alarms, session, source.clock));
    const readings = findings.readings(nature.channel);
    parts.nature.hidden = !session.monitor && !findings.events.length;
    nature.show(readings, findings.events, calmOf(readings));
    showNature();
  }

  parts.unmonitored.hidden = Boolean(session.monitor);
  parts.settings.onclick = () => askForSettings(session, () => refresh());
  parts.mute.onclick = () => askToMute(id, session.labels, () => refresh());
  parts.remove.onclick = () => askToDelete(id);
  describe();
  const refresh = keepFresh(context, load);
  const [next] = (await client.sessions({ after: id, limit: 1, signal })).sessions;
  if (next) Object.assign(parts.next, { hidden: false, href: sessionAddress(next.id) });
}

const decibels = (gain) => (gain === null ? "–" : `${fixed(gain, 1)} dB`);

function stateOf(link, { state }) {
  if (link === "connecting") return ["Connecting", "busy"];
  if (link !== "open") return ["Reconnecting", "error"];
  return { active: ["Live", "good"], silent: ["Silent", "alarm"] }[state] ?? ["Idle"];
}

function alarmFigures(alarms, { monitor }, clock) {
  const open = alarms.filter(isOpen);
  function onsetOf(alarm) {
    const { place, at } = clockOf(alarm, clock);
    return `${words(alarm.kind)} from ${place(at(alarm, "onset"))}`;
  }
  if (open.length) return [`${count(open.length)} open`, onsetOf(open[0]), "alarm"];
  if (alarms.length) return ["None open", `The last: ${onsetOf(alarms[0])}`];
  return monitor ? ["None", "Nothing has been raised"] : ["–", "Not monitored"];
}

function calmOf(readings) {
  const judged = readings.filter(({ verdict }) => verdict !== "inconclusive").length;
  if (judged < 2) return "No windows have been compared yet.";
  return `No change of nature in ${plural(judged, "judged window")}.`;
}

function setupOf({ channels, rate, model, monitor }) {
  const length = (given) => (typeof given === "number" ? plural(given, "sample") : given);
  return joined(
    channels && plural(channels.length, "channel"),
    rate && `${rate.toLocaleString("en", { maximumSignificantDigits: 6 })} rows a second`,
    `model ${model.kind}`,
    `${Number((100 * model.coverage).toFixed(1))}% intervals`,
    monitor && `${monitor.sensitivity} sensitivity`,
    monitor?.window && `windows of ${length(monitor.window)}`,
  );
}
