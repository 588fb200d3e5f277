/** Why an alarm was raised: each channel's part, the nearest normal stretch, and a drift's sides. */

import { precedentChart } from "../charts/precedent.js";
import { sampleClock, stretch } from "../clocks.js";
import { joined, significant } from "../format.js";
import { cell } from "../sources/slices.js";
import { append, keyedList, write } from "../template.js";
import { named } from "./alarm-list.js";
import { analyseWindow, failed, verdictPanel } from "./verdict.js";

const [SHORTEST, LONGEST] = [24, 1000]; // samples of a stretch that is laid over its precedent
/** What the figures of a contribution are of, where that is not the channel's value. */
const TERMS = {
  rate: "its rate",
  reset: "a reset",
  limit: "against its limit",
  spread: "its spread",
  shape: "its shape",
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
    write(row.expected, figure(expected));
    write(row.value, figure(value));
    write(row.share, `${Math.round(100 * share)}%`);
  }

  return ({ contributions = [], step }) => {
    const first = contributions[0]?.onset;
    const pace = source.clock === sampleClock ? 1 : (step ?? source.step);
    const after = (rows) => (rows ? `${source.clock.length(rows * pace)} later` : "First");
    parts.card.hidden =
      contributions.every(({ value }) => value === null) && contributions.length < 2;
    show(contributions.map((part) => ({ ...part, after: after(part.onset - first) })));
  };
}

/** Lays the alarm's stretch over the normal one that is most like it, if it names one. */
export async function showPrecedent(parent, alarm, source, signal) {
  const { precedent = null, onset, end, index, contributions } = alarm;
  if (precedent === null) return;
  const parts = append(parent, "precedent");
  const chart = precedentChart(parts.chart, signal);
  const { channel } = contributions.find(({ feature }) => feature === "shape") ?? contributions[0];
  const length = Math.min(LONGEST, Math.max(SHORTEST, (end ?? index) - onset));
  const before = Math.min(precedent, onset, length >> 1);
  const around = (row) => ({ start: row - before, index: row + length + (length >> 1) });
  try {
    const [normal, odd, place] = await Promise.all([
      source.samples(channel, around(precedent)),
      source.samples(channel, around(onset)),
      source.placeOf(precedent),
    ]);
    const x = Array.from(normal.values, (_, i) => i - before);
    const lines = [normal, odd].map(({ values }) => x.map((_, i) => cell(values[i])));
    chart.show([x, ...lines], [x[0], x.at(-1)]);
    const subject = named(alarm).length ? `${channel} has done` : "it has done";
    write(
      parts.place,
      `Of all that ${subject} while normal, this came closest, from ${source.clock.place(place)}.`,
    );
  } catch (error) {
    if (!signal.aborted) write(parts.place, failed(error).summary);
  }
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
