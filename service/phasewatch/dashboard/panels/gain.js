/** The running gain over time, and how the members share the prediction. */

import { gainChart } from "../charts/gain.js";
import { fixed, plural } from "../format.js";
import { keyedList, write } from "../template.js";

const KEPT_REPORTS = 1200;

function drawMember(row, { name, weight, gain, restarts }) {
  write(row.name, restarts ? `${name} (${plural(restarts, "restart")})` : name);
  write(row.weight, `${Math.round(100 * weight)}%`);
  write(row.decibels, fixed(gain, 1));
  row.bar.style.transform = `scaleX(${Math.max(0, weight)})`;
}

export class GainPanel {
  #columns = [[], [], []];
  #showMembers;
  #chart;

  constructor(parts, signal) {
    this.#showMembers = keyedList(parts.members, "member", ({ name }) => name, drawMember);
    this.#chart = gainChart(parts.gain, signal);
  }

  show({ index, gain, baseline_gain: baseline, members }) {
    const [indices] = this.#columns;
    if (index <= indices.at(-1)) return;
    [index, baseline, gain].forEach((cell, column) => this.#columns[column].push(cell));
    if (indices.length > KEPT_REPORTS) for (const column of this.#columns) column.shift();
    if (indices.length > 1) this.#chart.show(this.#columns, [indices[0], index]);

    this.#showMembers(members);
  }
}
