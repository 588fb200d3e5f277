/** Each channel's kind as it was found, and the choice of another. */

import { words } from "../format.js";
import { client, schemas } from "../server.js";
import { keyedList, write } from "../template.js";
import { tell } from "./dialogs.js";

async function kindNames() {
  const { kinds } = (await schemas()).SessionInfo.properties;
  return Object.values(kinds.patternProperties)[0].enum;
}

/** Returns the function that shows a session's kinds. `changed` is called when one is chosen. */
export function kindList(parent, changed) {
  const offered = kindNames().catch(() => []);
  const show = keyedList(parent, "kind-row", ({ name }) => name, draw);

  async function draw(parts, { id, name, found, chosen, retired }) {
    const select = parts.kind;
    write(parts.name, retired ? `${name} (retired)` : name);
    write(parts.found, found && !chosen ? `${words(found)}, as found` : "Automatic");
    const kinds = await offered;
    if (select.length === 1) select.append(...kinds.map((kind) => new Option(words(kind), kind)));
    if (parts.chosen !== chosen) select.value = (parts.chosen = chosen) ?? "";
    select.onchange = async () => {
      try {
        const { kinds: latest } = await client.session(id);
        await client.updateSession(id, { kinds: { ...latest, [name]: select.value || undefined } });
      } catch ({ message }) {
        select.value = chosen ?? "";
        tell(message, { tone: "error" });
      }
      changed();
    };
  }

  return ({ id, channels, reports, kinds, retired }) => {
    const chosen = new Map(Object.entries(kinds));
    const itemOf = (name, i) => ({
      id,
      name,
      found: reports[i]?.kind,
      chosen: chosen.get(name),
      retired: retired.includes(name),
    });
    show((channels ?? ["value"]).map(itemOf));
  };
}
