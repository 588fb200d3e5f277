/**
 * What a source gives a stack to draw. A slice has rising places `x`, their usual `step`, and
 * `get(field, position, column)`, which is null where there is nothing. The fields are `value`,
 * `predicted`, `lower`, `upper` and `score`; in an outline `value`, `least` and `greatest`; and ahead
 * of the last row `forecast`, `lower` and `upper`.
 */

/** How many of the rising `places` lie before `x`. */
export function rank(places, x) {
  let [low, high] = [0, places.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (places[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The positions that cover a range, and some beyond it for lines and the cursor to reach. */
export const covering = (places, [from, to]) => [
  Math.max(0, rank(places, from) - 2),
  Math.min(places.length, rank(places, to) + 2),
];

/** The positions of rising places. Of those that a clock went through twice, the later stay. */
export function rising(places) {
  const kept = [];
  places.forEach((place, i) => {
    while (place < places[kept.at(-1)]) kept.pop();
    kept.push(i);
  });
  return kept;
}

/** The median of the last steps between places. */
export function usualStep(places, last = 64) {
  const recent = Array.from(places.slice(-last - 1));
  const steps = recent.slice(1).map((place, i) => place - recent[i]);
  return steps.sort((a, b) => a - b)[steps.length >> 1];
}

/** One column's number in a row, which for a signal with no channels is the number itself. */
export function cell(row, column) {
  const number = (typeof row === "number" ? row : row?.[column]) ?? null;
  return Number.isNaN(number) ? null : number;
}

/** Rows of a session, in the order of their places `x`, each with what was predicted for it. */
export class Rows {
  #columns = { x: [], value: [], score: [], predicted: [], lower: [], upper: [] };
  /** What was predicted for the row to come. */
  #ahead = [];

  get x() {
    return this.#columns.x;
  }

  /** Adds a `page` of the server's, where a prediction is in the row before its own. */
  add(page, places) {
    const { x, value, score, predicted, lower, upper } = this.#columns;
    places.forEach((place, i) => {
      if (place < x.at(-1)) this.#cut(rank(x, place)); // the sender's clock was set back
      const late = page.rows?.[i] === null; // and so was never predicted
      x.push(place);
      value.push(page.values[i]);
      score.push(page.score[i]);
      [predicted, lower, upper].forEach((column, k) => column.push(late ? null : this.#ahead[k]));
      if (!late) this.#ahead = [page.next[i], page.lower[i], page.upper[i]];
    });
    return this;
  }

  /** Lets go of all but so many of the last rows. */
  keep(count) {
    for (const column of Object.values(this.#columns)) column.splice(0, column.length - count);
    if (!count) this.#ahead = [];
  }

  #cut(length) {
    for (const column of Object.values(this.#columns)) column.splice(length);
  }

  /** Takes `others` in place of the rows up to their last. */
  mend(others) {
    const replaced = this.x.findLastIndex((place) => place <= others.x.at(-1)) + 1;
    for (const [name, column] of Object.entries(this.#columns))
      column.splice(0, replaced, ...others.#columns[name]);
  }

  slice(range, step) {
    const [start, stop] = covering(this.x, range);
    const cut = Object.entries(this.#columns).map(([name, all]) => [name, all.slice(start, stop)]);
    const columns = Object.fromEntries(cut);
    return { x: columns.x, step, get: (field, i, column) => cell(columns[field]?.[i], column) };
  }
}

/** A slice that goes on into the `forecast`, as far as that lies between `last` and `end`. */
export function withForecast(slice, forecast, last, end) {
  const rows = slice.x.length;
  if (!forecast || end <= last) return { ...slice, rows };
  const first = rank(forecast.x, last + slice.step * 1e-6);
  const fields = { forecast: forecast.values, lower: forecast.lower, upper: forecast.upper };
  return {
    ...slice,
    rows,
    x: [...slice.x, ...forecast.x.slice(first, rank(forecast.x, end) + 1)],
    get: (field, i, column) =>
      i < rows ? slice.get(field, i, column) : cell(fields[field]?.[first + i - rows], column),
  };
}

/** A line that visits the least and the greatest of each stretch looks like all of its samples. */
export function outlineSlice(places, extremeOf) {
  return {
    outlined: true,
    x: places.flatMap((place) => [place, place]),
    step: usualStep(places, places.length) ?? Infinity,
    get(field, i, column) {
      // Every other stretch is drawn downwards, which leaves no slanted line between two.
      const name = field === "value" ? ((i + 1) & 2 ? "greatest" : "least") : field;
      return name === "least" || name === "greatest" ? extremeOf(name, i >> 1, column) : null;
    },
  };
}
