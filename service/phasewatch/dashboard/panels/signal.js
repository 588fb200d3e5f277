/** A signal's channels, stacked on one clock, which can be zoomed and panned. */

import { currentAddress, remember } from "../addresses.js";
import { takeGestures } from "../charts/gestures.js";
import { Viewport } from "../charts/viewport.js";
import { words } from "../format.js";
import { rank, withForecast } from "../sources/slices.js";
import { append, write } from "../template.js";
import { isOpen } from "./alarm-list.js";
import { Lanes } from "./lanes.js";
import { NormalBar } from "./normal.js";

const GLIDE = 150; // ms
const FIRST_ROWS = 0.45; // in view of a live signal at first, for each pixel
const FIRST_SECONDS = 4; // but at least this long, or a fast signal is a blur
const MANY = 6; // columns, beyond which they can be searched
const LEAST_CONTEXT = 120; // rows on each side of an alarm
const LONGEST = 20; // times its way from the onset to the alarm, beyond which its end is left out
const SETTLED = 300; // ms without a change of the view, after which the address takes it

/** Whether what a contribution `expected` is in its channel's own units. */
const isLevel = ({ feature, quantity, kind, expected }) =>
  quantity === "value" &&
  ["value", "level", "relation"].includes(feature) &&
  kind !== "limit" &&
  expected !== null;

const calm = matchMedia("(prefers-reduced-motion: reduce)");

export class SignalPanel {
  /** The healthy period and the limits. */
  normal;
  #alarms = [];
  #noting;
  #viewport;
  #lanes;
  #source;
  #parts;
  #signal;
  #slice;
  #range;
  /** How far across the plots the cursor is, or null. */
  #cursor = null;
  /** The newest place in view, and the point between it and the last row that it is led by. */
  #edge = -Infinity;
  #lead = -Infinity;
  #drawnAt = 0;
  #frame = 0;
  /** What sets the view, once the source has enough rows to know its step. */
  #arrange;

  constructor(parent, source, signal) {
    const parts = (this.#parts = append(parent, "signal"));
    const viewport = (this.#viewport = new Viewport(source));
    this.#source = source;
    this.#signal = signal;
    this.#lanes = new Lanes(parts, source, {
      signal,
      notes: (name) => this.#notes(name),
      redraw: (atOnce) => (atOnce ? this.#draw() : this.redraw()),
    });
    this.normal = new NormalBar(parts, source, {
      redraw: () => this.redraw(),
      inView: () => this.#range,
      hold: () => viewport.hold(),
    });
    source.onchange = () => this.redraw();
    parts.predictions.hidden = parts.follow.hidden = !source.live;
    parts.find.hidden = source.names.length <= MANY;
    parts.find.oninput = () => {
      const wanted = parts.find.value.trim().toLowerCase();
      this.choose((name) => name.toLowerCase().includes(wanted));
    };
    this.choose(() => true);
    this.#offerControls();
    if (source.live)
      this.#arrange = () => {
        const rows = FIRST_ROWS * parts.stack.clientWidth;
        const fast = source.clock.dated ? FIRST_SECONDS / source.step : 0;
        viewport.span = source.step * Math.min(source.capacity, Math.max(rows, fast));
      };
  }

  /** Goes back to the view that the address notes, and says whether there is one. */
  resume() {
    const { query } = currentAddress();
    const [span, end] = [Number(query.get("span")), parseFloat(query.get("end"))];
    if (span > 0) this.#arrange = () => Object.assign(this.#viewport, { span, end: end || null });
    return span > 0;
  }

  /** Puts these channels on top, in this order. */
  lead(names) {
    this.#lanes.lead(names);
    this.redraw();
  }

  /** Shows only the channels whose name passes `test`. */
  choose(test) {
    this.#lanes.choose(test);
    this.redraw();
  }

