/** A session's rows: the latest from its read-only socket, and any others from its history. */

import { MOST_STEPS } from "../charts/viewport.js";
import { onServerClock, sampleClock, wallClock } from "../clocks.js";
import { client, impatient, passing, pause } from "../server.js";
import { cell, outlineSlice, rising, Rows, usualStep } from "./slices.js";

const HELD_ROWS = 4000;
const HELD_VALUES = 100_000;
const STRETCHES = 1200; // of an outline, with its margins: about one for each pixel
const MARGIN = 0.25; // of the view, fetched on each side so that a short pan needs nothing new
const REFETCH_AFTER = 1000; // ms, when only new rows are lacking
const FORECAST_EVERY = 400; // ms
const REST = 5; // times as long as the server took, so that a page never keeps it busy

export class SessionSource {
  live = true;
  /** The latest forecast: `x`, and `values`, `lower` and `upper` for each. */
  forecast = null;
  /** What the server says of the session, which the view keeps up to date. */
  session;
  /** Called when there is something new to draw. */
  onchange = () => {};
  #held = new Rows();
  /** The index after the last held row, and the count of late readings that they include. */
  #stop = 0;
  #late = 0;
  #first;
  #opening;
  #silences = new Map();
  #fetched;
  #fetching = false;
  #forecasting = false;
  #context;

  /** `context` has the view's `signal` and `fail`; `listeners` go to the socket. */
  static async open(session, context, listeners) {
    const oldest = await client.history(session.id, {
      limit: 1,
      signal: impatient(context.signal),
    });
    return new SessionSource(session, oldest, context, listeners);
  }

  constructor(session, oldest, context, listeners) {
    this.session = session;
    this.#context = context;
    // Rows that are dated only by their arrival come in bursts, and those of a clock that was set
    // back would lie before the oldest. Both are drawn by number.
    const [first] = oldest.times;
    const numbered = session.clock === "arrival" || first === null || first > session.last_time;
    this.clock = numbered ? sampleClock : wallClock;
    this.#noteFirst(oldest);
    this.channels = session.channels ?? ["value"];
    this.names = [...this.channels, ...session.inputs];
    this.index = this.#opening = session.index;
    this.capacity = Math.min(HELD_ROWS, Math.ceil(HELD_VALUES / this.names.length));
    this.watch = client.watch(session.id, {
      ...listeners,
      since: Math.max(0, session.index - this.capacity),
      onPredictions: (part) => this.#add(part),
    });
    context.signal.addEventListener("abort", () => this.watch.close());
  }

