/** A file's rows, which the page holds whole. */

import { dateClock, sampleClock, secondsClock } from "../clocks.js";
import { cell, covering, outlineSlice, usualStep } from "./slices.js";

const STRETCHES = 1200; // of an outline: about one for each pixel

export class RecordingSource {
  live = false;
  #places;
  #columns;

  /** Takes the answer of `readFile`. */
  constructor({ values, channels, units, times, dated }) {
    const timeOf = (row) => this.#places[Math.min(row, values.length - 1)];
    this.#places = Float64Array.from(times ?? values.keys());
    this.#columns = channels.map((_, i) => Float64Array.from(values, (row) => cell(row, i) ?? NaN));
    this.channels = this.names = channels;
    this.units = units;
    this.rows = values.length;
    this.step = usualStep(this.#places) ?? 1;
    this.extent = [this.#places[0], this.#places.at(-1)];
    this.timed = Boolean(times);
    // A date with no zone is read as UTC, so in UTC it shows as the file wrote it.
    if (dated) this.clock = dateClock({ timeOf, zone: "UTC" });
    else this.clock = this.timed ? secondsClock(timeOf, this.step) : sampleClock;
  }

  get missing() {
    const inColumn = (column) => column.reduce((sum, value) => sum + Number.isNaN(value), 0);
    return this.#columns.reduce((sum, column) => sum + inColumn(column), 0);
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
