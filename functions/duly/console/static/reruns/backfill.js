// @ts-check
// Running a job's past occurrences that were skipped or have no run.

import { call, path } from "../api.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { TimeField } from "../times/time-field.js";
import { count } from "../time.js";
import { iso } from "../times/zones.js";

/** @import {View} from "../live.js" */
/** @import {Job, Run} from "../types.js" */

const DAY = 86_400_000;
const PASSED_OVER = ["paused", "missed", "maintenance"];
const MOST_PARTS = 100;

/** @typedef {{first: number, last: number}} Span */
/** @typedef {"count" | "already_run" | "cancelled" | "excluded"} Figure */
/** @typedef {Span & Record<Figure, number> & {first_due_at: string, last_due_at: string}} Part */

/**
 * The times in which the job lately passed over occurrences, including a pause that is not over.
 * @param {Job} job
 * @param {number} dayAgo
 * @returns {Promise<Span[]>}
 */
async function gaps(job, dayAgo) {
  const read = async (/** @type {string[]} */ place, query = {}) =>
    (await call("GET", path(job.namespace, ...place), { query: { limit: 100, ...query } })).items;
  /** @type {[Run[], Run[], {action: string, at: string}[]]} */
  const [latest, earlier, changes] = await Promise.all([
    read(["jobs", job.id, "runs"]),
    // A frequent job's latest runs do not reach a gap that was under way a day ago.
    read(["runs"], { state: "skipped", prefix: job.id, since: iso(dayAgo), until: iso(dayAgo + 1000) }),
    job.state === "paused" ? read(["jobs", job.id, "changes"]) : [],
  ]);
  const runs = [...latest, ...earlier.filter((run) => run.job_id === job.id)];
  const found = runs
    .filter((run) => run.state === "skipped" && PASSED_OVER.includes(run.reason ?? ""))
    .map((run) => ({ first: Date.parse(run.due_at), last: Date.parse(run.last_due_at ?? run.due_at) }));
  const pause = changes.find(({ action }) => action === "paused" || action === "created");
  return pause ? [...found, { first: Date.parse(pause.at) + 1000, last: Date.now() }] : found;
}

/**
 * Counts what a backfill would run, halving the span until the API takes each part.
 * @param {(span: Span) => Promise<any>} plan
 * @param {Span} whole
 * @returns {Promise<Part[]>}
 */
async function partsOf(plan, whole) {
  const [left, parts] = [[whole], /** @type {Part[]} */ ([])];
  for (let span; (span = left.shift()); ) {
    try {
      parts.push({ ...span, ...(await plan(span)) });
    } catch (error) {
      if (!String(error).includes("backfill it in parts")) throw error;
      if (parts.length + left.length >= MOST_PARTS)
        throw new Error("That is too long for the console. Shorten it, or use duly backfill.", {
          cause: error,
        });
      const middle = Math.floor((span.first + span.last) / 2000) * 1000;
      left.unshift({ first: span.first, last: middle }, { first: middle + 1000, last: span.last });
    }
  }
  return parts;
}

/**
 * @param {View} view
 * @param {Job} job
 */
export async function offerBackfill(view, job) {
  const dayAgo = Math.max(Date.now() - DAY, Date.parse(job.created_at) + 1000);
  const [zone, skipped] = [job.schedule.timezone, await gaps(job, dayAgo)];
  const from = Math.min(dayAgo, ...skipped.filter(({ last }) => last >= dayAgo).map(({ first }) => first));
  const start = new TimeField("From", from, { timeOfDay: "00:00" }).prefer(zone);
  const end = new TimeField("To", Date.now(), { timeOfDay: "23:59:59" }).prefer(zone);
  const force = h("input", { type: "checkbox" });
  const send = (/** @type {Span} */ { first, last }, /** @type {object} */ options) =>
    call("POST", path(job.namespace, "jobs", job.id, "backfill"), {
      body: { start: iso(first), end: iso(last), ...options },
    });
  ask(view, {
    title: `Backfill ${job.id}`,
    content: [
      h("p", "Runs each occurrence between these times that was skipped or has no run."),
      h("div.field", h("span", "From"), start.element),
      h("div.field", h("span", "To"), end.element),
      h("label.line", force, "Force it where the work may have been done"),
    ],
    yes: "Count the runs",
    async act() {
      const options = { force: force.checked };
      const parts = await partsOf((span) => send(span, { ...options, dry_run: true }), {
        first: start.time,
        last: end.time,
      });
      const total = (/** @type {Figure} */ figure) => parts.reduce((sum, part) => sum + part[figure], 0);
      const leftOut = [
        total("already_run") > 0 && `${total("already_run")} already ran or will run`,
        total("cancelled") > 0 &&
          `${total("cancelled")} got cancelled, which only Redrive on their row undoes`,
        total("excluded") > 0 && `the calendar excludes ${total("excluded")}`,
      ].filter(Boolean);
      const cause = leftOut.join(", and ");
      const earliest = Math.min(...skipped.map(({ first }) => first));
      const before =
        earliest < start.time ? `Runs were also skipped earlier, back to ${start.written(earliest)}.` : "";
      const toRun = parts.filter((part) => part.count);
      if (!toRun.length)
        throw new Error(`There is nothing to backfill: ${cause || "nothing was due then"}. ${before}`);
      const [first, last] = [toRun[0].first_due_at, toRun[toRun.length - 1].last_due_at].map(Date.parse);
      ask(view, {
        title: `Backfill ${count(total("count"), "run")}?`,
        content: [
          h("p", `They were due from ${start.written(first)} to ${start.written(last)}.`),
          cause && h("p", `Of the other occurrences, ${cause}.`),
          before && h("p", before),
        ],
        yes: "Backfill",
        danger: options.force,
        async act() {
          let queued = 0;
          for (const part of toRun) {
            // A paused job passes over more while the reader thinks, which were not counted.
            const counted = { first: part.first, last: Math.max(part.first, Math.min(part.last, last)) };
            queued += (await send(counted, options)).count;
          }
          toast(`Backfilling ${count(queued, "run")}.`);
          view.changed();
        },
      });
    },
  });
}
