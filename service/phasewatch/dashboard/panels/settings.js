/** The dialog that changes a running session's labels, model, monitor and channels. */

import { pairs } from "../format.js";
import { client, schemas } from "../server.js";
import { append } from "../template.js";
import { ask } from "./dialogs.js";

const LENGTHS = ["window", "hop", "accept_after"];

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

async function modelKinds() {
  const models = Object.values(await schemas()).map((schema) => schema.properties?.model);
  return Object.keys(models.find((model) => model?.discriminator).discriminator.mapping);
}

/** The entries of `now` that are not as in `before`. One that is gone is undefined. */
export function changesFrom(before, now) {
  const differs = (name) => JSON.stringify(before[name]) !== JSON.stringify(now[name]);
  const names = Object.keys({ ...before, ...now }).filter(differs);
  return Object.fromEntries(names.map((name) => [name, now[name]]));
}

const any = (changes) => Object.keys(changes).length > 0;

function rolesOf({ channels, inputs, retired }) {
  const roleOf = (name) =>
    inputs.includes(name) ? "input" : retired.includes(name) ? "retired" : "watched";
  return Object.fromEntries([...(channels ?? []), ...inputs].map((name) => [name, roleOf(name)]));
}

/** What turns the `latest` state of a session into one with these changes, and no others. */
function amendmentOf(latest, { labels, model, monitor, roles }, monitored) {
  const amendment = {};
  if (any(labels)) amendment.labels = { ...latest.labels, ...labels };
  if (any(model)) amendment.model = { coverage: latest.model.coverage, ...model };
  if (any(monitor)) amendment.monitor = monitored ? monitor : null;
  if (any(roles)) {
    const all = Object.entries({ ...rolesOf(latest), ...roles });
    const having = (role) => all.filter(([, its]) => its === role).map(([name]) => name);
    Object.assign(amendment, { inputs: having("input"), retired: having("retired") });
  }
  return amendment;
}

export function askForSettings(session, changed) {
  const { id, labels, model, monitor } = session;
  const parts = ask("settings", "Saving…", async () => {
    const changes = Object.entries(read()).map(([name, now]) => [
      name,
      changesFrom(shown[name], now),
    ]);
    const latest = await client.session(id);
    const amendment = amendmentOf(latest, Object.fromEntries(changes), parts.sensitivity.value);
    if (any(amendment)) await client.updateSession(id, amendment);
    changed();
  });
  const roles = Object.entries(rolesOf(session)).map(([name, role]) => {
    const row = append(parts.roles, "role-row");
    row.name.textContent = name;
    row.role.value = role;
    return [name, row.role];
  });
  const read = () => ({
    labels: parts.labels.value === written ? labels : labelsIn(parts.labels),
    model: { kind: parts.model.value },
    monitor: {
      sensitivity: parts.sensitivity.value,
      zone: parts.zone.value.trim() || null,
      ...Object.fromEntries(LENGTHS.map((name) => [name, lengthIn(parts[name]) ?? null])),
    },
    roles: Object.fromEntries(roles.map(([name, select]) => [name, select.value])),
  });
  const written = (parts.labels.value = pairs(labels).join("\n"));
  parts.title.textContent = `Settings of ${id}`;
  parts.roleSet.hidden = parts.roleHint.hidden = roles.length < 2;
  parts.model.append(new Option(model.kind));
  for (const name of ["sensitivity", "zone", ...LENGTHS]) parts[name].value = monitor?.[name] ?? "";
  const shown = read();
  modelKinds().then(
    (kinds) => parts.model.append(...kinds.flatMap((k) => (k === model.kind ? [] : new Option(k)))),
    () => (parts.model.disabled = true),
  );
}
