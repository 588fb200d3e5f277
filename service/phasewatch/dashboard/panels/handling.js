/** Handling an alarm: acknowledging it, and saying whether it was normal. Both can be undone. */

import { wallClock } from "../clocks.js";
import { plural } from "../format.js";
import { toSeconds } from "../phasewatch.js";
import { client, server } from "../server.js";
import { write } from "../template.js";
import { tell } from "./dialogs.js";
import { askToMute } from "./mutes.js";

const NAME_KEY = "phasewatch-name";
const SLOW = 1500; // ms
export const LABELS = { normal: "normal", fault: "a fault" };

/** Has a field hold the name that this browser signs with. */
export function offerName(input) {
  input.value = localStorage.getItem(NAME_KEY);
  input.oninput = () => localStorage.setItem(NAME_KEY, input.value.trim());
}

/** The sentences that say who `acknowledged` an alarm and who `labelled` it, or are empty. */
export function handlingOf({ acknowledged, acknowledgement, feedback }) {
  const signed = ({ by, time, comment }) =>
    (by ? ` by ${by}` : "") +
    (time ? `, ${wallClock.place(toSeconds(time))}` : "") +
    (comment ? `: “${comment}”` : "");
  const inPassing = feedback && feedback.time === acknowledgement?.time;
  return {
    acknowledged: acknowledged && !inPassing ? `Acknowledged${signed(acknowledgement ?? {})}` : "",
    labelled: feedback ? `Called ${LABELS[feedback.label]}${signed(feedback)}` : "",
  };
}

/** Makes a change, tells of it, and offers to `undo` it. */
async function carryOut(changed, news, change, undo) {
  const slow = setTimeout(() => tell("The server has not answered yet", { tone: "busy" }), SLOW);
  try {
    await change();
    tell(news, { undo: undo && (() => carryOut(changed, "Undone", undo)) });
  } catch (error) {
    tell(error.message, { tone: "error" });
  }
  clearTimeout(slow);
  changed();
  server.check();
}

/** Takes the text out of the field `comment`, if there is one. */
function signature({ comment: field }) {
  const comment = field?.value.trim() || undefined;
  if (field) field.value = "";
  return { by: localStorage.getItem(NAME_KEY) || undefined, comment };
}

/** Wires the buttons `acknowledge` and `mute` to an alarm, which may stand for all of an outage. */
export function offerActions(parts, alarm, changed) {
  const { id, session, sessions, labels, acknowledged } = alarm;
  const outage = sessions > 1;
  const subject = outage
    ? `the silence of ${plural(sessions, "session")}`
    : `the alarm of ${session}`;
  const take = () => client.acknowledge(id, { ...signature(parts), outage });
  const leave = () => client.unacknowledge(id, { outage });
  write(parts.acknowledge, acknowledged ? "Unacknowledge" : "Acknowledge");
  parts.acknowledge.onclick = () =>
    acknowledged
      ? carryOut(changed, `${subject} is no longer acknowledged`, leave)
      : carryOut(changed, `Acknowledged ${subject}`, take, leave);
  parts.mute.hidden = outage; // they may share no label
  parts.mute.onclick = () => askToMute(session, labels, changed);
}

/** Wires the buttons `normal` and `fault`. Pressing the one that is down takes it back. */
export function offerFeedback(parts, { id, session, feedback, acknowledged }, changed) {
  const subject = `the alarm of ${session}`; // the note outlasts this page
  const remove = () => client.removeFeedback(id);
  const { label: before, by, comment } = feedback ?? {};
  async function restore() {
    await (before ? client.giveFeedback(id, before, { by, comment }) : remove());
    if (!acknowledged) await client.unacknowledge(id); // which feedback had done in passing
  }
  for (const [label, words] of Object.entries(LABELS)) {
    const give = () => client.giveFeedback(id, label, signature(parts));
    parts[label].ariaPressed = label === before;
    parts[label].onclick = () =>
      label === before
        ? carryOut(changed, `${subject} no longer counts as ${words}`, remove, restore)
        : carryOut(changed, `${subject} now counts as ${words}`, give, restore);
  }
}
