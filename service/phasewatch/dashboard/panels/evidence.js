/** Why an alarm was raised: each channel's part, the nearest normal stretch, and a drift's sides. */

import { precedentChart } from "../charts/precedent.js";
import { sampleClock, stretch } from "../clocks.js";
import { joined, significant } from "../format.js";
import { cell } from "../sources/slices.js";
import { append, keyedList, write } from "../template.js";
import { named } from "./alarm-list.js";
import { analyseWindow, failed, verdictPanel } from "./verdict.js";

const [SHORTEST, LONGEST] = [24, 500]; // samples of a stretch that is laid over its precedent
const LEAST_SHAPE = 6; // samples; fewer are a spike, which no precedent explains
/** What the figures of a contribution are of, where that is not the channel's value. */
const TERMS = {
  rate: "its rate",
  reset: "a reset",
  limit: "against its limit",
  spread: "its spread",
  relation: "given the others",
  presence: "its share of rows",
};

/** Returns the function that lists an alarm's channels, with what was expected of each. */
export function contributionTable(parent, source) {
  const parts = append(parent, "contributions");
  const show = keyedList(parts.rows, "contribution-row", ({ channel }) => channel, draw);

  function draw(row, { channel, feature, quantity, kind, after, value, expected, share }) {
    // Both to the same place: the third digit of their difference.
    const unit = 10 ** (Math.floor(Math.log10(Math.abs(value - expected))) - 2);
    const figure = (it) =>
      unit && it ? significant(unit * Math.round(it / unit), 12) : significant(it);
    write(row.name, channel);
    write(row.feature, joined(...[quantity, feature, kind].map((term) => TERMS[term])));
    write(row.onset, after);
    write(row.expected, feature === "shape" ? "A known course" : figure(expected));
    write(row.value, feature === "shape" ? "A new one" : figure(value));
    write(row.share, `${Math.round(100 * share)}%`);
  }

  return ({ contributions = [], step }) => {
    const first = contributions[0]?.onset;
    const pace = source.clock === sampleClock ? 1 : (step ?? source.step);
    const after = (rows) => (rows ? `${source.clock.length(rows * pace)} later` : "First");
    parts.card.hidden = contributions.every(
      ({ value, onset }) => value === null && onset === first,
    );
    show(contributions.map((part) => ({ ...part, after: after(part.onset - first) })));
  };
}

/** Lays an odd shape over the normal stretch that is most like it. */
export async function showPrecedent(parent, alarm, source, signal) {
  const { precedent = null, onset, end, index, contributions } = alarm;
  const shape = contributions.find(({ feature }) => feature === "shape");
  const brief = alarm.kind === "anomaly" && (end ?? index) - onset >= LEAST_SHAPE;
  if (precedent === null || !(shape || brief)) return;
  const parts = append(parent, "precedent");
  const chart = precedentChart(parts.chart, signal);
  const { channel } = shape ?? contributions[0];
  const length = Math.min(LONGEST, Math.max(SHORTEST, (end ?? index) - onset));
  const before = Math.min(onset, length >> 1);
  const own = { start: onset - before, index: onset + length + (length >> 1) };
  // The precedent need not begin where the alarm does, so it is slid to where it fits best.
  const start = Math.max(0, precedent - before - length);
  const near = { start, index: Math.max(precedent + 1, Math.min(onset, precedent + 3 * length)) };
  try {
    const [normal, odd] = await Promise.all(
      [near, own].map(async (rows) =>
        Array.from((await source.samples(channel, rows)).values, cell),
      ),
    );
    const offset = bestFit(normal, odd);
    const x = odd.map((_, i) => i - before);
    chart.show([x, x.map((_, i) => normal[offset + i] ?? null), odd], [x[0], x.at(-1)]);
    const place = await source.placeOf(start + offset + before);
    const subject = named(alarm).length ? `${channel} has done` : "it has done";
    write(
      parts.place,
      `Of all that ${subject} while normal, this came closest, from ${source.clock.place(place)}.`,
    );
  } catch (error) {
    if (!signal.aborted) write(parts.place, failed(error).summary);
  }
}

/** The offset in `long` from which it differs least from `short`, but for a constant. */
function bestFit(long, short) {
  let [best, least] = [0, Infinity];
  for (let offset = 0; offset + short.length <= long.length; offset++) {
    const gaps = short
      .map((value, i) => (value ?? NaN) - (long[offset + i] ?? NaN))
      .filter(Number.isFinite);
    const mean = gaps.reduce((sum, gap) => sum + gap, 0) / gaps.length;
    const misfit = gaps.reduce((sum, gap) => sum + Math.abs(gap - mean), 0) / gaps.length;
    if (misfit < least) [best, least] = [offset, misfit];
  }
  return best;
}

/** `readings` are those of the alarm's channel, in order. */
export async function showDrift(parent, alarm, readings, source, signal) {
  const parts = append(parent, "drift");
  // The change lies within a window's length of the onset, so those next to it may hold both sides.
  const { onset } = alarm;
  const before = readings.filter(({ index }) => index <= onset);
  const after = readings.filter(({ index }) => index >= alarm.index);
  const clear = ({ start, index }) => Math.max(onset - index, start - onset) >= index - start;
  const sides = [
    ["Before", parts.before, before.findLast(clear) ?? before.at(-1)],
    ["After", parts.after, after.find(clear) ?? after.at(-1)],
  ];
  for (const [side, place, window] of sides) {
    const show = verdictPanel(place, signal);
    const subject = joined(side, named(alarm)[0], window && stretch(source.clock, window));
    try {
      if (!window) throw new Error("this window is no longer kept");
      show(subject, await analyseWindow(source, alarm.channels[0], window, signal));
    } catch (error) {
      if (signal.aborted) return;
      show(subject, failed(error));
    }
  }
}