  mark(alarms) {
    const { clock } = this.#source;
    this.#alarms = alarms.map((alarm) => ({
      channels: alarm.channels,
      // One alarm's chart can also show what was expected; a line for each of many would clutter it.
      contributions: alarms.length === 1 ? alarm.contributions : [],
      from: clock.at(alarm, "onset"),
      to: isOpen(alarm) ? null : clock.at(alarm, "end"),
    }));
    this.#parts.expected.hidden = !this.#alarms[0]?.contributions.some(isLevel);
    this.redraw();
  }

  /** Brings an alarm or a drift event into view, with what came before and after its onset. */
  reveal(finding) {
    if (this.#parts.find.value) {
      this.#parts.find.value = "";
      this.choose(() => true);
    }
    this.lead(finding.channels ?? [finding.channel]);
    this.#arrange = () => {
      const { clock, step, extent } = this.#source;
      const onset = clock.at(finding, "onset");
      const lag = Math.max(clock.at(finding, "index") - onset, LEAST_CONTEXT * step);
      const end =
        finding.end === null ? extent[1] : clock.at(finding, finding.end ? "end" : "index");
      const whole = finding.kind === "trend" || end - onset < LONGEST * lag;
      const reach = whole ? Math.max(lag, end - onset) : lag;
      this.#viewport.show(onset - reach, onset + 1.5 * reach);
    };
    this.redraw();
  }

  focus() {
    this.#parts.stack.focus({ preventScroll: true });
    this.#parts.card.scrollIntoView({ block: "start" });
  }

  redraw() {
    this.#frame ||= requestAnimationFrame((now) => this.#advance(now));
  }

  #offerControls() {
    const [parts, viewport, source] = [this.#parts, this.#viewport, this.#source];
    const acting =
      (action) =>
      (...given) => {
        if (!this.#range) return;
        this.#arrange = undefined;
        action(...given);
        this.#draw();
        clearTimeout(this.#noting);
        this.#noting = setTimeout(() => {
          if (!this.#signal.aborted) remember({ span: viewport.span, end: viewport.end });
        }, SETTLED);
      };
    const controls = {
      shareAt: (clientX) => {
        const [left, width] = this.#lanes.plots;
        return (clientX - parts.stack.getBoundingClientRect().left - left) / width;
      },
      point: (share) => {
        this.#cursor = share === null || share < 0 || share > 1 ? null : share;
        this.#read();
      },
      select: (...shares) => {
        const [from, to] = this.#range ?? [];
        return this.normal.select(shares.map((share) => from + share * (to - from)));
      },
      zoom: acting((factor, share) => viewport.zoom(factor, share)),
      pan: acting((share) => viewport.pan(share)),
      step: acting((rows) => this.#step(rows)),
      jump: acting((toEnd) => {
        viewport.hold();
        viewport.end = toEnd ? null : source.extent[0];
      }),
    };
    takeGestures(parts.stack, controls);
    parts.closer.onclick = () => controls.zoom(0.5);
    parts.wider.onclick = () => controls.zoom(2);
    parts.earlier.onclick = () => controls.pan(-0.5);
    parts.later.onclick = () => controls.pan(0.5);
    parts.follow.onclick = acting(() =>
      viewport.following ? viewport.hold() : (viewport.end = null),
    );
    const spans = Object.entries({ ...source.clock.spans, Everything: Infinity });
    parts.span.append(...spans.map(([text, span]) => new Option(text, span)));
    parts.span.onchange = acting(() => {
      const [from, to] = this.#range;
      viewport.span = Number(parts.span.value);
      if (viewport.span === Infinity) viewport.showAll();
      else if (!viewport.following) viewport.end = (from + to + viewport.span) / 2;
    });
  }

  /** Moves the cursor by rows, and the view with it at an edge. */
  #step(rows) {
    const { x, outlined, rows: count } = this.#slice;
    const [from, to] = this.#range;
    const at = this.#pointed() ?? Math.max(0, Math.min(count, rank(x, to)) - 1);
    const place = x[this.#cursor === null ? at : at + (outlined ? 2 : 1) * rows] ?? x[at];
    if (place === undefined) return;
    this.#viewport.hold();
    const [start, stop] = this.#viewport.range();
    this.#viewport.shift(Math.min(0, place - start) + Math.max(0, place - stop));
    this.#cursor = (place - this.#viewport.range()[0]) / (to - from);
    this.#parts.figures.ariaLive = "polite";
  }

  #notes(name) {
    const isMine = (part) => part.channel === name && isLevel(part);
    const marks = this.#alarms
      .filter(({ channels }) => !channels.length || channels.includes(name))
      .map(({ from, to, contributions }) => ({
        from,
        to: to ?? this.#source.extent[1],
        expected: contributions.find(isMine)?.expected,
      }));
    return { marks, healthy: this.normal.period, limits: this.normal.limitsOf(name) };
  }

  /** Rows come in bursts, ten a second. Two lags in a row turn those steps into even motion. */
  #advance(now) {
    this.#frame = 0;
    const { extent, step } = this.#source;
    if (!extent || this.#signal.aborted) return;
    this.#arrange?.();
    if (extent[1] > extent[0]) this.#arrange = undefined;
    const { following, span } = this.#viewport;
    const [newest, elapsed] = [extent[1], now - this.#drawnAt];
    if (calm.matches && following && elapsed < 1000) return this.redraw();
    const pull = 1 - Math.exp(-Math.min(elapsed, 100) / GLIDE);
    this.#lead += pull * (newest - this.#lead);
    this.#edge += pull * (this.#lead - this.#edge);
    const behind = (newest - this.#edge) / span;
    const gliding = following && !calm.matches && span <= this.#source.capacity * step;
    if (gliding && behind > 1e-4 && behind < 1) this.redraw();
    else this.#edge = this.#lead = newest;
    this.#drawnAt = now;
    this.#draw();
  }

  #draw() {
    const [parts, viewport, source] = [this.#parts, this.#viewport, this.#source];
    if (!source.extent) return;
    const range = (this.#range = viewport.range(Math.max(this.#edge, source.extent[0])));
    this.#slice = withForecast(source.read(range), source.forecast, source.extent[1], range[1]);
    this.#lanes.draw(this.#slice, range);
    parts.healthy.hidden = !this.normal.period;
    source.foresee?.(range[1]);
    write(parts.follow, viewport.following ? "Pause" : "Follow");
    const listed = [...parts.span.options].find(({ value }) => Number(value) === viewport.span);
    write(parts.shown, source.clock.length(range[1] - range[0]));
    parts.shown.hidden = Boolean(listed);
    if (!(listed ?? parts.shown).selected) (listed ?? parts.shown).selected = true;
    queueMicrotask(() => this.#read()); // after the charts have found their scales
  }

  /** The position in the slice of the row nearest to the cursor. */
  #pointed() {
    const { x } = this.#slice;
    if (this.#cursor === null || !x.length) return null;
    const [from, to] = this.#range;
    const place = from + this.#cursor * (to - from);
    const after = Math.min(x.length - 1, rank(x, place));
    return place - x[after - 1] < x[after] - place ? after - 1 : after;
  }

  #read() {
    if (!this.#slice) return;
    const { cursor, moment, figures } = this.#parts;
    const at = this.#pointed();
    this.#lanes.read(this.#slice, at);
    cursor.hidden = at === null;
    if (at === null) return void (figures.ariaLive = null);
    const [[from, to], [left, width], place] = [this.#range, this.#lanes.plots, this.#slice.x[at]];
    const share = Math.min(1, Math.max(0, (place - from) / (to - from)));
    cursor.style.left = `${left + share * width}px`;
    moment.style.translate = `${-100 * share}%`;
    write(moment, words(this.#source.clock.place(place, true)));
  }
}
