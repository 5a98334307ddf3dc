// @ts-check
// Running a job's past occurrences that were skipped or have no run.

import { call, path } from "./api.js";
import { ask, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { TimeField } from "./time-field.js";
import { count } from "./time.js";
import { iso } from "./zones.js";

/** @import {View} from "./live.js" */
/** @import {Job, Run} from "./types.js" */

const DAY = 86_400_000;
const PASSED_OVER = ["paused", "missed", "maintenance"];

/**
 * The times in which the job lately passed over occurrences, including a pause that is not over.
 * @param {Job} job
 * @returns {Promise<{first: number, last: number}[]>}
 */
async function gaps(job) {
  const read = async (/** @type {string} */ list) =>
    (await call("GET", path(job.namespace, "jobs", job.id, list), { query: { limit: 100 } })).items;
  /** @type {[Run[], {action: string, at: string}[]]} */
  const [runs, changes] = await Promise.all([read("runs"), job.state === "paused" ? read("changes") : []]);
  const found = runs
    .filter((run) => run.state === "skipped" && PASSED_OVER.includes(run.reason ?? ""))
    .map((run) => ({ first: Date.parse(run.due_at), last: Date.parse(run.last_due_at ?? run.due_at) }));
  const pause = changes.find(({ action }) => action === "paused" || action === "created");
  return pause ? [...found, { first: Date.parse(pause.at) + 1000, last: Date.now() }] : found;
}

/**
 * @param {View} view
 * @param {Job} job
 */
export async function offerBackfill(view, job) {
  const [zone, skipped] = [job.schedule.timezone, await gaps(job)];
  const dayAgo = Math.max(Date.now() - DAY, Date.parse(job.created_at) + 1000);
  const from = Math.min(dayAgo, ...skipped.filter(({ last }) => last >= dayAgo).map(({ first }) => first));
  const start = new TimeField("From", from, { timeOfDay: "00:00" }).prefer(zone);
  const end = new TimeField("To", Date.now(), { timeOfDay: "23:59:59" }).prefer(zone);
  const force = h("input", { type: "checkbox" });
  const send = (/** @type {object} */ body) =>
    call("POST", path(job.namespace, "jobs", job.id, "backfill"), { body });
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
      const span = { start: iso(start.time), end: iso(end.time), force: force.checked };
      const plan = await send({ ...span, dry_run: true });
      const leftOut = [
        plan.already_run > 0 && `${plan.already_run} already ran or will run`,
        plan.cancelled > 0 && `${plan.cancelled} got cancelled, which only Redrive on their row undoes`,
        plan.excluded > 0 && `the calendar excludes ${plan.excluded}`,
      ].filter(Boolean);
      const cause = leftOut.join(", and ");
      const earliest = Math.min(...skipped.map(({ first }) => first));
      const before =
        earliest < start.time ? `Runs were also skipped earlier, back to ${start.written(earliest)}.` : "";
      if (!plan.count)
        throw new Error(`There is nothing to backfill: ${cause || "nothing was due then"}. ${before}`);
      const [first, last] = [plan.first_due_at, plan.last_due_at].map(Date.parse);
      // A paused job passes over more while the reader thinks, which were not counted.
      span.end = iso(Math.max(start.time, Math.min(end.time, last)));
      ask(view, {
        title: `Backfill ${count(plan.count, "run")}?`,
        content: [
          h("p", `They were due from ${start.written(first)} to ${start.written(last)}.`),
          cause && h("p", `Of the other occurrences, ${cause}.`),
          before && h("p", before),
        ],
        yes: "Backfill",
        danger: span.force,
        async act() {
          toast(`Backfilling ${count((await send(span)).count, "run")}.`);
          view.changed();
        },
      });
    },
  });
}
