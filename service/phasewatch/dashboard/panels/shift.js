/** What happened since a chosen time: alarms that nobody saw, who handled what, and who raised most. */

import { historyAddress, remember } from "../addresses.js";
import { fromField, toField, wallClock } from "../clocks.js";
import { count, joined, plural } from "../format.js";
import { client, keepFresh, server } from "../server.js";
import { append, keyedList, write } from "../template.js";
import { addressOf, titleOf } from "./alarm-list.js";
import { LABELS } from "./handling.js";

const LISTED = 5; // of each list, whose heading leads to the rest
const HOURS = 24;
const REFRESH_EVERY = 3000; // ms

function briefList(parent, describe) {
  const keyOf = ({ id, session }) => id ?? session;
  return keyedList(parent, "brief-row", keyOf, ({ link, detail }, item) => {
    const [href, title, text] = describe(item);
    link.href = href;
    write(link, title);
    write(detail, text);
  });
}

const begun = (alarm) => wallClock.place(wallClock.at(alarm, "onset"));

function handler({ acknowledgement, feedback }) {
  const by = feedback?.by ?? acknowledgement?.by ?? "No name given";
  return joined(by, feedback && LABELS[feedback.label]);
}

/** `selection()` is the overview's filter. Returns the function that refreshes the panel at once. */
export function showShift(parent, context, selection) {
  const parts = append(parent, "shift");
  const { period, moment } = parts;
  moment.value = toField(context.query.get("since"));
  period.value = moment.value ? "chosen" : (context.query.get("hours") ?? "");
  moment.hidden = !moment.value;
  let filter;

  const showMissed = briefList(parts.missed, (one) => [addressOf(one), titleOf(one), begun(one)]);
  const showHandled = briefList(parts.handled, (one) => [
    addressOf(one),
    titleOf(one),
    handler(one),
  ]);
  const showWorst = briefList(parts.worst, ({ session, alarms, open }) => [
    historyAddress({ ...filter, session }),
    session,
    joined(plural(alarms, "alarm"), open && `${count(open)} open`),
  ]);

  async function load(signal) {
    const start = 60 * Math.floor(server.now / 60 - 60 * (Number(period.value) || HOURS));
    const since = (!moment.hidden && fromField(moment.value)) || new Date(1000 * start).toJSON();
    filter = { ...selection(), since };
    const unseen = { ...filter, state: "ended", acknowledged: "false", order: "attention" };
    const seen = { ...filter, acknowledged: "true" };
    const [missed, handled, worst] = await Promise.all([
      client.alarms({ ...unseen, limit: LISTED, signal }),
      client.alarms({ ...seen, limit: LISTED, signal }),
      client.alarmCounts({ ...filter, limit: LISTED, signal }),
    ]);
    write(parts.start, wallClock.place(Date.parse(since) / 1000).replace(/:00$/, ""));
    showMissed(missed.alarms);
    showHandled(handled.alarms);
    showWorst(worst.sessions);
    write(parts.missedCount, count(missed.total), missed.total ? "alarm" : "");
    write(parts.handledCount, count(handled.total));
    parts.missedLink.href = historyAddress(unseen);
    parts.handledLink.href = historyAddress(seen);
    parts.worstLink.href = historyAddress(filter);
  }

  period.onchange = moment.onchange = ({ target }) => {
    const chosen = period.value === "chosen";
    moment.hidden = !chosen;
    if (target === period) moment.value = toField(filter?.since);
    remember({ hours: !chosen && period.value, since: chosen && fromField(moment.value) });
    refresh();
  };
  const refresh = keepFresh(context, load, REFRESH_EVERY);
  return refresh;
}
