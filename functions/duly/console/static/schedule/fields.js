// @ts-check
// The fields of a job's schedule.

import { DURATION, NUMBER } from "../forms/fields.js";
import { namesOf } from "../forms/target-fields.js";
import { TIME_FORM, completed, readTime, writeTime } from "../times/time-text.js";
import { isKnownZone, iso } from "../times/zones.js";
import { withBoundsInFields, zoneInRule } from "./bounds.js";

/** @import {Field, Values} from "../forms/fields.js" */

const KINDS = ["cron", "every", "rrule", "at", "delay"];

/** @param {Values} values */
const recurs = ({ kind }) => ["cron", "every", "rrule"].includes(kind);

/** @param {Values} values */
const statedZone = (values) => values["schedule.timezone"].trim() || zoneInRule(values);

/** @param {Values} values */
export const zoneOf = (values) => statedZone(values) || "UTC";

/**
 * The API reads the time, since the browser's zone rules may be older.
 * @param {string} [timeOfDay] What a bare date means. Without it, one is refused.
 * @returns {Omit<Field, "name" | "label">}
 */
const time = (timeOfDay) => ({
  type: "datetime",
  timeOfDay,
  zone: zoneOf,
  follows: "schedule.timezone",
  codec: {
    show: (text, { schedule: { timezone } }) =>
      isKnownZone(timezone) ? writeTime(Date.parse(text), timezone) : text,
    read(text, _, values) {
      const whole = completed(text, timeOfDay);
      const inUtc = readTime(whole, "UTC");
      if (statedZone(values) || Number.isNaN(inUtc)) return whole;
      // With no zone the API wants an offset, and the form has named UTC beside the time.
      return iso(inUtc);
    },
  },
});

/** @type {(name: string, label: string, none: string) => Field} If it is empty, it shows what the rule states. */
const bound = (name, label, none) => ({
  name,
  label,
  when: recurs,
  example: (values) => withBoundsInFields(values)[name] || none,
});

/** @type {(kind: string, field: Omit<Field, "name">) => Field} */
const ofKind = (kind, field) => ({
  name: `schedule.${kind}`,
  when: (values) => values.kind === kind,
  required: "Say when the job should run.",
  code: true,
  width: 4,
  ...field,
});

/**
 * @param {string} namespace
 * @returns {Field[]}
 */
export const scheduleFields = (namespace) => [
  {
    // The builder's first control sets it.
    name: "kind",
    label: "Kind of schedule",
    when: () => false,
    derived: (job) => KINDS.find((kind) => kind in job.schedule) ?? "cron",
  },
  ofKind("cron", { label: "Cron expression", example: "0 9 * * MON-FRI" }),
  ofKind("rrule", { label: "Rule", example: "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0", rows: 2 }),
  ofKind("every", { label: "Every", example: "1h30m", codec: DURATION }),
  ofKind("delay", { label: "Delay", example: "1h30m", codec: DURATION }),
  ofKind("at", { label: "Date and time", code: false, ...time() }),
  {
    name: "schedule.timezone",
    label: "Time zone",
    example: "UTC",
    suggest: async () => ["UTC", ...Intl.supportedValuesOf("timeZone")],
  },
  { ...bound("schedule.start", "Start (optional)", TIME_FORM), ...time("00:00") },
  { ...bound("schedule.end", "End (optional)", TIME_FORM), ...time("23:59:59") },
  { ...bound("schedule.count", "Number of runs (optional)", "No limit"), codec: NUMBER },
  {
    name: "schedule.exclude",
    label: "Calendar (optional)",
    example: "Days to leave out",
    suggest: namesOf(namespace, "calendars"),
  },
  {
    name: "schedule.on_excluded",
    label: "On an excluded day",
    choices: { skip: "Skip it", previous: "Run on the open day before", next: "Run on the open day after" },
    // A business day is never closed.
    when: (values) =>
      recurs(values) && values["schedule.exclude"].trim() && !values["schedule.business_day"].trim(),
  },
  {
    name: "schedule.dst_gap",
    label: "If the clocks jump over it",
    choices: { shift: "Run after the jump", skip: "Skip it" },
    when: ({ kind }) => kind === "cron" || kind === "rrule",
  },
  {
    name: "schedule.short_month",
    label: "If a month lacks the date",
    choices: { skip: "Skip that month", last: "Use its last day" },
    when: (values) => ["cron", "rrule"].includes(values.kind) || values["schedule.business_day"].trim(),
  },
  {
    name: "schedule.business_day",
    label: "Business day (optional)",
    hint: "Of a daily schedule, only the month's Nth open day. -1 is the last.",
    codec: NUMBER,
    when: recurs,
  },
];
