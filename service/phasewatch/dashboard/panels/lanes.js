/** A stack's charts: one for each column, the surprise and the clock, all lined up. */

import { AXIS_WIDTH, RIGHT_MARGIN, widthOf } from "../charts/chart.js";
import { clockChart, figureOn, laneChart, surpriseChart } from "../charts/lane.js";
import { fixed, joined } from "../format.js";
import { cell } from "../sources/slices.js";
import { append, write } from "../template.js";

const GAP = 5; // usual steps with no row, across which no line is drawn
const FIELDS = ["upper", "lower", "predicted", "value"];

/** A slice's positions in order, with null at each gap, and their places. */
function withGaps({ x, step }) {
  const [order, places] = [[], []];
  x.forEach((place, i) => {
    if (place - x[i - 1] > GAP * step) {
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

  /** `marks(name)` are a channel's alarms. `redraw(atOnce)` asks for a call of `draw`. */
  constructor(parts, source, { marks, redraw, signal }) {
    const gutter = (labels) => {
      if (widthOf(labels) > this.#gutter) redraw();
      return (this.#gutter = Math.max(this.#gutter, widthOf(labels)));
    };
    this.#stack = { clock: source.clock, gutter, signal };
    this.#source = source;
    this.#parts = parts;
    this.#lanes = source.names.map((name, column) => {
      const lane = { ...append(parts.lanes, "lane"), column, marks: () => marks(name) };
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

  /** The left edge and the width of the plots, in pixels from the stack's left. */
  get plots() {
    return [this.#gutter, this.#parts.stack.clientWidth - this.#gutter - RIGHT_MARGIN];
  }

  get #drawn() {
    return this.#lanes.filter(({ row, inSight }) => !row.hidden && (inSight || this.#printing));
  }

  draw(slice, range) {
    const [order, places] = withGaps(slice);
    const { forecast, extent } = this.#source;
    const foreseen = [...(forecast?.x.keys() ?? [])].filter((i) => forecast.x[i] > extent[1]);
    const x = [...places, ...foreseen.map((i) => forecast.x[i])];
    const past = (field, column) =>
      order.map((i) => (i === null ? i : slice.get(field, i, column)));
    const future = (field, column) => foreseen.map((i) => cell(forecast[field]?.[i], column));
    for (const lane of this.#drawn) {
      const known = FIELDS.map((name) => [
        ...past(name, lane.column),
        ...future(name, lane.column),
      ]);
      const ahead = [...order.map(() => null), ...future("values", lane.column)];
      lane.chart ??= laneChart(lane.box, this.#stack, lane.marks);
      this.#show(lane.chart, [x, ...known, ahead], range);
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
      if (at === null || !chart) write(readout, "");
      else if (slice.outlined) write(readout, `${figure("least")} to ${figure("greatest")}`);
      else {
        const bounds = has("lower") ? ` (${figure("lower")} to ${figure("upper")})` : "";
        const predicted = has("predicted") ? `, predicted ${figure("predicted")}${bounds}` : "";
        write(readout, (has("value") ? figure("value") : "Missing") + predicted);
      }
    }
    const scored = this.#surprise && at !== null && !slice.outlined;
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
