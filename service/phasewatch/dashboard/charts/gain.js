/** The running gain of a live session. */

import { sampleClock } from "../clocks.js";
import { count, fixed } from "../format.js";
import { around, axis, Chart, line, valueAxis } from "./chart.js";

/** Takes the columns index, the last value's gain and the model's. */
export function gainChart(box, signal) {
  const chart = new Chart(
    box,
    {
      series: [{}, line("muted", 1), line("accent", 2)],
      axes: [axis({ ...sampleClock.axis, space: 60 }), valueAxis({ space: 20, size: 30 })],
      y: (_, low, high) => around(Math.min(low, 0), Math.max(high, 10)),
      describe(at) {
        const [index, baseline, gain] = chart.plot.data.map((column) => column[at]);
        return `Row ${count(index)}: ${fixed(gain, 1)} against ${fixed(baseline, 1)}`;
      },
    },
    signal,
  );
  return chart;
}
