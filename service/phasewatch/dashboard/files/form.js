/** The form that says how a file is to be read and scanned. */

import { sentence } from "../format.js";
import { lengthIn } from "../panels/settings.js";
import { append, labelOf } from "../template.js";

/** The options that change which columns a file has. */
const LAYOUT = ["decimal", "skip", "sheet", "member", "tag"];
const READING = [...LAYOUT, "rate", "dates", "zone"];

export class FileForm {
  #parts;
  #fields;
  /** The options under which the offered columns were found. */
  #layout;
  /** The `reference` and the `limits` that were set on the chart. */
  normal = {};

  /** `saved` is what `state` gave before. */
  constructor(parts, saved) {
    this.#parts = parts;
    this.#fields = parts.form.elements;
    for (const [name, text] of saved?.texts ?? []) this.#fields[name].value = text;
    if (saved) this.offer(saved.columns, saved.chosen);
    this.normal = saved?.normal ?? {};
  }

  get state() {
    const texts = [...new FormData(this.#parts.form)];
    const columns = this.#boxes.map(({ value }) => value);
    return { texts, columns, chosen: this.#chosen, normal: this.normal };
  }

  /** The options of `readFile`. Columns that were chosen under another layout no longer count. */
  get reading() {
    if (this.#layout !== this.#layoutNow) this.offer([], []);
    const given = READING.map((name) => [name, this.#fields[name].value.trim() || undefined]);
    const missing = this.#fields.missing.value.split(";").map((marker) => marker.trim());
    const every = this.#boxes.length > 1 && this.#chosen.length === this.#boxes.length;
    return {
      ...Object.fromEntries(given),
      missing: missing.filter(Boolean),
      column: every ? ["*"] : this.#chosen,
    };
  }

  /** The further options of `scanFile`, for a recording with these channels. */
  scanning(channels) {
    const { window, sensitivity } = this.#fields;
    const { reference, limits = {} } = this.normal;
    const known = Object.entries(limits).filter(([name]) => channels.includes(name));
    const normal = { reference, limits: known.length ? Object.fromEntries(known) : undefined };
    return { window: lengthIn(window), sensitivity: sensitivity.value, ...normal };
  }

  offer(columns, chosen) {
    const { choices, columns: group } = this.#parts;
    this.#layout = this.#layoutNow;
    choices.replaceChildren();
    for (const value of columns) {
      const { tick, name } = append(choices, "choice");
      Object.assign(tick, { value, checked: chosen.includes(value) });
      name.textContent = value;
    }
    group.hidden = columns.length < 2;
  }

  explain({ code, message }) {
    if (code === "file_changed") return `${message}. Choose it again.`;
    const advice = code === "too_large" ? " The command phasewatch scan takes a larger file." : "";
    return this.relabel(message) + advice;
  }

  /** The server's words, with each option called what the form calls it. */
  relabel(message) {
    const quoted = (whole, name) => {
      const field = name === "column" ? this.#parts.columns : this.#fields.namedItem(name);
      return labelOf(field) ?? whole;
    };
    return sentence(
      message.replace(/the (\w+) option|^(\w+)(?= must |: )/gi, (all, a, b) => quoted(all, a ?? b)),
    );
  }

  get #boxes() {
    return [...this.#parts.choices.querySelectorAll("input")];
  }

  get #chosen() {
    return this.#boxes.filter(({ checked }) => checked).map(({ value }) => value);
  }

  get #layoutNow() {
    return JSON.stringify(LAYOUT.map((name) => this.#fields[name].value));
  }
}
