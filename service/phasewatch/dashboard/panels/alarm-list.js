/** Alarms, each with its onset, its sentence and what can be done about it. */

import { alarmAddress } from "../addresses.js";
import { wallClock } from "../clocks.js";
import { ago, joined, sentence, some, words } from "../format.js";
import { client, server } from "../server.js";
import { announce, keyedList, write } from "../template.js";
import { askToMute } from "./mutes.js";

export const isDrift = ({ kind }) => kind.endsWith("linear");

export const isOpen = ({ end }) => end === null;

/** The clock that tells when an alarm began: the signal's, unless none of its rows raised it. */
export const clockOf = ({ kind, submitted }, clock) =>
  kind === "silent" || submitted ? wallClock : clock;

/** The channels that took part. A signal's only channel, if it has no name, is not worth naming. */
export const named = ({ channels }) => (String(channels) === "value" ? [] : channels);

export const stateOf = (alarm) =>
  joined(
    isOpen(alarm) ? "Open" : "Ended",
    alarm.acknowledged && "acknowledged",
    alarm.muted && "muted",
  );

/** Wires the buttons `acknowledge` and `mute`, and the notice `problem`, to a session's alarm. */
export function offerActions(parts, alarm, changed) {
  parts.actions.hidden = false;
  parts.acknowledge.hidden = Boolean(alarm.acknowledged);
  parts.mute.onclick = () => askToMute(alarm.session, alarm.labels, changed);
  parts.acknowledge.onclick = async () => {
    try {
      await client.acknowledge(alarm.id);
      announce(parts.problem, "");
      parts.mute.focus();
      changed();
      server.check();
    } catch (error) {
      announce(parts.problem, sentence(`not acknowledged: ${error.message}`), "error");
    }
  };
}

/**
 * Returns the function that shows alarms. Those of sessions link to their evidence, and `changed` is
 * called after an action. For those of a file, `pick(alarm)` is. Onsets are given on `clock`, and a
 * list with none is of many sessions.
 */
export function alarmList(parent, { clock, changed, pick }) {
  const keyOf = (alarm) => alarm.id ?? alarm.position;
  return keyedList(parent, "alarm-row", keyOf, (parts, alarm) => {
    const shown = clockOf(alarm, clock ?? wallClock);
    const title = pick ? parts.pick : parts.link;
    title.hidden = false;
    write(title, joined(!clock && alarm.session, words(alarm.kind)));
    write(parts.channels, some(named(alarm)));
    write(parts.summary, alarm.summary);
    write(parts.onset, words(shown.place(shown.at(alarm, "onset"))));
    parts.row.dataset.tone = pick || (isOpen(alarm) && !alarm.acknowledged) ? "alarm" : "";
    if (pick) {
      const length = !isOpen(alarm) && shown.at(alarm, "end") - shown.at(alarm, "onset");
      write(
        parts.detail,
        isOpen(alarm) ? "To the end" : length ? `For ${shown.length(length)}` : "",
      );
      parts.pick.onclick = () => pick(alarm);
      return;
    }
    write(parts.detail, joined(ago(server.now - wallClock.at(alarm, "onset")), stateOf(alarm)));
    parts.link.href = alarmAddress(alarm.id);
    offerActions(parts, alarm, changed);
  });
}
