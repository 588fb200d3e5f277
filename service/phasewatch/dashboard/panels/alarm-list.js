/** Alarms, each with its onset, its sentence and what can be done about it. */

import { alarmAddress, historyAddress } from "../addresses.js";
import { onServerClock, wallClock } from "../clocks.js";
import { ago, joined, plural, some, words } from "../format.js";
import { server } from "../server.js";
import { announce, keyedList, write } from "../template.js";
import { handlingOf, offerActions } from "./handling.js";

const DRIFT = "The way in which the signal's past shapes its future has changed";

/** Each kind of alarm, and what it means. */
export const KINDS = {
  anomaly: "A short stretch is unlike the signal's normal past",
  shift: "The signal's level or behaviour has changed, and has stayed so",
  trend: "The signal is moving slowly and steadily away from where it was",
  limit: "The signal has passed a limit that was set for it",
  stuck: "The value has not moved for longer than is usual for it",
  missing: "Values have been missing for longer than is usual",
  silent: "Rows stopped arriving",
  clock: "The sender's times went wrong",
  became_nonlinear: DRIFT,
  became_linear: DRIFT,
  more_nonlinear: DRIFT,
  less_nonlinear: DRIFT,
};

export const isDrift = ({ kind }) => kind.endsWith("linear");

export const isOpen = ({ end }) => end === null;

/** The clock that tells when an alarm began: the signal's, unless none of its rows raised it. */
export const clockOf = (alarm, clock) =>
  onServerClock(alarm) || alarm.submitted ? wallClock : clock;

/** The channels that took part. A signal's only channel, if it has no name, is not worth naming. */
export const named = ({ channels }) => (String(channels) === "value" ? [] : channels);

export const stateOf = (alarm) =>
  joined(
    isOpen(alarm) ? "Open" : alarm.outcome === "accepted" ? "Accepted" : "Ended",
    alarm.escalations && "escalated",
    alarm.acknowledged && "acknowledged",
    alarm.muted && "muted",
  );

/** What an alarm is of, and its kind. In a list by attention, one stands for all of an outage. */
export const titleOf = ({ sessions, session, kind }) =>
  joined(sessions > 1 ? plural(sessions, "session") : session, words(kind));

export const addressOf = ({ sessions, outage, id }) =>
  sessions > 1 ? historyAddress({ outage }) : alarmAddress(id);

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
    const together = alarm.sessions > 1;
    write(title, clock ? words(alarm.kind) : titleOf(alarm));
    write(parts.channels, together ? `${alarm.session} and others` : some(named(alarm)));
    write(
      parts.summary,
      together ? "They fell silent together, so look for a common cause." : alarm.summary,
    );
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
    announce(parts.handled, joined(...Object.values(handlingOf(alarm))));
    parts.link.href = addressOf(alarm);
    parts.actions.hidden = false;
    offerActions(parts, alarm, changed);
  });
}
