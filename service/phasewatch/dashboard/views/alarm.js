/** One alarm and its evidence: the signal around its onset, and what was predicted. */

import { go, sessionAddress } from "../addresses.js";
import { wallClock } from "../clocks.js";
import { ago, fixed, joined, pairs, some, words } from "../format.js";
import { clockOf, isDrift, isOpen, named, offerActions, stateOf } from "../panels/alarm-list.js";
import { showDrift } from "../panels/drift.js";
import { SignalPanel } from "../panels/signal.js";
import { addTile } from "../panels/tiles.js";
import { client, impatient, keepFresh, server } from "../server.js";
import { Findings } from "../sources/findings.js";
import { SessionSource } from "../sources/session.js";
import { append, write } from "../template.js";

const MEANINGS = {
  anomaly: "A short stretch is unlike the signal's past",
  shift: "The signal's level or behaviour has changed, and has stayed so",
  stuck: "The value has not moved for longer than is usual for it",
  missing: "Values have been missing for longer than is usual",
  silent: "Rows stopped arriving",
};
const DRIFT = "The way in which the signal's past shapes its future has changed";

export async function showAlarm(context) {
  const { view, item, signal, entitle } = context;
  const id = decodeURIComponent(item);
  let alarm = await client.alarm(id, { signal: impatient(signal) });
  const session = await client.session(alarm.session, { signal: impatient(signal) });
  const [findings, [channel]] = [new Findings(session), alarm.channels];
  if (isDrift(alarm)) await findings.update(channel, impatient(signal));
  const { submitted } = findings.traced(alarm);
  const onState = (state, error) =>
    state === "failed" && (error.code === "not_found" ? go() : context.fail(error));
  const source = await SessionSource.open(session, context, { onState });
  let placed = await source.placed(alarm, impatient(signal));
  const parts = append(view, "alarm");
  parts.submitted.hidden = !submitted;
  parts.signal.hidden = submitted;
  const [began, raised, ended, severity] = ["Began", "Raised", "Ended", "Severity"].map((title) =>
    addTile(parts.tiles, title),
  );
  const trace = new SignalPanel(parts.signal, source, signal);
  const clock = clockOf({ ...alarm, submitted }, source.clock);
  const place = (field) => words(clock.place(clock.at(alarm, field)));
  const since = (field) => clock.length(clock.at(alarm, field) - clock.at(alarm, "onset"));

  function describe() {
    const title = joined(words(alarm.kind), some(named(alarm)));
    entitle(joined(title, alarm.session));
    write(parts.name, title);
    write(parts.state, stateOf(alarm), isOpen(alarm) ? "alarm" : "");
    write(parts.summary, alarm.summary, isOpen(alarm) ? "alarm" : "");
    write(parts.meaning, joined(MEANINGS[alarm.kind] ?? DRIFT, ...pairs(alarm.labels)));
    const onset = wallClock.at(alarm, "onset");
    began(place("onset"), joined(!clock.dated && wallClock.place(onset), ago(server.now - onset)));
    raised(place("index"), `${since("index")} after it began`);
    if (isOpen(alarm)) ended("Not yet", "It is still open");
    else ended(place("end"), `It lasted ${since("end")}`);
    severity(fixed(alarm.severity, 2), "From 0 to 1");
    offerActions(parts, alarm, () => refresh());
    const involved = (name) => !alarm.channels.length || alarm.channels.includes(name);
    parts.others.hidden = submitted || source.names.every(involved);
    if (chosen !== (chosen = `${parts.all.checked} ${alarm.channels}`))
      trace.choose((name) => parts.all.checked || involved(name));
    parts.gone.hidden = submitted || alarm.onset >= source.oldest;
    trace.mark([placed]);
  }

  let chosen;
  Object.assign(parts.session, { textContent: alarm.session, href: sessionAddress(alarm.session) });
  parts.all.onchange = describe;
  parts.address.value = location.href;
  parts.address.onfocus = () => parts.address.select();
  describe();
  trace.reveal(placed);
  const refresh = keepFresh(context, async (signal) => {
    alarm = await client.alarm(id, { signal });
    placed = await source.placed(alarm, signal);
    describe();
  });
  if (!isDrift(alarm) || submitted) return;
  await showDrift(parts.drift, alarm, findings.readings(channel), source, signal);
}
