/** The overview's sessions: a row for each, with its trace, its nature and its last row's age. */

import { sessionAddress } from "../addresses.js";
import { lastTime } from "../clocks.js";
import { ago, joined, pairs, plural, some, words } from "../format.js";
import { server } from "../server.js";
import { announce, keyedList, write } from "../template.js";

const [WIDTH, HEIGHT] = [120, 24]; // of a trace, inside its picture's view box

/** The path of a trace, broken where a value is missing. */
function traceOf(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const point = (value, i) => {
    const height = high > low ? (value - low) / (high - low) : 0.5;
    const across = (WIDTH * i) / Math.max(1, values.length - 1);
    return `${across.toFixed(1)} ${(HEIGHT * (1 - height)).toFixed(1)}`;
  };
  const step = (value, i) =>
    (values[i - 1] ?? null) === null ? `M${point(value, i)}h0` : `L${point(value, i)}`;
  return values.map((value, i) => (value === null ? "" : step(value, i))).join("");
}

/** Returns the function that shows sessions. `filterBy(label)` is called for a label's button. */
export function sessionList(parent, filterBy) {
  return keyedList(
    parent,
    "session-row",
    (session) => session.id,
    (parts, session) => {
      const { id, damaged, channels, index, nature, open_alarms: alarms, state } = session;
      parts.link.href = sessionAddress(id);
      write(parts.link, id);
      parts.row.dataset.tone = damaged ? "error" : alarms ? "alarm" : "";
      const holds = joined(channels && some(channels), plural(index ?? 0, "row"));
      write(parts.detail, damaged ? "Damaged" : holds);
      parts.showLabels ??= keyedList(parts.labels, "label", String, ({ button }, label) => {
        write(button, label);
        button.onclick = () => filterBy(label);
      });
      parts.showLabels(pairs(session.labels));
      parts.trace.setAttribute("d", traceOf(session.trace ?? []));
      announce(parts.raised, alarms ? plural(alarms, "alarm") : "", "alarm");
      write(parts.nature, nature ? words(nature.verdict) : "Not judged", nature?.verdict);
      const age = index ? words(ago(server.now - lastTime(session))) : "No rows";
      write(parts.age, age, { active: "good", silent: "alarm" }[state]);
    },
  );
}
