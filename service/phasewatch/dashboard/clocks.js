/**
 * The three units that a signal's axis can have: samples, seconds of its own, or dates.
 *
 * A clock gives `at(finding, field)`, the place of an alarm's, event's or window's row on the
 * axis; `place(x)` and `length(x)` as text; the `spans` to zoom to; and options for the axis.
 */

import { count, duration, plural, significant } from "./format.js";
import { toSeconds } from "./phasewatch.js";

/** Each field that holds a row, the field with its date, and the offset of a count of rows. */
const FIELDS = {
  start: ["start_time", 0],
  onset: ["onset_time", 0],
  index: ["time", -1],
  end: ["end_time", 0],
};
const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];
const TIME_SPANS = {
  "1 second": 1,
  "10 seconds": 10,
  "1 minute": MINUTE,
  "10 minutes": 10 * MINUTE,
  "1 hour": HOUR,
  "8 hours": 8 * HOUR,
  "1 day": DAY,
  "1 week": 7 * DAY,
  "30 days": 30 * DAY,
};
const SAMPLE_STEPS = Array.from(
  { length: 39 },
  (_, i) => [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3),
);
// For uPlot: a step, a tick's text, and what is added as the year, month, day and so on turn.
const withinDay = (step, text) => [step, text, "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}"];
const DATE_TICKS = [
  [365 * DAY, "{YYYY}"],
  [28 * DAY, "{MMM}", "\n{YYYY}"],
  [DAY, "{D} {MMM}", "\n{YYYY}"],
  withinDay(MINUTE, "{HH}:{mm}"),
  withinDay(1, "{HH}:{mm}:{ss}"),
  withinDay(0.001, "{HH}:{mm}:{ss}.{fff}"),
].map((row) => [...row, ...Array(8 - row.length).fill(null), 1]);

const rowOf = (finding, field) => Math.max(0, finding[field] + FIELDS[field][1]);

export const sampleClock = {
  at: (finding, field) => finding[field],
  place: (x) => `sample ${count(x)}`,
  length: (x) => plural(Math.round(x), "sample"),
  spans: Object.fromEntries([100, 1e3, 1e4, 1e5, 1e6].map((n) => [plural(n, "sample"), n])),
  axis: { incrs: SAMPLE_STEPS },
};

/** `timeOf(row)` is in seconds, and rows are about `step` apart. */
export function secondsClock(timeOf, step) {
  const digits = Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-6)));
  const text = (x, most) => `${x.toLocaleString("en", { maximumFractionDigits: most })} s`;
  return {
    at: (finding, field) =>
      timeOf(rowOf(finding, field)) - ((field === "onset" && finding.gap) || 0),
    place: (x) => text(x, digits + 1),
    length: (x) => (x < 120 ? `${significant(x, 3)} s` : duration(x)),
    spans: TIME_SPANS,
    axis: { space: 90, values: (_, ticks) => ticks.map((tick) => text(tick, 12)) },
  };
}

/** For times of day with no date, which are seconds from the first midnight. */
export function dayClock(timeOf) {
  const { place, ...clock } = dateClock({ timeOf, zone: "UTC" });
  const values = DATE_TICKS.filter(([step]) => step < DAY).map((row) => row.slice(0, 2));
  return {
    ...clock,
    at: secondsClock(timeOf, 1).at,
    place: (x, exact) =>
      place(x, exact).split(", ")[1] + (x < DAY ? "" : ` on day ${1 + Math.floor(x / DAY)}`),
    axis: { space: 90, values },
  };
}

/** In the reader's own zone unless one is given. `timeOf` dates findings that carry no dates. */
export function dateClock({ timeOf, zone } = {}) {
  const format = (options) => new Intl.DateTimeFormat("en-GB", { timeZone: zone, ...options });
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
  const day = format({ dateStyle: "medium" });
  const [rough, fine] = [format(time), format({ ...time, fractionalSecondDigits: 3 })];
  return {
    zone,
    dated: true,
    at(finding, field) {
      const date = finding[FIELDS[field][0]];
      return !date && timeOf ? timeOf(rowOf(finding, field)) : toSeconds(date ?? finding.time);
    },
    /** Today needs no date. `exact` adds the milliseconds, if there are any. */
    place(x, exact = false) {
      const moment = Math.round(1000 * x);
      const date = day.format(moment);
      const hour = (exact && moment % 1000 ? fine : rough).format(moment);
      return !zone && date === day.format() ? hour : `${date}, ${hour}`;
    },
    length: duration,
    spans: TIME_SPANS,
    axis: { space: 90, size: 36, values: DATE_TICKS },
  };
}

export const wallClock = dateClock();

/** Whether an alarm tells of how rows arrived, and so is dated by the server. */
export const onServerClock = ({ kind }) => kind === "silent" || kind === "clock";

/** An ISO 8601 time as a `datetime-local` field holds it, in the reader's zone. */
export function toField(time) {
  const moment = new Date(time || NaN);
  const local = new Date(moment - 60_000 * moment.getTimezoneOffset());
  return local.toJSON()?.slice(0, 16) ?? "";
}

export const fromField = (text) => new Date(text).toJSON() ?? "";

/** When a session's last row came. Those from before rows had times have only the session's. */
export const lastTime = ({ last_time: time, updated }) => time ?? toSeconds(updated);

/** A window as text: "Sample 0 to sample 1,000". */
export const stretch = (clock, window) =>
  ["start", "index"].map((field) => clock.place(clock.at(window, field), true)).join(" to ");
