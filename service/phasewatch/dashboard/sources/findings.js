/** A session's readings and drift events, of which only the new ones are fetched. */

import { client } from "../server.js";

const KEPT_READINGS = 10_000; // of a channel: as many as the server keeps
const LISTED_EVENTS = 200;

export class Findings {
  /** The latest events, oldest first. */
  events = [];
  #total = 0;
  #readings = new Map();
  #session;

  constructor(session) {
    this.#session = session;
  }

  /** A channel's readings, oldest first. */
  readings(channel) {
    return this.#readings.get(channel) ?? [];
  }

  /** The alarm, noting whether windows `submitted` apart from the session's rows raised it. */
  traced(alarm) {
    const raisedIt = ({ source, index, time }) =>
      source === "submitted" && index === alarm.index && time === alarm.time;
    return { ...alarm, submitted: this.events.some(raisedIt) };
  }

  async update(channel, signal) {
    const { id, channels } = this.#session;
    const known = this.readings(channel);
    const query = { after: known.at(-1)?.index, channel: channels && channel, signal };
    const [{ windows }, { total }] = await Promise.all([
      client.windows(id, { ...query, limit: KEPT_READINGS }),
      client.events(id, { limit: 1, signal }),
    ]);
    if (windows.length) this.#readings.set(channel, [...known, ...windows].slice(-KEPT_READINGS));
    if (total === this.#total) return;
    const offset = Math.max(0, total - LISTED_EVENTS);
    this.events = (await client.events(id, { offset, limit: LISTED_EVENTS, signal })).events;
    this.#total = total;
  }
}
