/** A stack's charts: one for each column, the surprise and the clock, all lined up. */

import { AXIS_WIDTH, RIGHT_MARGIN, widthOf } from "../charts/chart.js";
import { clockChart, figureOn, laneChart, surpriseChart } from "../charts/lane.js";
import { fixed, joined } from "../format.js";
import { append, write } from "../template.js";

const GAP = 5; // usual steps with no row, across which no line is drawn
const FIELDS = ["upper", "lower", "predicted", "value", "forecast"];

/** A slice's positions in order, with null at each gap, and their places. */
function withGaps({ x, step, outlined }) {
  const [order, places, stride] = [[], [], outlined ? 2 : 1];
  const stepTo = (i) => x[i] - x[i - 1] || step;
  x.forEach((place, i) => {
    // Where the pace is slower for a while, its steps are no gaps.
    const pace = Math.max(step, Math.min(stepTo(i - stride), stepTo(i + stride)));
    if (stepTo(i) > GAP * pace) {
      order.push(null);
      places.push((place + x[i - 1]) / 2);
    }
    order.push(i);
    places.push(place);
  });
  return [order, places];
}

export class Lanes {
  #gutter = AXIS_WIDTH;
  #lanes;
  #stack;
  #source;
  #parts;
  #surprise;
  #clock;
  #printing = false;

  /** `notes(name)` is what `laneChart` draws behind a channel. `redraw(atOnce)` asks for a `draw`. */
  constructor(parts, source, { notes, redraw, signal }) {
    const gutter = (labels) => {
      if (widthOf(labels) > this.#gutter) redraw();
      return (this.#gutter = Math.max(this.#gutter, widthOf(labels)));
    };
    this.#stack = { clock: source.clock, gutter, signal };
    this.#source = source;
    this.#parts = parts;
    this.#lanes = source.names.map((name, column) => {
      const lane = { ...append(parts.lanes, "lane"), column, notes: () => notes(name) };
      lane.name.textContent = name;
      const unit = source.units?.[column];
      const input = column >= source.channels.length;
      lane.unit.textContent = joined(!name.endsWith(`[${unit}]`) && unit, input && "input");
      return lane;
    });
    // Of hundreds of lanes, only those in sight get a chart and are drawn.
    const observer = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries)
          this.#lanes.find(({ row }) => row === target).inSight = isIntersecting;
        redraw();
      },
      { rootMargin: "200px" },
    );
    for (const { row } of this.#lanes) observer.observe(row);
    signal.addEventListener("abort", () => observer.disconnect());
    const print = ({ type }) => {
      this.#printing = type === "beforeprint";
      redraw(true);
    };
    for (const type of ["beforeprint", "afterprint"]) addEventListener(type, print, { signal });
    parts.surpriseLane.hidden = !source.live;
    this.#surprise = source.live && surpriseChart(parts.surprise, this.#stack);
    this.#clock = clockChart(parts.clock, this.#stack);
  }

  /** Shows only the lanes whose name passes `test`. */
  choose(test) {
    for (const { row, name } of this.#lanes) row.hidden = !test(name.textContent);
    const shown = this.#lanes.filter(({ row }) => !row.hidden).length;
    this.#parts.lanes.dataset.size = shown < 2 ? "tall" : shown < 5 ? "medium" : "short";
  }

  /** Puts the lanes of these channels on top, in this order. */
  lead(names) {
    const leaders = new Set(names.map((name) => this.#lanes[this.#source.names.indexOf(name)]));
    const ordered = [...leaders, ...this.#lanes.filter((lane) => !leaders.has(lane))];
    this.#parts.lanes.append(...ordered.flatMap((lane) => lane?.row ?? []));
  }

  /** The left edge and the width of the plots, in pixels from the stack's left. */
  get plots() {
    return [this.#gutter, this.#parts.stack.clientWidth - this.#gutter - RIGHT_MARGIN];
  }

  get #drawn() {
    return this.#lanes.filter(({ row, inSight }) => !row.hidden && (inSight || this.#printing));
  }

  draw(slice, range) {
    const [order, places] = withGaps(slice);
    for (const lane of this.#drawn) {
      const columns = FIELDS.map((field) =>
        order.map((i) => (i === null ? i : slice.get(field, i, lane.column))),
      );
      lane.chart ??= laneChart(lane.box, this.#stack, lane.notes);
      this.#show(lane.chart, [places, ...columns], range);
    }
    this.#show(this.#clock, [range, [0, 0]], range);
    if (!this.#surprise) return;
    const scores = order.map((i) => (i === null ? i : this.#score(slice, i)));
    this.#show(this.#surprise, slice.outlined ? [[], []] : [places, scores], range);
  }

  /** Writes the figures of the slice's row `at` above each lane. */
  read(slice, at) {
    for (const { chart, readout, column } of this.#drawn) {
      const figure = (field) => figureOn(chart, slice.get(field, at, column));
      const has = (field) => slice.get(field, at, column) !== null;
      if (at === null || !chart) {
        write(readout, "");
        continue;
      }
      const bounds = has("lower") ? ` (${figure("lower")} to ${figure("upper")})` : "";
      const predicted = has("predicted") ? `, predicted ${figure("predicted")}${bounds}` : "";
      if (at >= slice.rows)
        write(readout, has("forecast") ? `Forecast ${figure("forecast")}${bounds}` : "");
      else if (slice.outlined) write(readout, `${figure("least")} to ${figure("greatest")}`);
      else write(readout, (has("value") ? figure("value") : "Missing") + predicted);
    }
    const scored = this.#surprise && at !== null && at < slice.rows && !slice.outlined;
    write(this.#parts.score, scored ? fixed(this.#score(slice, at), 2) : "");
  }

  /** The greatest surprise among a row's channels. */
  #score(slice, at) {
    let most = null;
    for (let column = 0; column < this.#source.channels.length; column++) {
      const score = slice.get("score", at, column);
      if (score !== null && score >= most) most = score;
    }
    return most;
  }

  #show(chart, columns, range) {
    chart.show(columns, range);
    if (chart.gutter !== this.#gutter) chart.plot.redraw(false, true);
    chart.gutter = this.#gutter;
  }
}
