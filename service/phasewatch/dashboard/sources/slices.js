/**
 * What a source gives a stack to draw. A slice has rising places `x`, their usual `step`, and
 * `get(field, position, column)`, which is null where there is nothing. The fields are `value`,
 * `predicted`, `lower`, `upper` and `score`, or in an outline `value`, `least` and `greatest`.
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

/** The positions that cover a range, with one more on each side so that lines reach its edges. */
export const covering = (places, [from, to]) => [
  Math.max(0, rank(places, from) - 1),
  Math.min(places.length, rank(places, to) + 1),
];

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

/** A slice of rows as the server gives them, where a prediction is in the row before its own. */
export function rowSlice(rows, range, step) {
  const [start, stop] = covering(rows.x, range);
  const fields = {
    value: [rows.values, start],
    score: [rows.score, start],
    predicted: [rows.next, start - 1],
    lower: [rows.lower, start - 1],
    upper: [rows.upper, start - 1],
  };
  return {
    x: rows.x.slice(start, stop),
    step,
    get: (field, i, column) => cell(fields[field][0][fields[field][1] + i], column),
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
