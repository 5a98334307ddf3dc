// @ts-check
// Whether a job has missed its deadline or has paused itself, which its own reply does not say.

import { call, path } from "../api.js";
import { h } from "../dom.js";
import { duration, local } from "../time.js";
import { badge, notice } from "../widgets.js";

/** @import {Change, Job} from "../types.js" */
/** @typedef {{isOverdue?: boolean, ownPause?: Change, failure?: string}} Standing */

/**
 * It costs no request for a job that has neither setting, and its failure does not hide the job.
 * @type {typeof read}
 */
export const readStanding = (job, signal) => read(job, signal).catch((error) => ({ failure: error.message }));

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 * @returns {Promise<Standing>}
 */
async function read(job, signal) {
  const { namespace, id } = job;
  const items = async (/** @type {string} */ url, /** @type {object} */ query) =>
    (await call("GET", url, { query, signal })).items;
  const mayHavePaused = job.pause_after_failures && job.state === "paused";
  const [[first], changes] = await Promise.all([
    // The list is by id, so of those that start with this one, it is the first.
    job.succeed_within ? items(path(namespace, "failing"), { prefix: id, limit: 1 }) : [],
    mayHavePaused ? items(path(namespace, "jobs", id, "changes"), { limit: 100 }) : [],
  ]);
  const pause = changes.find((/** @type {Change} */ change) => change.new?.paused);
  return {
    isOverdue: first?.job_id === id && first.overdue,
    ownPause: pause?.by === "duly" ? pause : undefined,
  };
}

/** @param {Standing} [standing] */
export const standingBadges = (standing) => [
  standing?.isOverdue && badge("behind", "Overdue"),
  standing?.ownPause && badge("paused", "Paused itself"),
];

/**
 * @param {Job} job
 * @param {Standing} standing
 */
export const standingNotices = (job, { isOverdue, ownPause, failure }) => [
  failure && notice("warn", h("p", `Whether it is overdue or has paused itself is not known. ${failure}`)),
  isOverdue &&
    notice(
      "bad",
      h(
        "p",
        h("strong", "This job is overdue. "),
        `A run did not succeed within ${duration(job.succeed_within)} of its time, and none has since.`,
      ),
    ),
  ownPause &&
    notice(
      "warn",
      h(
        "p",
        h("strong", "This job paused itself "),
        ["on ", local(ownPause.at), `, after ${ownPause.note?.split(": ").at(-1)}. `],
        "Mend the cause, and then resume it.",
      ),
    ),
];
