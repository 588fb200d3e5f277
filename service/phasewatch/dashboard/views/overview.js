/** The front page: open alarms, what happened on the shift, and the sessions, under one filter. */

import { historyAddress, remember } from "../addresses.js";
import { count, plural } from "../format.js";
import { alarmList } from "../panels/alarm-list.js";
import { muteList } from "../panels/mutes.js";
import { sessionList } from "../panels/session-list.js";
import { showShift } from "../panels/shift.js";
import { client, keepFresh, server } from "../server.js";
import { append, keyedList, write } from "../template.js";
import { showWelcome } from "./plain.js";

const SESSIONS = 50; // on a page
const ALARMS = 8; // the most pressing; a link leads to the rest
const TYPING = 200; // ms

export function showOverview(context) {
  const { view, query, signal } = context;
  const parts = append(view, "overview");
  showWelcome(parts.welcome);
  parts.text.value = query.get("text") ?? "";
  parts.state.value = query.get("state") ?? "";
  let labels = query.getAll("label");
  /** The `after` of each page up to the listed one, and of the next. */
  let [pages, more] = [query.getAll("after"), null];

  const selection = () => ({ text: parts.text.value.trim() || undefined, label: labels });
  const refreshShift = showShift(parts.shift, context, selection);
  const showAlarms = alarmList(parts.alarms, {
    changed() {
      refresh();
      refreshShift();
    },
  });
  const showMutes = muteList(parts.mutes, () => refresh());
  const showSessions = sessionList(parts.sessions, (label) => filter([...labels, label]));
  const showLabels = keyedList(parts.labels, "filter-label", String, ({ button }, label) => {
    button.textContent = label;
    button.ariaLabel = `Remove the filter ${label}`;
    button.onclick = () => filter(labels.filter((other) => other !== label));
  });

  async function load(signal) {
    const [shared, state] = [{ ...selection(), signal }, parts.state.value];
    const pressing = { state: "open", order: "attention" };
    const chosen = state === "attention" ? { attention: true } : { state: state || undefined };
    const [alarms, listing, { mutes }] = await Promise.all([
      client.alarms({ ...shared, ...pressing, limit: ALARMS }),
      client.sessions({ ...shared, ...chosen, trace: true, after: pages.at(-1), limit: SESSIONS }),
      client.mutes({ signal }),
    ]);
    if (!listing.sessions.length && pages.length) return turnTo(pages.slice(0, -1));
    const filtered = Boolean(shared.text || labels.length);
    parts.welcome.hidden = Boolean(listing.total || filtered || state);
    parts.board.hidden = !parts.welcome.hidden;

    showAlarms(alarms.alarms);
    write(parts.alarmCount, count(alarms.total), alarms.total ? "alarm" : "");
    parts.calm.hidden = alarms.total > 0;
    write(parts.calm, `No open alarms${filtered ? " under this filter" : ""}.`, "good");
    parts.moreAlarms.hidden = !alarms.more;
    parts.moreAlarms.href = historyAddress({ ...selection(), ...pressing });
    write(parts.moreAlarms, `Show all ${count(alarms.total)}`);
    showMutes(mutes);

    more = listing.more;
    showSessions(listing.sessions);
    write(parts.sessionCount, count(listing.total));
    parts.none.hidden = listing.sessions.length > 0;
    parts.paging.hidden = !more && !pages.length && !parts.paging.matches(":focus-within");
    // A disabled button would drop the keyboard's focus.
    parts.previous.ariaDisabled = !pages.length;
    parts.next.ariaDisabled = !more;
    const first = pages.length * SESSIONS;
    const last = first + listing.sessions.length;
    write(
      parts.range,
      `${count(first + 1)} to ${count(last)} of ${plural(listing.total, "session")}`,
    );
  }

  function turnTo(chosen) {
    [pages, more] = [chosen, null];
    remember({ after: pages });
    refresh();
  }

  let typing;
  function filter(chosen = labels) {
    clearTimeout(typing); // or it would turn back a page that is turned meanwhile
    if (signal.aborted) return;
    labels = [...new Set(chosen)];
    remember({ ...selection(), state: parts.state.value });
    refreshShift();
    showLabels(labels);
    turnTo([]);
  }

  parts.text.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(filter, TYPING);
  };
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    const text = parts.text.value.trim();
    if (!/^[^=]+=/.test(text)) return filter();
    // Names can hold "=" too, so this is a label only if a session has it.
    client.sessions({ label: text, limit: 1, signal }).then(({ total }) => {
      if (total) parts.text.value = "";
      filter(total ? [...labels, text] : labels);
    }, server.check.bind(server));
  };
  parts.state.onchange = () => filter();
  parts.previous.onclick = () => turnTo(pages.slice(0, -1));
  parts.next.onclick = () => more && turnTo([...pages, more]);
  showLabels(labels);
  const refresh = keepFresh(context, load);
}
