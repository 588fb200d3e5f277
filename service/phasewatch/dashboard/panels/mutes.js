/** Mutes, which hold back the notifications of a session or a label for a time. */

import { wallClock } from "../clocks.js";
import { joined, pairs } from "../format.js";
import { toSeconds } from "../phasewatch.js";
import { client } from "../server.js";
import { keyedList, write } from "../template.js";
import { ask, tell } from "./dialogs.js";

export function askToMute(session, labels, changed) {
  const scopes = [
    [`The session ${session}`, { session }],
    ...Object.entries(labels ?? {}).map(([name, value]) => [
      `Every session with ${name}=${value}`,
      { labels: { [name]: value } },
    ]),
  ];
  const parts = ask("muting", "Muting…", async () => {
    await client.mute({ ...scopes[parts.scope.selectedIndex][1], duration: parts.duration.value });
    changed();
  });
  parts.scope.append(...scopes.map(([text]) => new Option(text)));
}

/** The mutes that hold back the notifications of a `session` with these `labels`. */
export async function mutesOf(session, labels, signal) {
  const covers = (mute) =>
    (mute.session ?? session) === session &&
    Object.entries(mute.labels).every(([name, value]) => labels[name] === value);
  return (await client.mutes({ signal })).mutes.filter(covers);
}

/** Returns the function that shows mutes. `changed` is called when one is lifted. */
export function muteList(parent, changed) {
  return keyedList(
    parent,
    "mute-row",
    (mute) => mute.id,
    (parts, { id, session, labels, until }) => {
      const end = wallClock.place(toSeconds(until));
      write(parts.text, `Muted until ${end}: ${joined(session, ...pairs(labels)) || "everything"}`);
      parts.lift.onclick = () =>
        client.unmute(id).then(changed, ({ message }) => {
          tell(`still muted: ${message}`, { tone: "error" });
        });
    },
  );
}
