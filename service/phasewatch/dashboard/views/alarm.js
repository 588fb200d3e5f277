/** One alarm, what can be done about it, and why it was raised. */

import { go, historyAddress, sessionAddress } from "../addresses.js";
import { wallClock } from "../clocks.js";
import { ago, count, fixed, joined, pairs, plural, significant, some, words } from "../format.js";
import {
  alarmList,
  clockOf,
  isDrift,
  isOpen,
  KINDS,
  named,
  stateOf,
} from "../panels/alarm-list.js";
import { contributionTable, showDrift, showPrecedent } from "../panels/evidence.js";
import { handlingOf, offerActions, offerFeedback } from "../panels/handling.js";
import { muteList, mutesOf } from "../panels/mutes.js";
import { SignalPanel } from "../panels/signal.js";
import { addTile } from "../panels/tiles.js";
import { client, impatient, keepFresh, server } from "../server.js";
import { Findings } from "../sources/findings.js";
import { SessionSource } from "../sources/session.js";
import { announce, append, write } from "../template.js";

const EARLIER = 5; // alarms like it that are listed
const FEW_INPUTS = 3; // which are shown too, since they may explain it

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
  let placed = await source.placed(alarm);
  const parts = append(view, "alarm");
  const changed = () => refresh();
  const trace = new SignalPanel(parts.signal, source, signal);
  const showTiles = alarmTiles(parts.tiles, source);
  const showContributions = contributionTable(parts.contributions, source);
  const showMutes = muteList(parts.mutes, changed);
  const showEarlier = alarmList(parts.earlier, { clock: source.clock, changed });

  function describe() {
    const title = joined(words(alarm.kind), some(named(alarm)));
    entitle(joined(title, alarm.session));
    write(parts.name, title);
    write(parts.state, stateOf(alarm), isOpen(alarm) ? "alarm" : "");
    write(parts.summary, alarm.summary, isOpen(alarm) ? "alarm" : "");
    write(parts.meaning, joined(KINDS[alarm.kind], ...pairs(alarm.labels)));
    showTiles({ ...alarm, submitted });
    showContributions(alarm);

    offerActions(parts, alarm, changed);
    offerFeedback(parts, alarm, changed);
    parts.acknowledge.classList.toggle("primary", !alarm.acknowledged);
    parts.normal.hidden = parts.fault.hidden = submitted;
    for (const [part, text] of Object.entries(handlingOf(alarm))) announce(parts[part], text);

    const inputs = session.inputs.length <= FEW_INPUTS ? session.inputs : [];
    const involved = (name) =>
      !alarm.channels.length || [...alarm.channels, ...inputs].includes(name);
    parts.others.hidden = submitted || source.names.every(involved);
    if (chosen !== (chosen = `${parts.all.checked} ${alarm.channels}`)) {
      trace.choose((name) => parts.all.checked || involved(name));
      trace.lead(alarm.channels);
    }
    parts.gone.hidden = submitted || alarm.onset >= source.oldest;
    trace.mark([placed]);
  }

  async function listEarlier(signal) {
    const like = { session: alarm.session, kind: alarm.kind, channel };
    // Rows that are dated by their arrival can raise several alarms at one time.
    const query = {
      ...like,
      until: wallClock.at(alarm, "index") + 0.001,
      limit: 10 * EARLIER,
      signal,
    };
    const earlier = (await client.alarms(query)).alarms.filter(({ index }) => index < alarm.index);
    showEarlier(earlier.slice(0, EARLIER));
    parts.earlierCard.hidden = !earlier.length && !alarm.repeats;
    const repeats = alarm.repeats && `${count(alarm.repeats)} like it came before`;
    write(parts.repeats, repeats || "Earlier alarms of this kind here");
    parts.history.href = historyAddress(like);
  }

  let chosen;
  parts.submitted.hidden = !submitted;
  parts.signal.hidden = submitted;
  Object.assign(parts.session, { textContent: alarm.session, href: sessionAddress(alarm.session) });
  parts.all.onchange = describe;
  parts.address.value = location.href.replace(/(#.*)\?.*/, "$1");
  parts.address.onfocus = () => parts.address.select();
  describe();
  if (!trace.resume()) trace.reveal(placed);
  trace.normal.show(session.monitor);
  const refresh = keepFresh(context, async (signal) => {
    alarm = await client.alarm(id, { signal });
    placed = await source.placed(alarm);
    describe();
    showMutes(alarm.muted ? await mutesOf(alarm.session, alarm.labels, signal) : []);
    await listEarlier(signal);
  });
  await showPrecedent(parts.precedent, alarm, source, signal);
  if (isDrift(alarm) && !submitted)
    await showDrift(parts.drift, alarm, findings.readings(channel), source, signal);
}

/** Returns the function that shows when an alarm began and ended, how grave it is, and what is left. */
function alarmTiles(parent, source) {
  const left = addTile(parent, "Time to the limit", { wide: true });
  const titles = ["Began", "Raised", "Ended", "Severity"];
  const [began, raised, ended, severity] = titles.map((title) => addTile(parent, title));
  return (alarm) => {
    const clock = clockOf(alarm, source.clock);
    const place = (field) => words(clock.place(clock.at(alarm, field)));
    const since = (field) => clock.length(clock.at(alarm, field) - clock.at(alarm, "onset"));
    const onset = wallClock.at(alarm, "onset");
    began(place("onset"), joined(!clock.dated && wallClock.place(onset), ago(server.now - onset)));
    const late = clock.at(alarm, "index") > clock.at(alarm, "onset");
    raised(place("index"), late ? `${since("index")} after it began` : "At once");
    const outcome = alarm.outcome === "accepted" ? "Accepted as normal after" : "It lasted";
    if (isOpen(alarm)) ended("Not yet", "It is still open");
    else ended(place("end"), `${outcome} ${since("end")}`);
    const escalated = alarm.escalations && `escalated ${plural(alarm.escalations, "time")}`;
    severity(fixed(alarm.severity, 2), joined("From 0 to 1", escalated));
    left(...(isOpen(alarm) && alarm.eta ? timeLeft(alarm, source) : []));
  };
}

function timeLeft({ eta, eta_time: date, eta_range: range, limit, step, seen }, { clock }) {
  const pace = clock.dated ? step : 1;
  const until = (row) => clock.length(Math.max(0, row - seen) * pace);
  const when = clock.dated ? date && wallClock.place(Date.parse(date) / 1000) : clock.place(eta);
  const likely = range && `Likely in ${range.map(until).join(" to ")}`.replaceAll(" ", "\u00a0");
  const detail = joined(
    `At this pace it reaches ${significant(limit)}${when ? ` at ${when}` : ""}`,
    likely,
  );
  return [eta > seen ? `About ${until(eta)}` : "Due now", detail, "alarm"];
}
