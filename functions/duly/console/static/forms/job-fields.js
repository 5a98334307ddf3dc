// @ts-check
// Every field of a job.

import { instantOf, isKnownZone, wallTime } from "../zones.js";
import { DURATION, EXACT_JSON, FLAG, NUMBER, TEXT, pairs } from "./fields.js";
import { namesOf, targetFields } from "./target-fields.js";

/** @import {Codec, Field, Group, Values} from "./fields.js" */

const KINDS = {
  cron: "Cron",
  every: "Interval",
  rrule: "Recurrence rule",
  at: "Once, at a time",
  delay: "Once, after a delay",
};

/** @type {Codec} As the job's zone shows it. A time that this would not identify stays in UTC. */
const WALL_TIME = {
  show(text, { schedule: { timezone } }) {
    const time = Date.parse(text);
    const wall = isKnownZone(timezone) && wallTime(time, timezone);
    return wall && instantOf(wall, timezone) === time ? wall.replace("T", " ").replace(/:00$/, "") : text;
  },
  read: TEXT.read,
};
const TIME = { example: "2030-01-31 09:00", codec: WALL_TIME, follows: "schedule.timezone" };

/** @param {Values} values */
const recurs = ({ kind }) => ["cron", "every", "rrule"].includes(kind);

/** @type {Codec} */
const PAYLOAD = {
  show: (json, job) => (json.text.startsWith('"') ? JSON.parse(json.text) : EXACT_JSON.show(json, job)),
  read: (text, before, values) => (values.format === "text" ? text : EXACT_JSON.read(text, before, values)),
};

/** @type {Field[]} */
const LABELS = [
  { name: "owner", label: "Owner (optional)", width: 3 },
  { name: "description", label: "Description (optional)", rows: 2, width: 3 },
  {
    name: "tags",
    label: "Tags (optional)",
    codec: pairs("="),
    example: "team=billing",
    hint: "One to a line.",
    rows: 2,
    width: 3,
    code: true,
  },
];

/** @type {Field[]} */
const BODY = [
  {
    name: "format",
    label: "Payload format",
    choices: { json: "JSON", text: "Text" },
    derived: ({ payload }) => (payload?.text.startsWith('"') ? "text" : "json"),
  },
  {
    name: "template",
    label: "Placeholders",
    codec: FLAG,
    choices: { false: "Send as they are", true: "Fill in <duly.run_id> etc." },
  },
  {
    name: "keep_replies",
    label: "Reply text",
    codec: FLAG,
    choices: { true: "Keep in history", false: "Do not store" },
  },
  {
    name: "trace",
    label: "Trace header",
    codec: FLAG,
    choices: { false: "Do not send", true: "Send traceparent" },
  },
  {
    name: "payload",
    label: "Payload (optional)",
    codec: PAYLOAD,
    follows: "format",
    rows: 5,
    width: 6,
    code: true,
  },
];

/**
 * @param {string} namespace
 * @returns {Field[]}
 */
function schedule(namespace) {
  /** @type {(kind: string, field: Omit<Field, "name">) => Field} */
  const ofKind = (kind, field) => ({
    name: `schedule.${kind}`,
    when: (values) => values.kind === kind,
    required: "Say when the job should run.",
    code: true,
    ...field,
  });
  return [
    {
      name: "kind",
      label: "Kind",
      choices: KINDS,
      derived: (job) => Object.keys(KINDS).find((kind) => kind in job.schedule) ?? "cron",
    },
    ofKind("cron", { label: "Cron expression", example: "0 9 * * MON-FRI" }),
    ofKind("every", { label: "Every", example: "15m", codec: DURATION }),
    ofKind("at", { label: "Date and time", ...TIME }),
    ofKind("delay", { label: "Delay", example: "2h", codec: DURATION }),
    {
      name: "schedule.timezone",
      label: "Time zone",
      example: "UTC",
      suggest: async () => ["UTC", ...Intl.supportedValuesOf("timeZone")],
    },
    ofKind("rrule", {
      label: "Rule",
      example: "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0",
      rows: 2,
      width: 6,
    }),
    { name: "schedule.start", label: "Start (optional)", ...TIME, when: recurs },
    { name: "schedule.end", label: "End (optional)", ...TIME, when: recurs },
    { name: "schedule.count", label: "Most runs (optional)", codec: NUMBER, when: recurs },
    {
      name: "schedule.dst_gap",
      label: "If the clocks jump over it",
      choices: { shift: "Run after the jump", skip: "Skip it" },
      when: ({ kind }) => kind === "cron" || kind === "rrule",
    },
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
      when: (values) => recurs(values) && values["schedule.exclude"].trim(),
    },
    {
      name: "schedule.business_day",
      label: "Business day (optional)",
      hint: "Of a daily schedule, only the month's Nth open day. -1 is the last.",
      codec: NUMBER,
      when: recurs,
    },
    {
      name: "schedule.short_month",
      label: "If a month lacks the date",
      choices: { skip: "Skip that month", last: "Use its last day" },
      when: (values) => ["cron", "rrule"].includes(values.kind) || values["schedule.business_day"].trim(),
    },
  ];
}

