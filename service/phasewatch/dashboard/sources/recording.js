/** A file's rows, which the page holds whole. */

import { dateClock, dayClock, sampleClock, secondsClock } from "../clocks.js";
import { cell, covering, outlineSlice, rank, usualStep } from "./slices.js";

const STRETCHES = 1200; // of an outline: about one for each pixel
const JITTER = 0.25; // of a step, by which a row may be off and still keep the pace
const MOST = 0.9;

export class RecordingSource {
  live = false;
  #places;
  #columns;

  /** Takes the answer of `readFile`. */
  constructor({ values, channels, units, times, dated, zone, of_day: ofDay }) {
    const timeOf = (row) => this.#places[Math.min(row, values.length - 1)];
    this.#places = Float64Array.from(times ?? values.keys());
    this.#columns = channels.map((_, i) => Float64Array.from(values, (row) => cell(row, i) ?? NaN));
    this.channels = this.names = channels;
    this.units = units;
    this.rows = values.length;
    this.step = usualStep(this.#places, values.length) ?? 1;
    this.extent = [this.#places[0], this.#places.at(-1)];
    this.timed = Boolean(times);
    this.zone = dated ? zone : null;
    // A date with no zone is read as UTC, so in UTC it shows as the file wrote it.
    if (dated) this.clock = dateClock({ timeOf, zone: zone ?? "UTC" });
    else if (ofDay) this.clock = dayClock(timeOf);
    else this.clock = this.timed ? secondsClock(timeOf, this.step) : sampleClock;
  }

  get missing() {
    const inColumn = (column) => column.reduce((sum, value) => sum + Number.isNaN(value), 0);
    return this.#columns.reduce((sum, column) => sum + inColumn(column), 0);
  }

  /** The seconds from row to row, and whether most rows keep that pace. If not, it is the mean. */
  get pace() {
    const steps = this.#places.subarray(1).map((place, i) => place - this.#places[i]);
    const usual = steps.filter((step) => Math.abs(step / this.step - 1) < JITTER);
    const even = usual.length >= MOST * steps.length;
    const counted = even ? usual : steps;
    return {
      even,
      step: counted.reduce((sum, step) => sum + step, 0) / counted.length || this.step,
    };
  }

  /** A stretch of the axis as the option `reference` takes it. */
  referenceOf([from, to]) {
    return [rank(this.#places, from), rank(this.#places, to)];
  }

  async placeOf(row) {
    return this.#places[Math.min(row, this.rows - 1)];
  }

  async samples(channel, { start, index }) {
    const values = this.#columns[this.names.indexOf(channel)].subarray(start, index);
    return { values, times: this.timed ? this.#places.subarray(start, index) : undefined };
  }

  read(range) {
    const [start, stop] = covering(this.#places, range);
    const each = Math.ceil((stop - start) / STRETCHES);
    if (each <= 2)
      return {
        x: Array.from(this.#places.subarray(start, stop)),
        step: this.step,
        get: (field, i, column) =>
          field === "value" ? cell(this.#columns[column][start + i]) : null,
      };
    const first = start - (start % each); // so that stretches stay the same while the view pans
    const length = Math.ceil((stop - first) / each);
    const places = Array.from({ length }, (_, i) => this.#places[first + i * each]);
    return outlineSlice(places, (name, i, column) => {
      const sign = name === "least" ? -1 : 1;
      let extreme = -Infinity;
      for (const value of this.#columns[column].subarray(first + i * each, first + (i + 1) * each))
        if (sign * value > extreme) extreme = sign * value;
      return extreme === -Infinity ? null : sign * extreme;
    });
  }
}
