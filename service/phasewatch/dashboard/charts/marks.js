/** Alarms and drift events on a chart. */

import { colour } from "./chart.js";

/** Shades each mark's stretch, `from` its onset `to` its end, and plants a flag at the onset. */
export function paintMarks({ ctx, x, pixel, top, left, width, height }, marks) {
  for (const { from, to } of marks) {
    const [onset, end] = [x(from), Math.min(x(to), left + width)];
    if (end < left || onset > left + width) continue;
    ctx.fillStyle = colour("alarm-wash");
    ctx.fillRect(Math.max(onset, left), top, end - Math.max(onset, left), height);
    if (onset < left) continue;
    ctx.fillStyle = colour("alarm");
    ctx.fillRect(onset - 0.75 * pixel, top, 1.5 * pixel, height);
    ctx.beginPath();
    ctx.moveTo(onset - 5 * pixel, top - 7 * pixel);
    ctx.lineTo(onset + 5 * pixel, top - 7 * pixel);
    ctx.lineTo(onset, top + pixel);
    ctx.fill();
  }
}
