/** An odd stretch laid over the nearest normal one. */

import { sampleClock } from "../clocks.js";
import { significant } from "../format.js";
import { around, axis, Chart, line, valueAxis } from "./chart.js";

/** Takes the columns: samples from the onset, the normal stretch and the alarm's. */
export function precedentChart(box, signal) {
  const chart = new Chart(
    box,
    {
      series: [{}, line("linear", 1.5), line("alarm", 1.5)],
      axes: [axis({ ...sampleClock.axis, label: "Samples from the onset" }), valueAxis()],
      y: (_, low, high) => around(low, high),
      describe(at) {
        const [, normal, odd] = chart.plot.data.map((column) => significant(column[at], 4));
        return `${odd} against ${normal}`;
      },
    },
    signal,
  );
  return chart;
}
