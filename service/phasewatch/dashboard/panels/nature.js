/** A channel's nature: its timeline, its drift events and one window. Sessions and files share it. */

import { timelineChart } from "../charts/timeline.js";
import { sampleClock, stretch } from "../clocks.js";
import { joined, words } from "../format.js";
import { impatient, passing, pause } from "../server.js";
import { append, keyedList, write } from "../template.js";
import { analyseWindow, failed, verdictPanel } from "./verdict.js";

const REST = 500; // ms between analyses, which share the server with the monitors

const isSubmitted = (event) => event.source === "submitted";

export class NaturePanel {
  #readings = [];
  #events = [];
  #given = [];
  /** The window that the user picked, if any, and the one whose diagrams are shown. */
  #picked;
  #inspected;
  #inspecting = false;
  #source;
  #options;
  #parts;
  #timeline;
  #showVerdict;
  #showEvents;

  /**
   * `home()` is the window to inspect until the user picks one, and `homeLabel` the way back to it.
   * It may bring its own `analysis`. `onchannel()` is called when the user leaves the `first` channel,
   * `onevent(event)` for a click on one, and `onverdict(window, analysis)` after each analysis.
   */
  constructor(parent, source, options) {
    const parts = (this.#parts = append(parent, "nature"));
    const { signal, homeLabel, onchannel } = (this.#options = options);
    this.#source = source;
    this.#timeline = timelineChart(parts.timeline, source.clock, (at) => this.#pick(at), signal);
    this.#showVerdict = verdictPanel(parts.window, signal);
    this.#showVerdict("No window yet", {
      summary: "The first full one is judged here.",
      notes: [],
    });
    const keyOf = (event) => `${event.source} ${event.channel} ${event.index}`;
    this.#showEvents = keyedList(parts.events, "event", keyOf, (...row) => this.#list(...row));
    parts.channel.append(...source.channels.map((name) => new Option(name, name)));
    parts.channel.value = options.first ?? source.channels[0];
    parts.channel.hidden = source.channels.length < 2;
    parts.channel.onchange = () => {
      this.#picked = undefined;
      onchannel();
    };
    parts.home.textContent = homeLabel;
    parts.home.onclick = () => {
      this.#pick(undefined);
      parts.slider.focus();
    };
    parts.slider.oninput = () => this.#pick(this.#readings[parts.slider.valueAsNumber]);
  }

  get channel() {
    return this.#parts.channel.value;
  }

  set channel(name) {
    this.#parts.channel.value = name;
    this.#parts.channel.onchange();
  }

  /** Takes the chosen channel's `readings`, all `events`, and what to say while there are none. */
  show(readings, events, calm) {
    const parts = this.#parts;
    const given = [readings.at(-1), events, this.channel];
    if (given.every((one, i) => one === this.#given[i])) return;
    this.#given = given;
    this.#readings = readings.filter((reading) => this.#isPlaced(reading));
    this.#events = events.filter((event) => this.#isPlaced(event) && this.#isMine(event));
    write(parts.calm, calm);
    parts.calm.hidden = events.length > 0;
    this.#showEvents(events.toReversed());
    this.#pick(readings.find(({ index }) => index === this.#picked?.index));
  }

  /** Submitted windows are not on the signal's clock, nor are findings older than its times. */
  #isPlaced(finding) {
    return (
      !isSubmitted(finding) &&
      Boolean(finding.time || !this.#source.live || !this.#source.clock.dated)
    );
  }

  #isMine({ channel }) {
    return (channel ?? this.channel) === this.channel;
  }

  #list(row, event) {
    const { clock, channels } = this.#source;
    const [placed, { kind, onset, summary, channel }] = [this.#isPlaced(event), event];
    const place = placed
      ? clock.place(clock.at(event, "onset"))
      : sampleClock.place(onset) + (isSubmitted(event) ? " of the submitted windows" : "");
    write(row.place, joined(words(place), channels.length > 1 && channel, words(kind)));
    write(
      row.grounds,
      summary.replace(/^.*?: (.)/, (_, first) => first.toUpperCase()),
    ); // the rest is above
    row.place.disabled = !placed;
    row.place.onclick = () => {
      if (!this.#isMine(event)) this.channel = channel;
      this.#picked = { index: event.index };
      this.#pick(this.#readings.find(({ index }) => index === event.index) ?? this.#picked);
      this.#options.onevent(event);
    };
  }

  #pick(reading) {
    const { home, slider } = this.#parts;
    const last = this.#readings.length - 1;
    this.#picked = reading;
    if (reading && !reading.verdict) return; // its channel's readings are still to come
    home.ariaDisabled = !reading;
    home.hidden = slider.hidden = last < 1 && !reading;
    slider.max = last;
    slider.value = reading ? this.#readings.indexOf(reading) : last;
    slider.ariaValueText = reading ? stretch(this.#source.clock, reading) : null;
    this.#timeline.draw(this.#readings, this.#events, reading);
    this.#inspect();
  }

  /** Runs one analysis at a time, always of the window that is wanted by then. */
  async #inspect() {
    const { signal, home, onverdict } = this.#options;
    const [window, channel] = [this.#picked?.verdict ? this.#picked : home(), this.channel];
    const key = window && `${channel} ${window.start} ${window.index}`;
    if (this.#inspecting || signal.aborted || !window || key === this.#inspected) return;
    this.#inspecting = true;
    let [analysis, rest] = [window.analysis, REST];
    try {
      await new Promise(requestAnimationFrame); // which waits for as long as the tab is hidden
      analysis ??= await analyseWindow(this.#source, channel, window, impatient(signal));
      this.#inspected = key;
      onverdict?.(window, analysis);
    } catch (error) {
      if (signal.aborted) return;
      analysis = failed(error);
      if (passing(error)) rest *= 4;
      else this.#inspected = key;
    }
    this.#showVerdict(words(stretch(this.#source.clock, window)), analysis);
    await pause(rest);
    this.#inspecting = false;
    this.#inspect();
  }
}
