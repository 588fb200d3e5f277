/** The bar above a stack in which one says what is normal: a healthy period, and limits. */

import { plural, secondsIn } from "../format.js";
import { toSeconds } from "../phasewatch.js";
import { append, write } from "../template.js";
import { ask, tell } from "./dialogs.js";
import { changesFrom } from "./settings.js";

const NONE = [null, null];

export class NormalBar {
  #reference = null;
  #limits = new Map();
  /** The reference's places on the axis, and those that are being chosen in its stead. */
  #pinned = null;
  #chosen = null;
  #parts;
  #source;
  #stack;
  #save;

  /** `stack` can `redraw()`, `hold()` its view, and give the range that is `inView()`. */
  constructor(parts, source, stack) {
    [this.#parts, this.#source, this.#stack] = [parts, source, stack];
  }

  /** The healthy period to draw, or null. */
  get period() {
    return this.#chosen ?? this.#pinned;
  }

  limitsOf(name) {
    return this.#limits.get(name) ?? NONE;
  }

  /** Takes a monitor's `reference` and `limits`, or null where there is no monitor. */
  async show(options) {
    const { reference = null, limits = {} } = options ?? {};
    this.#limits = new Map(Object.entries(limits));
    this.#parts.normal.hidden = !options || !this.#save;
    if (!this.#pinned || JSON.stringify(reference) !== JSON.stringify(this.#reference)) {
      this.#reference = reference;
      const pinned = await this.#placesOf(reference).catch(() => null);
      if (this.#reference === reference)
        this.#pinned = pinned?.every(Number.isFinite) ? pinned : null;
    }
    this.#describe();
  }

  /** Lets them be changed. `save(change)` stores the options that `change(present ones)` returns. */
  offer(save) {
    const { pin, unpin, cancel, limits } = this.#parts;
    this.#save = save;
    pin.onclick = () => (this.#chosen ? this.#pin(this.#chosen) : this.#begin());
    unpin.onclick = () => this.#pin(null);
    cancel.onclick = () => this.#end();
    limits.onclick = () => this.#askForLimits();
  }

  /** Takes two places as the period's ends if one is being chosen, and says whether it is. */
  select(places) {
    if (this.#chosen) this.#choose(places);
    return Boolean(this.#chosen);
  }

  /** What is in view is chosen at first, so that zooming is a way to choose without a pointer. */
  #begin() {
    if (!this.#stack.inView()) return;
    this.#stack.hold();
    this.#choose(this.#stack.inView());
  }

  #choose(places) {
    const [first, last] = this.#source.extent;
    const kept = places.map((place) => Math.min(last, Math.max(first, place)));
    this.#chosen = kept.sort((one, other) => one - other);
    this.#describe();
  }

  #end() {
    this.#chosen = null;
    this.#parts.pin.focus();
    this.#describe();
  }

  async #pin(period) {
    const store = (reference) => this.#save(() => ({ reference }));
    const fail = ({ message }) => tell(message, { tone: "error" });
    const before = this.#reference;
    const undo = () => store(before).then(() => tell("Undone"), fail);
    try {
      await store(period && this.#source.referenceOf(period));
      tell(period ? "That period now counts as healthy" : "The period is cleared", { undo });
      this.#end();
    } catch (error) {
      fail(error);
    }
  }

  /** A reference is so many first rows, a duration, two rows or two times. */
  async #placesOf(reference) {
    if (!reference) return null;
    if (typeof reference === "string") return this.#placesOfFirst(secondsIn(reference));
    const ends = typeof reference === "number" ? [0, reference] : reference;
    if (typeof ends[0] === "number") return Promise.all(ends.map((r) => this.#source.placeOf(r)));
    return this.#source.clock.dated ? ends.map(toSeconds) : null;
  }

  /** A rate turns a duration into rows. Else it counts from the first row, if that is kept. */
  async #placesOfFirst(seconds) {
    const { session, clock, oldest } = this.#source;
    if (session.rate) return this.#placesOf(Math.max(1, Math.round(seconds * session.rate)));
    if (!clock.dated || oldest) return null;
    const start = await this.#source.placeOf(0);
    return [start, start + seconds];
  }

  #describe() {
    const { period, pin, unpin, cancel, limits } = this.#parts;
    const [choosing, reference] = [Boolean(this.#chosen), this.#reference];
    const places = this.period?.map((place) => this.#source.clock.place(place)).join(" to ");
    const length = typeof reference === "number" ? plural(reference, "row") : reference;
    const given = Array.isArray(reference) ? reference.join(" to ") : `the first ${length}`;
    const limited = this.#limits.size ? ` Limits on ${plural(this.#limits.size, "channel")}.` : "";
    const state = reference
      ? `Healthy: ${places ?? given}.`
      : "What is normal is learnt as rows come.";
    write(period, choosing ? `Drag over a healthy period: ${places}.` : state + limited);
    write(pin, choosing ? "Call it healthy" : "Mark a healthy period");
    pin.classList.toggle("primary", choosing);
    unpin.hidden = choosing || !reference;
    limits.hidden = choosing;
    cancel.hidden = !choosing;
    this.#stack.redraw();
  }

  #askForLimits() {
    const shown = Object.fromEntries(this.#limits);
    const parts = ask("limits", "Saving…", () => {
      const given = rows.map(({ name, low, high }) => [name.textContent, [low, high].map(levelIn)]);
      const [upturned] = given.find(([, ends]) => !ends.includes(null) && ends[0] >= ends[1]) ?? [];
      if (upturned) throw new Error(`the low limit of ${upturned} must be below its high limit`);
      const set = given.filter(([, ends]) => ends.some((end) => end !== null));
      const changes = changesFrom(shown, Object.fromEntries(set));
      return this.#save(({ limits }) => {
        const kept = Object.entries({ ...limits, ...changes }).filter(([, ends]) => ends);
        return { limits: Object.fromEntries(kept) };
      });
    });
    const rows = this.#source.channels.map((name) => {
      const row = append(parts.rows, "limit-row");
      const [low, high] = this.limitsOf(name);
      row.name.textContent = name;
      Object.assign(row.low, { value: low, ariaLabel: `Low limit of ${name}` });
      Object.assign(row.high, { value: high, ariaLabel: `High limit of ${name}` });
      return row;
    });
    rows[0].low.focus();
  }
}

const levelIn = (input) => (input.value === "" ? null : input.valueAsNumber);
