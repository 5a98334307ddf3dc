// @ts-check
// A field for a date and time, which names its zone.

import { h, paint } from "./dom.js";
import { ZONE } from "./time.js";
import { instantOf, isKnownZone, wallTime } from "./zones.js";

/** It is read in a job's zone if it is given one, and the reader may switch to the browser's. */
export class TimeField {
  #zone;
  #input;
  /** The reader has typed a time or chosen a zone, which a job that loads later must not change. */
  edited = false;

  /**
   * @param {string} label
   * @param {number} time
   */
  constructor(label, time) {
    // Without a `max`, the year takes six digits.
    const limits = { min: "1970-01-01T00:00", max: "2199-12-31T23:59:59", step: 1, required: true };
    this.#input = h("input", { type: "datetime-local", "aria-label": label, ...limits });
    this.#zone = h("select", { "aria-label": `Zone of: ${label}` }, new Option(ZONE));
    this.element = h("span.time-field", { oninput: () => (this.edited = true) }, this.#input, this.#zone);
    this.time = time;
  }

  /**
   * A time as this field would show it, with its zone.
   * @param {number} time
   */
  written(time) {
    return `${wallTime(time, this.#zone.value).replace("T", " ")} ${this.#zone.value}`;
  }

  get time() {
    return instantOf(this.#input.value, this.#zone.value);
  }

  set time(time) {
    this.#input.value = Number.isNaN(time) ? "" : wallTime(time, this.#zone.value);
  }

  /** @param {string} zone */
  prefer(zone) {
    if (zone === this.#zone.options[0].value || !isKnownZone(zone)) return this;
    const time = this.#input.value ? this.time : NaN;
    const chosen = this.edited ? this.#zone.value : zone;
    paint(
      this.#zone,
      [...new Set([zone, ZONE, chosen])].map((each) => new Option(each)),
    );
    this.#zone.value = chosen;
    if (!this.edited) this.time = time;
    return this;
  }

  /**
   * Shows a time from an address. Like the API, it reads one that has no offset in the job's zone.
   * @param {string} text
   */
  show(text) {
    const written = text.replace(" ", "T");
    const bare = /^\d{4}-\d\d-\d\dT[\d:]+$/.test(written) && !Number.isNaN(Date.parse(written));
    this.time = bare ? instantOf(written, this.#zone.options[0].value) : Date.parse(text);
  }
}
