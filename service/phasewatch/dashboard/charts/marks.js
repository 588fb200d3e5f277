/** What is drawn behind a signal: alarms, drift events, the healthy period and limits. */

import { significant } from "../format.js";
import { colour, FONT } from "./chart.js";

/** Shades each mark's stretch, `from` its onset `to` its end, and plants a flag at the onset. */
export function paintMarks({ ctx, x, y, pixel, top, left, width, height }, marks) {
  for (const { from, to, expected = null } of marks) {
    const [onset, end] = [x(from), Math.min(x(to), left + width)];
    if (end < left || onset > left + width) continue;
    ctx.fillStyle = colour("alarm-wash");
    ctx.fillRect(Math.max(onset, left), top, end - Math.max(onset, left), height);
    ctx.fillStyle = colour("alarm");
    if (expected !== null) paintDashes(ctx, Math.max(onset, left), end, y(expected), pixel);
    if (onset < left) continue;
    ctx.fillRect(onset - 0.75 * pixel, top, 1.5 * pixel, height);
    ctx.beginPath();
    ctx.moveTo(onset - 5 * pixel, top - 7 * pixel);
    ctx.lineTo(onset + 5 * pixel, top - 7 * pixel);
    ctx.lineTo(onset, top + pixel);
    ctx.fill();
  }
}

export function paintHealthy({ ctx, x, top, left, width, height }, period) {
  const [from, to] = period.map((place) => Math.min(left + width, Math.max(left, x(place))));
  ctx.fillStyle = colour("healthy-wash");
  ctx.fillRect(from, top, to - from, height);
}

/** A limit that lies beyond the scale is named at that edge, with no line. */
export function paintLimits({ ctx, y, pixel, top, left, width, height }, limits) {
  Object.assign(ctx, { font: FONT.replace(/\d+/, (size) => size * pixel), textAlign: "left" });
  ctx.textBaseline = "middle";
  limits.forEach((limit, isHigh) => {
    if (limit === null) return;
    const level = y(limit);
    const beyond = level < top ? " ↑" : level > top + height ? " ↓" : "";
    ctx.fillStyle = colour("error");
    if (!beyond) paintDashes(ctx, left, left + width, level, pixel);
    const label = `${isHigh ? "High" : "Low"} limit ${significant(limit)}${beyond}`;
    const place = Math.min(top + height - 6 * pixel, Math.max(top + 2 * pixel, level));
    const across = left + (beyond && !isHigh ? width / 2 : 6 * pixel);
    const breadth = ctx.measureText(label).width + 6 * pixel;
    ctx.fillStyle = colour("card");
    ctx.fillRect(across - 3 * pixel, place - 7 * pixel, breadth, 14 * pixel);
    ctx.fillStyle = colour("error");
    ctx.fillText(label, across, place);
  });
}

function paintDashes(ctx, from, to, level, pixel) {
  for (let x = from; x < to; x += 9 * pixel)
    ctx.fillRect(x, level - 0.6 * pixel, Math.min(5 * pixel, to - x), 1.2 * pixel);
}