  /** Null until the socket has caught up, since a view is arranged by it. */
  get extent() {
    const { x } = this.#held;
    return x.length && this.#stop >= this.#opening
      ? [Math.min(this.#first?.x ?? Infinity, x[0]), x.at(-1)]
      : null;
  }

  /** The index of the oldest row that is kept. */
  get oldest() {
    return this.#first?.index ?? 0;
  }

  get step() {
    if (!this.clock.dated) return 1;
    return this.session.rate ? 1 / this.session.rate : (usualStep(this.#held.x) ?? 1);
  }

  /** Looks up the oldest row, which moves as the server lets history go. */
  async findFirst(signal) {
    const late = Boolean(this.clock.dated);
    this.#noteFirst(await client.history(this.session.id, { limit: 1, late, signal }));
    this.onchange();
  }

  /** The socket brings only rows that came in time, so `late` ones are fetched as their count rises. */
  async takeLate(late, signal) {
    const { x } = this.#held;
    if (late === this.#late || !this.clock.dated || !this.extent) return;
    const bounds = { from: x.at(-this.capacity) ?? x[0], to: x.at(-1) + this.step / 2 };
    const page = await client.history(this.session.id, {
      ...bounds,
      limit: 2 * this.capacity,
      signal,
    });
    if (page.more)
      this.#held.keep(2); // which leaves the rest to be read from the history
    else this.#held.mend(this.#rowsOf(page));
    [this.#late, this.#fetched] = [late, undefined];
    this.onchange();
  }

  /** One channel's `values` in a window, and their `times` if the rows brought their own. */
  async samples(channel, { start, index }) {
    const page = await this.#watched(start, index - start, this.session.channels && channel);
    if (page.index !== start) throw new Error("the samples of this window are no longer kept");
    const values = page.values.map((row) => cell(row, 0));
    return { values, times: this.session.clock === "times" ? page.times : undefined };
  }

  /**
   * An alarm with its dates on the signal's clock. Those that may be the server's are replaced by the
   * times of the rows on its two sides.
   */
  async placed(alarm) {
    if (!(onServerClock(alarm) || alarm.gap) || !this.clock.dated) return alarm;
    const [key, start] = [`${alarm.id} ${alarm.end}`, Math.max(0, alarm.onset - 1)];
    if (!this.#silences.has(key)) {
      const { index, times } = await this.#watched(start, 2);
      const dates = { onset_time: times[0], time: times[0], end_time: times.at(-1) };
      this.#silences.set(key, index === start ? dates : {});
    }
    return { ...alarm, ...this.#silences.get(key) };
  }

  /** A stretch of the axis as the option `reference` takes it. */
  referenceOf(range) {
    return range.map((x) => (this.clock.dated ? new Date(1000 * x).toJSON() : Math.round(x)));
  }

  /** Where a row lies, or would by the usual step if it is not kept. */
  async placeOf(row) {
    if (!this.clock.dated) return row;
    const { index, times } = await this.#watched(Math.max(0, Math.min(row, this.index - 1)), 1);
    return times[0] + (row - index) * this.step;
  }

  /** The best slice at hand. If the server has a better one, `onchange` follows. */
  read(range) {
    const held = this.#held;
    if (range[0] > held.x[0] || held.x[0] <= (this.#first?.x ?? Infinity))
      return held.slice(range, this.step);
    if (!this.#fetching && !this.#covers(range)) this.#fetch(range);
    const { outline, rows = held } = this.#fetched ?? {};
    return outline ?? rows.slice(range, this.step);
  }

  /** Renews the forecast, so that it reaches the place `end`. */
  async foresee(end) {
    const steps = Math.min(MOST_STEPS, Math.ceil((2 * (end - this.extent[1])) / this.step));
    const fresh = this.forecast?.asked === this.index && this.forecast.x.length >= steps;
    if (this.#forecasting || fresh || steps < 1) return;
    this.#forecasting = true;
    const [asked, began] = [this.index, performance.now()];
    try {
      const signal = impatient(this.#context.signal);
      const found = await client.forecast(this.session.id, { steps, signal });
      this.forecast = { ...found, asked, x: this.#placesOf(found) };
      this.onchange();
    } catch {
      await pause(REST * REFETCH_AFTER); // as for a session with no value yet, which is still drawn
    }
    await pause(Math.max(FORECAST_EVERY, REST * (performance.now() - began)));
    this.#forecasting = false;
    this.onchange();
  }

  /** Rows by their index, with no late ones among them. */
  #watched(start, limit, channel) {
    const signal = impatient(this.#context.signal);
    return client.history(this.session.id, {
      start,
      limit,
      channel,
      late: false,
      signal,
    });
  }

  #rowsOf(page) {
    return new Rows().add(page, this.#placesOf(page));
  }

  #noteFirst(page) {
    if (page.values.length) this.#first = { index: page.index, x: this.#placesOf(page)[0] };
  }

  #placesOf({ index, times, values }) {
    return Array.from(values, (_, i) => (this.clock.dated ? times?.[i] : index + i));
  }

  #add(part) {
    this.#held.keep(part.index === this.#stop ? 2 * this.capacity : 0);
    this.#held.add(part, this.#placesOf(part));
    this.#stop = part.index + part.values.length;
    this.index = Math.max(this.index, this.#stop);
    this.onchange();
  }

  #covers([from, to]) {
    if (!this.#fetched) return false;
    const { range, last, at, outline } = this.#fetched;
    const coarse = outline && to - from < (range[1] - range[0]) / 2.5;
    const behind = last < Math.min(to, this.extent[1]) && performance.now() - at > REFETCH_AFTER;
    return from >= range[0] && to <= range[1] && !coarse && !behind;
  }

  async #fetch([from, to]) {
    const { id } = this.session;
    const range = [from - MARGIN * (to - from), to + MARGIN * (to - from)];
    const [low, high] = [Math.max(range[0], this.extent[0]), Math.min(range[1], this.extent[1])];
    const bounds = this.clock.dated
      ? { from: low, to: high + this.step / 2 }
      : { start: Math.floor(low), stop: Math.ceil(high) + 1 };
    const points = Math.min(STRETCHES, this.capacity);
    this.#fetching = true;
    try {
      const signal = impatient(this.#context.signal);
      const found = await client.history(id, {
        ...bounds,
        points,
        late: Boolean(this.clock.dated),
        signal,
      });
      const [start = found.stop] = found.index;
      const fetched = { range, last: high };
      const watched = found.stop - start;
      if (found.count > this.capacity) {
        const all = this.clock.dated ? found.times : found.index;
        const kept = rising(all);
        const places = kept.map((i) => all[i]);
        const extreme = (name, i, column) => cell(found[name][kept[i]], column);
        fetched.outline = outlineSlice(places, extreme);
      } else if (found.count !== watched) {
        // Late rows are among them, or a clock that was set back has passed here twice.
        fetched.rows = this.#rowsOf(
          await client.history(id, { ...bounds, limit: found.count, signal }),
        );
      } else fetched.rows = this.#rowsOf(await this.#watched(Math.max(0, start - 2), watched + 4));
      this.#fetched = { ...fetched, at: performance.now() };
    } catch (error) {
      if (!passing(error)) return this.#context.fail(error);
      await pause(REFETCH_AFTER); // and the next drawing asks again
    }
    this.#fetching = false;
    this.onchange();
  }
}
