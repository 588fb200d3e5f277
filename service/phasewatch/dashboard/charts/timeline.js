/** One channel's nonlinearity over its whole past. */

import { stretch } from "../clocks.js";
import { fixed, words } from "../format.js";
import { axis, Chart, colour, line, onClock, overlay, valueAxis } from "./chart.js";
import { paintMarks } from "./marks.js";

const CROWDED = 150; // windows, beyond which their points are small

/** A point at the middle of each window. `pick(reading)` is called for a click or Enter. */
export function timelineChart(box, clock, pick, signal) {
  let [readings, events, picked] = [[], [], undefined];
  const ends = (reading) => [clock.at(reading, "start"), clock.at(reading, "index")];

  function paintBackdrop(canvas) {
    const { ctx, x, pixel, top, height } = canvas;
    const mark = (event) => ({ from: clock.at(event, "onset"), to: clock.at(event, "index") });
    paintMarks(canvas, events.map(mark));
    if (!picked) return;
    const [from, to] = ends(picked).map(x);
    ctx.fillStyle = colour("band");
    ctx.fillRect(from, top, Math.max(2 * pixel, to - from), height);
  }

  function paintVerdicts({ ctx, x, y, pixel }) {
    const radius = pixel * (readings.length > CROWDED ? 1.5 : 3.5);
    readings.forEach(({ verdict, nonlinearity, tested }, i) => {
      const judged = verdict !== "inconclusive";
      const size = tested ? radius / 2 : radius; // `tested` names the window whose figures it has
      ctx.beginPath();
      ctx.arc(x(chart.plot.data[0][i]), y(nonlinearity ?? 0), size, 0, 2 * Math.PI);
      ctx.fillStyle = ctx.strokeStyle = colour(judged ? verdict : "muted");
      if (judged) ctx.fill();
      else ctx.stroke();
    });
  }

  const chart = new Chart(
    box,
    {
      ...onClock(clock),
      series: [{}, line("muted", 1)],
      axes: [axis(clock.axis), valueAxis({ space: 24 })],
      y: () => [0, 1],
      hooks: { drawAxes: [overlay(paintBackdrop)], draw: [overlay(paintVerdicts)] },
      pick: (at) => pick(readings[at]),
      describe(at) {
        const { verdict, nonlinearity, tested } = readings[at];
        const found = `${tested ? "steady, last tested " : ""}${verdict}, ${fixed(nonlinearity, 2)}`;
        return `${words(stretch(clock, readings[at]))}: ${found}`;
      },
    },
    signal,
  );

  function draw(...shown) {
    [readings, events, picked] = shown;
    if (!readings.length) return chart.clear();
    const spans = readings.map(ends);
    const middles = spans.map(([from, to]) => (from + to) / 2);
    const degrees = readings.map((reading) => reading.nonlinearity);
    chart.show([middles, degrees], [spans[0][0], spans.at(-1)[1]]);
  }

  return { draw };
}
