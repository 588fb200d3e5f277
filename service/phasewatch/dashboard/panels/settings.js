/** The dialog that changes a running session's labels, model and monitor. */

import { pairs } from "../format.js";
import { client } from "../server.js";
import { ask } from "./dialogs.js";

/** A count of samples, a duration such as "10s", or nothing for the server's choice. */
export function lengthIn(input) {
  const text = input.value.trim();
  return /^\d+$/.test(text) ? Number(text) : text || undefined;
}

function labelsIn(input) {
  const lines = input.value.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value] = line.match(/^([^=]+)=(.*)$/) ?? [];
      if (!name?.trim()) throw new Error(`write the label "${line}" as name=value`);
      return [name.trim(), value.trim()];
    }),
  );
}

/** The server's own description names its models, so a new one needs no change here. */
async function modelKinds() {
  const { components } = await (await client.request("GET", "/openapi.json")).json();
  const models = Object.values(components.schemas).map((schema) => schema.properties?.model);
  return Object.keys(models.find((model) => model?.discriminator).discriminator.mapping);
}

export function askForSettings({ id, labels, model, monitor }, changed) {
  const parts = ask("settings", "Saving…", async () => {
    const [before, now] = [shown, read()];
    const touched = Object.keys(now).filter(
      (name) => JSON.stringify(now[name]) !== JSON.stringify(before[name]),
    );
    if (!touched.length) return;
    await client.updateSession(id, Object.fromEntries(touched.map((name) => [name, now[name]])));
    changed();
  });
  const read = () => ({
    labels: parts.labels.value === written ? labels : labelsIn(parts.labels),
    model: { kind: parts.model.value },
    monitor: parts.sensitivity.value
      ? {
          ...monitor,
          sensitivity: parts.sensitivity.value,
          window: lengthIn(parts.window) ?? null,
          hop: lengthIn(parts.hop) ?? null,
        }
      : null,
  });
  const written = (parts.labels.value = pairs(labels).join("\n"));
  parts.title.textContent = `Settings of ${id}`;
  parts.model.append(new Option(model.kind));
  parts.sensitivity.value = monitor?.sensitivity ?? "";
  parts.window.value = monitor?.window ?? "";
  parts.hop.value = monitor?.hop ?? "";
  const shown = read();
  modelKinds().then(
    (kinds) => parts.model.append(...kinds.flatMap((k) => (k === model.kind ? [] : new Option(k)))),
    () => (parts.model.disabled = true),
  );
}
