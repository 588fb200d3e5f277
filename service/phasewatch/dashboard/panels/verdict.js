/** One window's verdict, with its reason beside it, and the DVV diagrams that it rests on. */

import { curveChart, scatterChart } from "../charts/dvv.js";
import { fixed, reasonIn, sentence, significant, words } from "../format.js";
import { client } from "../server.js";
import { append, fill, write } from "../template.js";

/** Tests a channel's samples in a window afresh, as the monitor did. Notes count from `start`. */
export async function analyseWindow(source, channel, window, signal) {
  const { values, times } = await source.samples(channel, window);
  // Rows from before a session had times have none, or share that of their arrival.
  const timed = times?.every((time, i) => time !== null && (i === 0 || time > times[i - 1]));
  const { method, dimension, delay, conditioning, skip } = source.session?.monitor ?? {};
  const { start, decimation } = window;
  const kind = new Map(Object.entries(source.session?.kinds ?? {})).get(channel);
  const options = { method, dimension, delay, conditioning, skip, decimation, kind };
  return client.analyze(values, { ...options, times: timed ? times : undefined, start, signal });
}

export const failed = (error) => ({ summary: sentence(error.message), notes: [] });

/** Returns the function that shows the analysis of a `subject`. */
export function verdictPanel(parent, signal) {
  const parts = append(parent, "verdict");
  const charts = [curveChart(parts.curve, signal), scatterChart(parts.scatter, signal)];
  return (subject, { verdict, summary, notes, curve, embedding, ...figures }) => {
    write(parts.subject, subject);
    write(parts.verdict, verdict ? words(verdict) : "", verdict);
    write(parts.summary, reasonIn(summary));
    const further = notes.filter((note) => note !== summary);
    fill(parts.notes, "li", further);
    for (const chart of charts) chart.draw(curve);
    parts.figures.hidden = !curve;
    if (!curve) return;
    write(parts.p, significant(figures.p_value, 2));
    write(parts.nonlinearity, fixed(figures.nonlinearity, 2));
    write(parts.determinism, fixed(figures.determinism, 2));
    const view = Object.entries(embedding).map((setting) => setting.join(" "));
    write(parts.embedding, view.join(", "));
  };
}
