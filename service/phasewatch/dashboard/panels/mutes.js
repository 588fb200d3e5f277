/** Mutes, which hold back the notifications of a session or a label for a time. */

import { wallClock } from "../clocks.js";
import { joined, pairs, sentence } from "../format.js";
import { toSeconds } from "../phasewatch.js";
import { client } from "../server.js";
import { announce, keyedList, write } from "../template.js";
import { ask } from "./dialogs.js";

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
        client.unmute(id).then(changed, (error) => {
          announce(parts.problem, sentence(`still muted: ${error.message}`), "error");
        });
    },
  );
}
