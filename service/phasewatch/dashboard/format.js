/** Numbers and the server's terms, as people read them. */

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const UNITS = [
  ["years", 365.25 * 86_400],
  ["days", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
  ["ms", 1e-3],
];
const YEAR = 365.2425 * 86_400;
/** The units of the server's durations. */
const SECONDS = { us: 1e-6, ms: 1e-3, s: 1, m: 60, min: 60, h: 3600, d: 86_400, w: 604_800 };
Object.assign(SECONDS, { mo: YEAR / 12, q: YEAR / 4, y: YEAR });

export const count = (number) => whole.format(number);

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const fixed = (number, digits) => number?.toFixed(digits) ?? "–";

/** A sample in any units. */
export function significant(number, digits = 6) {
  if (number === null || number === undefined) return "–";
  const rounded = Number(number.toPrecision(digits));
  const size = Math.abs(rounded);
  return size >= 1e12 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

/** The digits that tell apart the values between `low` and `high`, however far from zero. */
export function digitsFor(low, high) {
  const offset = Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low));
  return Math.min(15, Math.max(4, 4 + Math.ceil(offset || 0)));
}

/** A length of time, roughly: "12 min", or if it is `fine` also "3.4 h". */
export function duration(seconds, fine = true) {
  const [unit, size] =
    UNITS.find(([, size]) => seconds >= (size > 1 ? 2 * size : size)) ?? UNITS.at(-1);
  const number = seconds / size;
  return `${fine && number < 10 ? significant(number, 2) : count(number)} ${unit}`;
}

/** The length of a duration that the server has taken, such as "1h30m". */
export function secondsIn(text) {
  const parts = [...text.matchAll(/([\d.]+) ?([a-z]+)/g)];
  return parts.reduce((sum, [, number, unit]) => sum + number * SECONDS[unit], 0);
}

export function ago(seconds) {
  if (seconds <= -60) return `${duration(-seconds, false)} ahead`;
  return seconds < 2 ? "just now" : `${duration(seconds, false)} ago`;
}

/** A few names, and how many more there are. */
export function some(names, most = 3) {
  const rest = names.length - most;
  return rest > 1 ? `${names.slice(0, most).join(", ")} and ${rest} more` : names.join(", ");
}

/** `became_nonlinear` as "Became nonlinear". */
export const words = (term) => capitalised(term.replaceAll("_", " "));

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An error's message as a sentence. */
export const sentence = (text) => capitalised(text) + (/[.?]$/.test(text) ? "" : ".");

/** A verdict's summary, for a place where the verdict itself stands beside it. */
export const reasonIn = (summary) =>
  capitalised(summary.replace(/^(?:\w*linear|Inconclusive)( \(.*?\))?: (.*)\.$/is, "$2$1."));

/** The pieces that there are, on one line. */
export const joined = (...pieces) => pieces.filter(Boolean).join(" · ");

/** Labels as the filters take them: "site=north". */
export const pairs = (labels) => Object.entries(labels ?? {}).map((pair) => pair.join("="));
