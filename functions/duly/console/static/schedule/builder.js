// @ts-check
// Keeps a plan's controls and a job form's schedule in step. Only a change to a control ever writes to the form.

import { h, paint } from "../dom.js";
import { Form } from "../forms/form.js";
import { readTime } from "../times/time-text.js";
import { isKnownZone, wallTime } from "../times/zones.js";
import { withBoundsInFields } from "./bounds.js";
import { planControls } from "./controls.js";
import { zoneOf } from "./fields.js";
import { firstDay } from "./first-day.js";
import { BLANK, faultsOf } from "./plan.js";
import { read } from "./reader.js";
import { write } from "./writer.js";

/** @import {Values} from "../forms/fields.js" */
/** @import {Plan} from "./plan.js" */

const [START, BUSINESS_DAY] = ["schedule.start", "schedule.business_day"];
const ASIDE = "The controls cannot express this text, and leave it as it is.";

export class Builder {
  #form;
  #controls;
  #note = h("p.minor", { role: "status" });
  /** The form's schedule as it was last read, so that a change to another field disturbs no control. */
  #followed = "";
  /** @type {Record<string, Values>} By kind, text that no plan expresses, in case the reader comes back to it. */
  #setAside = {};
  /** The start that was filled in for the reader, which moves with the plan until they change it. */
  #start = "";

  /**
   * @param {Form} form
   * @param {HTMLElement} section The form's, which holds the schedule.
   */
  constructor(form, section) {
    this.#form = form;
    this.#controls = new Form([{ title: "", fields: planControls(() => zoneOf(form.values)) }], BLANK);
    this.#controls.fill(BLANK);
    const oninput = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#write();
    };
    this.element = h("div.builder", { oninput }, this.#controls.sections, this.#note);
    section.addEventListener("input", ({ target }) => keepInPlace(Object(target), () => this.#follow()));
    this.#follow();
  }

  get #plan() {
    return /** @type {Plan} */ (this.#controls.values);
  }

  /** @param {number} time */
  #wall(time) {
    const zone = zoneOf(this.#form.values);
    return isKnownZone(zone) && !Number.isNaN(time) ? wallTime(time, zone) : "";
  }

  /** @param {string} start */
  #onTheClock(start) {
    return this.#wall(readTime(start, zoneOf(this.#form.values)));
  }

  /** @param {Values} typed */
  #read(typed) {
    const values = withBoundsInFields(typed);
    const { kind } = values;
    const written = { kind, text: values[`schedule.${kind}`], businessDay: values[BUSINESS_DAY] };
    const plan = read(written, this.#onTheClock(values[START]));
    return { plan, mark: JSON.stringify(plan ?? written) };
  }

  #follow() {
    const { values } = this.#form;
    const [{ plan, mark }, name] = [this.#read(values), `schedule.${values.kind}`];
    // The zone that the controls name may have changed, and with it the day to start on.
    this.#controls.fill({});
    if (mark === this.#followed) return this.#start && values.kind === "rrule" && this.#enter({});
    this.#followed = mark;
    // Text that is typed may take its days and times from the start, which must then stay.
    this.#start = "";
    this.#controls.fill({ repeat: values.kind, ...plan });
    this.#controls.point([]);
    const isAside = !plan && values[name].trim();
    this.#setAside[values.kind] = isAside
      ? { [name]: values[name], [BUSINESS_DAY]: values[BUSINESS_DAY] }
      : {};
    paint(this.#note, isAside && ASIDE);
  }

  #write() {
    const [plan, values] = [this.#plan, withBoundsInFields(this.#form.values)];
    const faults = faultsOf(plan);
    this.#controls.point(faults);
    paint(this.#note);
    if (["at", "cron", "rrule"].includes(plan.repeat))
      return this.#enter({ kind: plan.repeat, ...this.#setAside[plan.repeat] });
    if (faults.length) {
      // Empty text cannot be saved, as the text of an earlier plan could.
      const kind = values.kind === "at" ? "cron" : values.kind;
      return this.#enter({ ...values, kind, [`schedule.${kind}`]: "" });
    }
    const { kind, text, businessDay } = write(plan, this.#onTheClock(values[START]));
    // An interval's controls say nothing of business days, so its own field stands.
    const own = kind === "every" && values.kind === kind;
    this.#enter({ ...values, kind, [`schedule.${kind}`]: text, ...(!own && { [BUSINESS_DAY]: businessDay }) });
  }

  /** @param {Values} written */
  #enter(written) {
    const values = { ...this.#form.values, ...written };
    // A new start would begin a stored job's count again.
    if (values[START] === this.#start && !withBoundsInFields(this.#form.initial)["schedule.count"])
      values[START] = this.#start = this.#startFor(values.kind);
    this.#followed = this.#read(values).mark;
    this.#form.enter(values);
  }

  /**
   * A rule counts its interval from its start, so it needs one.
   * @param {string} kind
   */
  #startFor(kind) {
    const [plan, now] = [this.#plan, this.#wall(Date.now())];
    if (kind !== "rrule") return "";
    if (plan.repeat === kind || !now) return this.#start;
    const stored = this.#read(this.#form.initial).plan;
    // A stored rule keeps its own weeks, and the nearest day could be in a week in between.
    const keepsRhythm = stored?.repeat === plan.repeat && stored.interval === plan.interval;
    return keepsRhythm ? "" : `${firstDay(plan, now)} 00:00`;
  }
}

/**
 * Controls come and go above the text as it is typed, which must not move it from under the reader's eyes.
 * @param {Element} field
 * @param {() => unknown} change
 */
function keepInPlace(field, change) {
  const before = field.getBoundingClientRect().top;
  change();
  if (field === document.activeElement) scrollBy(0, field.getBoundingClientRect().top - before);
}
