// @ts-check
// A job's next run, which stays in the future between one refresh and the next.

import { h, paint } from "../dom.js";
import { heldUp } from "../maintenance.js";
import { local, relative } from "../time.js";
import { badge } from "../widgets.js";
import { iso } from "./zones.js";

/** @import {Job} from "../types.js" */

const OVERDUE_AFTER = 30_000;

/** @type {WeakMap<Job, boolean>} Judged when the job was read: after that, it is the page that is behind. */
const overdue = new WeakMap();

/** @param {Job} job */
function isOverdue(job) {
  if (!overdue.has(job)) overdue.set(job, Date.parse(job.next_fire_at ?? "") < Date.now() - OVERDUE_AFTER);
  return overdue.get(job);
}

/**
 * The seconds between runs, if the page can count on by itself.
 * @param {Job} job
 */
const period = ({ schedule: { every, end, count, exclude } }) =>
  end || count || exclude ? undefined : every;

/** @param {Job} job */
export function nextRun(job) {
  const due = job.next_due_at;
  if (!due) return badge(job.state);
  const attributes = { "data-due": due, "data-period": period(job), "data-overdue": isOverdue(job) };
  return [
    h("div", attributes, countdown(due, period(job), isOverdue(job))),
    job.next_excluded && h("div.minor", "Will be skipped: the date is in its calendar"),
  ];
}

/**
 * @param {string} due
 * @param {number | undefined} seconds
 * @param {boolean | undefined} late
 */
function countdown(due, seconds, late) {
  const [time, now] = [Date.parse(due), Date.now()];
  const step = late ? 0 : (seconds ?? 0) * 1000;
  const next = step && time <= now ? time + (Math.floor((now - time) / step) + 1) * step : time;
  const lines = (/** @type {unknown} */ first) => [h("div", first), h("div.minor", local(iso(next)))];
  if (heldUp(next)) return lines(badge("paused", "Held by maintenance"));
  if (late) return lines(badge("behind", "Overdue"));
  return lines(next > now ? relative(iso(next)) : "Due now");
}

/**
 * The seconds until one of the jobs must be read again to learn its next run.
 * @param {Job[]} jobs
 */
export function untilOutdated(jobs) {
  const times = jobs.flatMap((job) =>
    job.next_fire_at && !period(job) && !isOverdue(job) ? job.next_fire_at : [],
  );
  return (Math.min(...times.map(Date.parse)) - Date.now()) / 1000 + 1;
}

export function keepNextRunsCurrent() {
  setInterval(() => {
    for (const element of document.querySelectorAll("[data-due]")) {
      const { due = "", period, overdue: late } = /** @type {HTMLElement} */ (element).dataset;
      paint(element, countdown(due, Number(period ?? 0), late !== undefined));
    }
  }, 1000);
}
