// @ts-check
// A box for a date and time, which can be typed, pasted or picked.

import { h, paint } from "../dom.js";
import { TIME_FORM, completed, plain, readTime, remarkOn } from "./time-text.js";
import { button } from "../widgets.js";
import { isKnownZone, wallTime } from "./zones.js";

/** It is text, because the browser's own field takes no paste, and has no value at all while a part is missing. */
export class TimeInput {
  #timeOfDay;
  #zone = "UTC";
  /** Says what a clock change or an offset makes of the time. It is for the owner to place. */
  remark = h("p.minor.remark", { role: "status" });

  /**
   * @param {object} attributes Of the text box.
   * @param {string} [timeOfDay] What a bare date means. Without it, one is no time.
   */
  constructor(attributes, timeOfDay) {
    this.#timeOfDay = timeOfDay;
    const typing = { placeholder: TIME_FORM, spellcheck: "false", autocomplete: "off" };
    this.box = h("input", { ...attributes, ...typing, oninput: () => this.#explain() });
    // It lies unseen over the button, since some phones open a picker only for a touch on its own field.
    const picker = h("input", {
      type: "datetime-local",
      tabindex: -1,
      "aria-hidden": "true",
      min: "1970-01-01T00:00",
      max: "2199-12-31T23:59",
      onpointerdown: () => (picker.value = this.#wall()),
      onclick: () => open(),
      oninput: (/** @type {Event} */ event) => {
        event.stopPropagation();
        this.#enter(plain(picker.value));
      },
    });
    const open = () => {
      picker.value = this.#wall();
      opener.focus();
      picker.showPicker();
    };
    const opener = button("", open, { symbol: "calendar", name: "Pick from a calendar" });
    this.element = h("span.time-input", this.box, opener, picker);
  }

  /** NaN if the text is no time. */
  get time() {
    return readTime(this.#text, this.#zone);
  }

  /** @param {string} zone The one that the text is read in. */
  readIn(zone) {
    this.#zone = zone;
    this.#explain();
  }

  get #text() {
    return completed(this.box.value, this.#timeOfDay);
  }

  /** Where the picker opens. It offers seconds only if this has any. */
  #wall() {
    const zone = isKnownZone(this.#zone) ? this.#zone : "UTC";
    if (!Number.isNaN(this.time)) return wallTime(this.time, zone);
    return this.#timeOfDay ? wallTime(Date.now(), zone).slice(0, 11) + this.#timeOfDay.slice(0, 5) : "";
  }

  /** @param {string} text */
  #enter(text) {
    this.box.value = text;
    this.box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #explain() {
    const { remark, other } = remarkOn(this.#text, this.#zone) ?? {};
    const onclick = () => this.#enter(other?.text ?? "");
    paint(this.remark, remark, other && h("button.button.quiet", { type: "button", onclick }, other.label));
  }
}
