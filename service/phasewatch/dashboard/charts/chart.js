/** What every chart shares: uPlot in the page's colours, at the size of its box. */

import { significant } from "../format.js";
import uPlot from "../vendor/uPlot.esm.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
export const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
export const AXIS_WIDTH = 46; // pixels
export const RIGHT_MARGIN = 24;

const colours = new Map();
dark.addEventListener("change", () => colours.clear());

/** A colour of the theme, by the name of its variable. */
export function colour(name) {
  if (!colours.has(name))
    colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

export const line = (name, width, options) => ({
  stroke: () => colour(name),
  width,
  points: { show: false },
  ...options,
});

/** A line with a dot for each sample that stands between missing ones, which no line would show. */
export function brokenLine(name) {
  function lonely({ data }, series) {
    const column = data[series];
    const found = [];
    for (let i = 0; i < column.length; i++)
      if (column[i] !== null && (column[i - 1] ?? column[i + 1] ?? null) === null) found.push(i);
    return found.length ? found : null;
  }
  return line(name, 1, {
    points: { show: false, filter: lonely, size: 3, fill: () => colour(name) },
  });
}

/** A series that counts for the scales, but is drawn by a band or by hand. */
export const unseen = () => line("muted", 0);

export const axis = (options) => ({
  stroke: () => colour("muted"),
  grid: { stroke: () => colour("grid"), width: 1 },
  ticks: { show: false },
  font: FONT,
  labelFont: FONT,
  labelSize: 16,
  gap: 5,
  size: 22,
  space: 80,
  values: (_, ticks) =>
    ticks.map((tick) => tick.toLocaleString("en", { maximumFractionDigits: 6 })),
  ...options,
});

export const widthOf = (labels) =>
  Math.max(AXIS_WIDTH, ...(labels ?? []).map((text) => 6.5 * text.length + 10));

/** An upright axis, for values in any units. It widens for long labels. */
export const valueAxis = (options) =>
  axis({
    space: 32,
    values: (_, ticks) => ticks.map((tick) => significant(tick, 14)),
    size: (_, labels) => widthOf(labels),
    ...options,
  });

/** The options of a chart whose axis across is `clock`'s. */
export const onClock = ({ dated, zone }) => ({
  time: Boolean(dated),
  ...(zone && { tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), zone) }),
});

/** Draws by hand inside the plot's area. `paint` gets the context, the two scales and a pixel. */
export const overlay = (paint) => (plot) => {
  const { ctx, bbox } = plot;
  const pixel = uPlot.pxRatio;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left - 4 * pixel, 0, bbox.width + 8 * pixel, bbox.top + bbox.height + 4 * pixel);
  ctx.clip();
  ctx.lineWidth = pixel;
  ctx.setLineDash([]);
  const [x, y] = ["x", "y"].map((scale) => (value) => plot.valToPos(value, scale, true));
  paint({ ctx, x, y, pixel, ...bbox });
  ctx.restore();
};

export class Chart {
  #box;
  #range = [0, 1];

  /**
   * `describe(position)` is the text for the point under the cursor, which the arrow keys move too,
   * and `pick(position)` is called for a click or Enter. The rest goes to uPlot.
   */
  constructor(box, { describe, pick, time = false, y, hooks, ...options }, signal) {
    const readout = Object.assign(document.createElement("div"), { className: "readout" });
    const read = ({ cursor: { idx } }) => (readout.textContent = idx === null ? "" : describe(idx));
    const size = () => ({ width: box.clientWidth, height: box.clientHeight });
    this.#box = box;
    this.plot = new uPlot(
      {
        ...size(),
        padding: [8, RIGHT_MARGIN, 0, 0],
        legend: { show: false },
        cursor: { show: Boolean(describe), y: false, points: { show: false }, drag: { x: false } },
        scales: { x: { time, range: () => this.#range }, y: { range: y } },
        hooks: { ...hooks, setCursor: describe ? [read] : [] },
        ...options,
      },
      options.series.map(() => []),
      box,
    );
    box.append(readout);
    if (describe) this.#takeKeys(readout, pick);
    if (pick) this.plot.over.onclick = ({ offsetX }) => pick(this.plot.posToIdx(offsetX));
    box.classList.add("empty");
    const observer = new ResizeObserver(() => this.plot.setSize(size()));
    observer.observe(box);
    dark.addEventListener("change", () => this.plot.redraw(), { signal });
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.plot.destroy();
    });
  }

  #takeKeys(readout, pick) {
    const [box, { plot }] = [this.#box, this];
    Object.assign(box, { tabIndex: 0, role: "application" });
    box.onfocus = () => (readout.ariaLive = "polite");
    box.onblur = () => {
      readout.ariaLive = null;
      plot.setCursor({ left: -10, top: -10 });
    };
    let at = Infinity;
    box.onkeydown = (event) => {
      const last = plot.data[0].length - 1;
      const wanted = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last, Enter: at };
      if (!(event.key in wanted) || last < 0) return;
      event.preventDefault();
      at = Math.max(0, Math.min(last, wanted[event.key]));
      plot.setCursor({ left: plot.valToPos(plot.data[0][at], "x"), top: 1 });
      if (event.key === "Enter") pick?.(at);
    };
  }

  /** Draws `columns`, the first of them across, over `range`. */
  show(columns, range) {
    this.#range = range;
    this.#box.classList.toggle("empty", !columns[0].length);
    this.plot.setData(columns);
  }

  clear() {
    this.show(
      this.plot.series.map(() => []),
      [0, 1],
    );
  }
}

/** A range with a margin around `low` and `high`, also where they are equal or unknown. */
export function around(low, high) {
  const margin = 0.06 * (high - low) || 0.01 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}
