// @ts-check
// Reads, checks and stores the job in a form.

import { ApiError, NAME, call, path, sourceOf } from "../api.js";
import { member, stringify } from "../json.js";

/** @import {Document, FieldError, Job} from "../types.js" */
/** @typedef {{status: number, changed: boolean, warnings: string[], error: {detail: string, errors: FieldError[]} | null}} Item */

const MOST_CHECKS = 5;
/** @type {Document} */
const STAND_INS = { schedule: { cron: "0 0 1 1 *" }, target: { type: "noop" } };
const JUDGED_BY_THE_TARGET = ["payload", "template", "completion"];

/**
 * The job, with its payload as it was written.
 * @param {string} namespace
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<Job & Document>}
 */
export async function readJob(namespace, id, signal) {
  const job = await call("GET", path(namespace, "jobs", id), { signal });
  return { ...job, payload: member(sourceOf(job), "payload") };
}

/**
 * A batch of one, since only a batch has a dry run, and can tell a job from an earlier one with its id and version.
 * @param {string} namespace
 * @param {Document} job
 * @param {{dry_run?: boolean, if_version?: Record<string, number>}} options
 * @returns {Promise<Item>}
 */
export async function put(namespace, job, options) {
  const body = stringify({ put: { [job.id]: job }, ...options });
  return (await call("POST", path(namespace, "batch"), { body })).items[0];
}

/** @param {Item} item */
export const refusalIn = ({ status, error }) => new ApiError(status, error?.detail, error?.errors);

/**
 * Finds everything that is wrong. The API stops at the first part of a job that it refuses, so that part is set
 * aside and the rest is tried again.
 * @param {string} namespace
 * @param {Document} job
 * @param {FieldError[]} found By the form.
 * @param {Job} [stored] The job that it is to replace.
 * @returns {Promise<{errors: FieldError[], item: Item}>}
 */
export async function check(namespace, job, found, stored) {
  const errors = [...found];
  if (job.id && !NAME.test(job.id))
    errors.push({
      field: "id",
      detail: "Use 1 to 128 letters, digits and . _ -, starting with a letter or digit.",
    });
  const options = { dry_run: true, if_version: stored && { [stored.id]: stored.version } };
  for (let round = 1; ; round++) {
    const aside = new Set(errors.map(partOf));
    // An expression can be judged without the rest of its schedule, such as a zone that was refused.
    const cron = !errors.some(({ field }) => field === "schedule.cron") && job.schedule?.cron;
    /** @type {Document} */
    const inPlace = cron ? { ...STAND_INS, schedule: { cron } } : STAND_INS;
    if (aside.has("target")) JUDGED_BY_THE_TARGET.forEach((part) => aside.add(part));
    if (aside.has("completion"))
      ["timeout", "heartbeat_timeout", "start_required"].forEach((part) => aside.add(part));
    const standIns = [...aside].map((part) => [part, part === "id" ? crypto.randomUUID() : inPlace[part]]);
    const item = await put(namespace, { ...job, ...Object.fromEntries(standIns) }, options);
    // A target may in turn find fault with a payload that has been set aside.
    const isNews = (/** @type {FieldError} */ error) =>
      !aside.has(partOf(error)) || (cron && error.field === "schedule.cron");
    const more = item.error?.errors.filter(isNews) ?? [];
    // A finished job has this id, which is for the caller to say.
    if (item.status === 409) return { errors, item };
    if (item.status === 412 || (item.error && !more.length && !errors.length)) throw refusalIn(item);
    errors.push(...more);
    if (!more.length || round === MOST_CHECKS) return { errors, item };
  }
}

/** @param {FieldError} error */
const partOf = ({ field }) => field.split(".")[0];
