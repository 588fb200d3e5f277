/** One channel of a stack: its samples, what was predicted, and the forecast. */

import { digitsFor, significant } from "../format.js";
import {
  around,
  axis,
  brokenLine,
  Chart,
  colour,
  line,
  onClock,
  overlay,
  RIGHT_MARGIN,
  valueAxis,
} from "./chart.js";
import { paintHealthy, paintLimits, paintMarks } from "./marks.js";

const OFF_SCALE = { auto: false }; // one wild prediction must not flatten the signal
const NEAR = 4; // times the signal's range, within which a limit is brought into view

/** The range of the signal and its `limits()`, held until it is left or is much too wide. */
function steadyRange(limits) {
  let held = [0, 0];
  return (_, least, greatest) => {
    const far = NEAR * (greatest - least);
    const near = limits().filter(
      (limit) => limit !== null && least - far < limit && limit < greatest + far,
    );
    const [low, high] = [Math.min(least, ...near), Math.max(greatest, ...near)];
    const wanted = around(low, high);
    const reach = wanted[1] - wanted[0];
    if (low < held[0] || high > held[1] || reach < 0.6 * (held[1] - held[0]))
      held = [wanted[0] - 0.08 * reach, wanted[1] + 0.08 * reach];
    return held;
  };
}

/** An interval as upright strips. Filling its jagged outline instead is slow without a GPU. */
function paintInterval({ ctx, x, y, top, height }, [across, upper, lower]) {
  ctx.fillStyle = colour("band");
  const between = (i, other) => {
    const neighbour = upper[other] === null ? undefined : across[other];
    return Math.round(x((across[i] + (neighbour ?? across[i])) / 2));
  };
  const inside = (value) => Math.min(top + height, Math.max(top, y(value)));
  for (let i = 0; i < across.length;) {
    const left = between(i, i - 1);
    let [high, low, right] = [-Infinity, Infinity, left];
    for (; right === left && i < across.length; i++) {
      high = Math.max(high, upper[i] ?? high);
      low = Math.min(low, lower[i] ?? low);
      right = upper[i] === null ? NaN : between(i, i + 1);
    }
    if (high > low) ctx.fillRect(left, inside(high), right - left, inside(low) - inside(high));
  }
}

/** The options that the charts of a stack share, so that they line up. */
const stacked = ({ clock, gutter }, across, upright) => ({
  ...onClock(clock),
  pxAlign: 0, // snapping to pixels makes a scrolling line shiver
  padding: [8, RIGHT_MARGIN, across.size === 0 ? 6 : 0, 0],
  axes: [
    axis({ ...clock.axis, ...across }),
    valueAxis({ space: 15, size: (_, labels) => gutter(labels), ...upright }),
  ],
});

const UNLABELLED = { size: 0, values: () => [] };

/**
 * Takes the columns x, upper, lower, prediction, value and forecast. `notes()` gives the channel's
 * alarms as `marks`, its `limits` and the `healthy` period.
 */
export function laneChart(box, stack, notes) {
  const chart = new Chart(
    box,
    {
      ...stacked(stack, UNLABELLED),
      series: [
        {},
        { show: false },
        { show: false },
        line("accent", 1, OFF_SCALE),
        brokenLine("ink"),
        line("accent", 1.5, { ...OFF_SCALE, dash: [5, 3] }),
      ],
      y: steadyRange(() => notes().limits),
      hooks: {
        drawAxes: [
          overlay((canvas) => {
            const { marks, healthy } = notes();
            if (healthy) paintHealthy(canvas, healthy);
            paintMarks(canvas, marks);
            paintInterval(canvas, chart.plot.data);
          }),
        ],
        draw: [overlay((canvas) => paintLimits(canvas, notes().limits))],
      },
    },
    stack.signal,
  );
  return chart;
}

/** A value with as many digits as the chart's scale can tell apart. */
export function figureOn(chart, value) {
  const { min, max } = chart.plot.scales.y;
  return significant(value, digitsFor(min, max));
}

/** Takes the columns x and score. */
export function surpriseChart(box, stack) {
  const y = (_, low, high) => [0, Math.max(4, 2 * Math.ceil(high / 2))];
  const options = { ...stacked(stack, UNLABELLED), series: [{}, brokenLine("muted")], y };
  return new Chart(box, options, stack.signal);
}

/** The clock under a stack. Takes the ends of the range, and a zero for each. */
export function clockChart(box, stack) {
  const bare = { grid: { show: false } };
  const options = stacked(stack, bare, { ...bare, values: () => [] });
  options.padding[0] = 0;
  return new Chart(
    box,
    { ...options, series: [{}, { show: false }], y: () => [0, 1] },
    stack.signal,
  );
}
