// @ts-check
// A field for a date and time, which names its zone.

import { h, paint } from "../dom.js";
import { TimeInput } from "./time-input.js";
import { readTime, writeTime } from "./time-text.js";
import { ZONE } from "../time.js";
import { isKnownZone } from "./zones.js";

/** It is read in a job's zone if it is given one, and the reader may switch to the browser's. */
export class TimeField {
  #zone;
  #input;
  /** The reader has typed a time or chosen a zone, which a job that loads later must not change. */
  edited = false;

  /**
   * @param {string} label
   * @param {number} time NaN for none.
   * @param {{timeOfDay?: string, optional?: boolean}} options `timeOfDay` is what a bare date means.
   */
  constructor(label, time, { timeOfDay, optional = false } = {}) {
    this.#input = new TimeInput({ "aria-label": label, required: !optional }, timeOfDay);
    this.#zone = h("select", { "aria-label": `Zone of: ${label}` }, new Option(ZONE));
    const oninput = () => {
      this.edited = true;
      this.#read();
    };
    this.element = h("span.time-field", { oninput }, this.#input.element, this.#zone, this.#input.remark);
    this.time = time;
  }

  /**
   * A time as this field would show it, with its zone.
   * @param {number} time
   */
  written(time) {
    return `${writeTime(time, this.#zone.value)} ${this.#zone.value}`;
  }

  /** NaN if there is none. */
  get time() {
    return this.#input.time;
  }

  set time(time) {
    this.#input.box.value = Number.isNaN(time) ? "" : writeTime(time, this.#zone.value);
    this.#read();
  }

  /** @param {string} zone */
  prefer(zone) {
    if (zone === this.#zone.options[0].value || !isKnownZone(zone)) return this;
    const { time } = this;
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
    this.time = readTime(text, this.#zone.options[0].value);
  }

  #read() {
    const [{ box }, zone] = [this.#input, this.#zone.value];
    this.#input.readIn(zone);
    const advice = `Write it like 2027-03-14 09:30, which is read in ${zone}, or pick it from the calendar.`;
    box.setCustomValidity(box.value && Number.isNaN(this.time) ? advice : "");
  }
}
