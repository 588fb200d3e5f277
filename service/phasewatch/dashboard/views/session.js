/** One session, live: its alarms, its channels, their nature and how well they are predicted. */

import { go, historyAddress, overviewAddress, sessionAddress } from "../addresses.js";
import { lastTime } from "../clocks.js";
import { ago, count, fixed, joined, pairs, plural, reasonIn, sentence, words } from "../format.js";
import { alarmList, clockOf, isOpen } from "../panels/alarm-list.js";
import { askToDelete } from "../panels/dialogs.js";
import { GainPanel } from "../panels/gain.js";
import { kindList } from "../panels/kinds.js";
import { askToMute, muteList, mutesOf } from "../panels/mutes.js";
import { NaturePanel } from "../panels/nature.js";
import { askForSettings } from "../panels/settings.js";
import { SignalPanel } from "../panels/signal.js";
import { addTile } from "../panels/tiles.js";
import { client, impatient, keepFresh, server } from "../server.js";
import { Findings } from "../sources/findings.js";
import { SessionSource } from "../sources/session.js";
import { announce, append, keyedList, write } from "../template.js";

const LISTED_ALARMS = 200;

/** What a view is built on. If it changes, as when the id goes to a new session, the view is stale. */
const identity = ({ created, channels, inputs, clock }) =>
  JSON.stringify([created, channels, inputs, clock]);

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
  let findings = new Findings(session);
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
  const showMutes = muteList(parts.mutes, () => refresh());
  const showKinds = kindList(parts.kinds, () => refresh());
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
    write(parts.setup, setupOf(session, findings.readings(nature.channel).at(-1)));
    parts.unmonitored.hidden = Boolean(session.monitor);
    announce(parts.readings, readingsOf(session), session.readings.refused ? "alarm" : "");
    source.session = session;
    trace.normal.show(session.monitor);
    showKinds(session);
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
    if (identity(latest) !== identity(session)) return context.rebuild();
    if (JSON.stringify(latest.monitor) !== JSON.stringify(session.monitor))
      findings = new Findings(latest);
    session = latest;
    describe();
    const listed = (state) => client.alarms({ session: id, state, limit: LISTED_ALARMS, signal });
    const [open, ended, mutes] = await Promise.all([
      listed("open"),
      listed("ended"),
      mutesOf(id, session.labels, signal),
      findings.update(nature.channel, signal),
      source.findFirst(signal),
      source.takeLate(session.readings.late, signal),
    ]);
    const total = open.total + ended.total;
    const byId = new Map([...open.alarms, ...ended.alarms].map((alarm) => [alarm.id, alarm]));
    const alarms = [...byId.values()].map((alarm) => findings.traced(alarm));
    const marked = alarms.filter(({ submitted }) => !submitted);
    trace.mark(await Promise.all(marked.map((alarm) => source.placed(alarm))));
    showAlarms(alarms);
    showMutes(mutes);
    parts.alarmCard.hidden = !total && !mutes.length;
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

  trace.resume();
  trace.normal.offer(async (change) => {
    const { monitor } = await client.session(id); // as it is now, whoever else has changed it
    await client.updateSession(id, { monitor: change(monitor) });
    refresh();
  });
  parts.history.href = historyAddress({ session: id });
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

function readingsOf({ readings: { late, repeated, refused, cause, text } }) {
  const counts = [
    late && `${plural(late, "reading")} came late`,
    repeated && `${plural(repeated, "reading")} came again`,
    refused && `${plural(refused, "reading")} had to be refused`,
  ].filter(Boolean);
  const told = [
    counts.join(", "),
    counts.length && cause,
    text && `${plural(text, "field")} held no number and had to be left out`,
  ];
  return told.filter(Boolean).map(sentence).join(" ");
}

/** A window that is given as a duration has the length of the `last` one, if there is one. */
function setupOf({ channels, rate, model, monitor }, last) {
  const timed = typeof monitor?.window === "string";
  const samples = timed ? last && last.index - last.start : monitor?.window;
  return joined(
    channels && plural(channels.length, "channel"),
    rate && `${rate.toLocaleString("en", { maximumSignificantDigits: 6 })} rows a second`,
    `model ${model.kind}`,
    `${Number((100 * model.coverage).toFixed(1))}% intervals`,
    monitor && `${monitor.sensitivity} sensitivity`,
    samples
      ? `windows of ${plural(samples, "sample")}`
      : timed && `${monitor.window} asked of a window`,
  );
}
