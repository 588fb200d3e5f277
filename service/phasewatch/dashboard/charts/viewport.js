/** The stretch of a signal that is in view. It knows nothing of the page. */

const AHEAD = 0.16; // the share of a live view that is left for the forecast
export const MOST_STEPS = 200; // of that forecast
const LEAST_ROWS = 10;

export class Viewport {
  /** How much is in view; Infinity for all that is kept. */
  span = Infinity;
  /** Where the view ends, or null while it follows the newest row. */
  end = null;
  #source;

  /** `source` has `extent`, the first and last place of its rows; `step` between them; and `live`. */
  constructor(source) {
    this.#source = source;
  }

  get following() {
    return this.end === null;
  }

  /** The ends of the view. A live one is led by `newest`, which may glide towards the last row. */
  range(newest = this.#source.extent[1]) {
    const { extent, step, live } = this.#source;
    const [first, last] = extent;
    const ahead = (span) => (live ? Math.min(AHEAD * span, MOST_STEPS * step) : 0);
    const all = Math.max(last - first + ahead((last - first) / (1 - AHEAD)), LEAST_ROWS * step);
    const span = this.span === Infinity || !live ? Math.min(this.span, all) : this.span;
    const end = Math.min(this.end ?? newest + ahead(span), last + ahead(span));
    const start = Math.max(first, end - span);
    return [start, start + span];
  }

  show(from, to) {
    this.span = Math.max(to - from, LEAST_ROWS * this.#source.step);
    this.end = (from + to + this.span) / 2;
  }

  /** Multiplies the span, keeping the place that is this `share` of the way across where it is. */
  zoom(factor, share) {
    const [from, to] = this.range();
    const { extent, step } = this.#source;
    const span = Math.max(factor * (to - from), LEAST_ROWS * step);
    if (share !== undefined || !this.following)
      this.end = to + (1 - (share ?? 0.5)) * (span - (to - from));
    this.span = span;
    if (factor > 1 && span >= extent[1] - extent[0]) this.showAll();
  }

  /** Moves by a distance, and keeps the span. */
  shift(distance) {
    const [from, to] = this.range();
    if (this.span === Infinity) this.span = to - from;
    this.end = to + distance;
  }

  /** Moves by a share of the span. */
  pan(share) {
    const [from, to] = this.range();
    this.shift(share * (to - from));
  }

  hold() {
    this.pan(0);
  }

  showAll() {
    [this.span, this.end] = [Infinity, null];
  }
}
