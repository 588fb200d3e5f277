/** The evidence of a drift: the verdicts and DVV diagrams on both sides of its onset. */

import { stretch } from "../clocks.js";
import { joined } from "../format.js";
import { append } from "../template.js";
import { named } from "./alarm-list.js";
import { analyseWindow, failed, verdictPanel } from "./verdict.js";

/** `readings` are those of the alarm's channel, in order. */
export async function showDrift(parent, alarm, readings, source, signal) {
  const parts = append(parent, "drift");
  const sides = [
    ["Before", parts.before, readings.findLast(({ index }) => index <= alarm.onset)],
    ["After", parts.after, readings.findLast(({ index }) => index <= alarm.index)],
  ];
  for (const [side, place, window] of sides) {
    const show = verdictPanel(place, signal);
    const subject = joined(side, named(alarm)[0], window && stretch(source.clock, window));
    try {
      if (!window) throw new Error("this window is no longer kept");
      show(subject, await analyseWindow(source, alarm.channels[0], window, signal));
    } catch (error) {
      if (signal.aborted) return;
      show(subject, failed(error));
    }
  }
}
