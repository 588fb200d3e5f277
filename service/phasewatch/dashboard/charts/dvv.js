/**
 * The DVV plot and the DVV scatter diagram of Gautama, Mandic and Van Hulle, Physica D 190 (2004).
 * Both show target variances: of the signal, and the mean and deviation of its surrogates'.
 */

import { fixed } from "../format.js";
import { axis, Chart, colour, line, overlay, unseen, valueAxis } from "./chart.js";

/** The radii at which both curves are defined. */
function pointsOf(curve) {
  const points = (curve?.distance ?? []).map((distance, i) => ({
    distance,
    signal: curve.variance[i],
    mean: curve.surrogate_mean[i],
    deviation: curve.surrogate_std[i],
  }));
  return points.filter((point) => Object.values(point).every((figure) => figure !== null));
}

const ceiling = (points) =>
  1.05 *
  Math.max(1, ...points.flatMap(({ signal, mean, deviation }) => [signal, mean + deviation]));

const upright = (label) => valueAxis({ label, size: 32 });

export function curveChart(box, signal) {
  let points = [];
  const dots = { points: { show: true, size: 5, fill: () => colour("ink") } };
  const chart = new Chart(
    box,
    {
      series: [{}, unseen(), unseen(), line("muted", 1.5), line("ink", 1.5, dots)],
      bands: [{ series: [1, 2], fill: () => colour("wash") }],
      axes: [axis({ label: "Standardised distance", space: 50 }), upright("Target variance")],
      y: () => [0, ceiling(points)],
      describe(at) {
        const [distance, signal, mean] = Object.values(points[at]).map((one) => fixed(one, 2));
        return `At ${distance}: signal ${signal}, surrogates ${mean}`;
      },
    },
    signal,
  );

  function draw(curve) {
    points = pointsOf(curve);
    if (!points.length) return chart.clear();
    const rows = points.map(({ distance, signal, mean, deviation }) => [
      distance,
      mean + deviation,
      mean - deviation,
      mean,
      signal,
    ]);
    const columns = rows[0].map((_, column) => rows.map((row) => row[column]));
    chart.show(columns, [curve.distance[0], curve.distance.at(-1)]);
  }

  return { draw };
}

export function scatterChart(box, signal) {
  let points = [];

  function paintPoints({ ctx, x, y, pixel }) {
    ctx.fillStyle = ctx.strokeStyle = colour("ink");
    for (const { signal, mean, deviation } of points) {
      const [across, high, low] = [x(signal), y(mean + deviation), y(mean - deviation)];
      ctx.fillRect(across - pixel / 2, high, pixel, low - high);
      for (const end of [high, low])
        ctx.fillRect(across - 3 * pixel, end - pixel / 2, 6 * pixel, pixel);
      ctx.beginPath();
      ctx.arc(across, y(mean), 2.25 * pixel, 0, 2 * Math.PI);
      ctx.fill();
    }
  }

  // uPlot wants its points in order across, which these need not be: it draws only the bisector.
  const chart = new Chart(
    box,
    {
      series: [{}, line("muted", 1, { dash: [5, 4] })],
      axes: [
        axis({ label: "Target variance of the signal", space: 50 }),
        upright("Of the surrogates"),
      ],
      y: () => [0, ceiling(points)],
      hooks: { draw: [overlay(paintPoints)] },
    },
    signal,
  );

  function draw(curve) {
    points = pointsOf(curve);
    const diagonal = [0, ceiling(points)];
    if (points.length) chart.show([diagonal, diagonal], diagonal);
    else chart.clear();
  }

  return { draw };
}