/**
 * @param {string} namespace
 * @returns {Field[]}
 */
const policies = (namespace) => [
  {
    name: "timeout",
    label: "Timeout",
    example: ({ completion }) => (["callback", "track"].includes(completion) ? "12h" : "30s"),
    codec: DURATION,
  },
  { name: "retry.max_attempts", label: "Most attempts", example: "10", codec: NUMBER },
  {
    name: "retry.on_unknown",
    label: "If an outcome is unknown",
    choices: { retry: "Retry", fail: "Fail the run" },
  },
  { name: "retry.backoff", label: "First wait", example: "10s", codec: DURATION },
  { name: "retry.max_backoff", label: "Longest wait", example: "1h", codec: DURATION },
  { name: "retry.max_age", label: "Stop retrying after", example: "24h", codec: DURATION },
  { name: "missed", label: "Missed", choices: { once: "Run the latest", skip: "Skip", all: "Run them all" } },
  { name: "grace", label: "Counts as missed after", example: "60s", codec: DURATION },
  { name: "catch_up_limit", label: "Most runs to catch up", example: "1000", codec: NUMBER },
  {
    name: "overlap",
    label: "Overlap",
    choices: { allow: "Allow", skip: "Skip", queue: "Queue", replace: "Replace" },
  },
  { name: "succeed_within", label: "Overdue if no success within", example: "Never", codec: DURATION },
  { name: "pause_after_failures", label: "Pause after failed runs in a row", example: "Never", codec: NUMBER },
  { name: "priority", label: "Priority", choices: { normal: "Normal", high: "High", low: "Low" } },
  { name: "jitter", label: "Jitter", example: "Automatic", codec: DURATION },
  { name: "flow", label: "Flow (optional)", suggest: namesOf(namespace, "flows") },
  {
    name: "completion",
    label: "The result comes",
    choices: {
      "": "As suits the target",
      response: "In the response",
      callback: "By callback",
      track: "From the execution or task",
    },
  },
  {
    name: "retry.on_failed_work",
    label: "If an execution or task fails",
    choices: { fail: "Fail the run", retry: "Start it again" },
    when: ({ completion }) => ["", "track"].includes(completion),
  },
  {
    name: "heartbeat_timeout",
    label: "Heartbeat timeout",
    codec: DURATION,
    when: ({ completion }) => completion === "callback",
  },
  {
    name: "start_required",
    label: "If no worker calls back",
    codec: FLAG,
    choices: { false: "It may have run", true: "Offer the run again" },
    when: ({ completion }) => completion === "callback",
  },
  { name: "paused", label: "State", codec: FLAG, choices: { false: "Active", true: "Paused" } },
  { name: "managed_by", label: "Managed by (optional)", hint: "The file or stack that may prune it." },
];

/**
 * @param {string} namespace
 * @param {boolean} isNew
 * @returns {Group[]}
 */
export function jobGroups(namespace, isNew) {
  const id = {
    name: "id",
    label: "Id",
    example: "nightly-report",
    width: 3,
    required: "Give the job an id.",
  };
  const [owner, ...labels] = LABELS;
  return [
    { title: "Job", fields: isNew ? [id, ...LABELS] : [{ ...owner, width: 6 }, ...labels] },
    { title: "Schedule", fields: schedule(namespace) },
    { title: "Target", fields: targetFields(namespace, "job") },
    { title: "What is sent", fields: BODY },
    { title: "Retries and policies", fields: policies(namespace), folded: true },
  ];
}
