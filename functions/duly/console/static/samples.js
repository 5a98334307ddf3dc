// @ts-check
// Reads a bounded part of a list that may be far too long to read, and says whether that was all of it.

import { call, path } from "./api.js";

/** @import {Job, Occurrence} from "./types.js" */

const LARGEST_PAGE = 1000;
const MOST_REQUESTS = 4;
const MOST_OCCURRENCES = 2000;
const MOST_JOBS = 2000;

/**
 * @param {string} url
 * @param {object} query
 * @param {number} most
 * @param {AbortSignal} signal
 * @returns {Promise<{items: any[], complete: boolean, cutOff: string | null, first: any}>} `first` is the first reply.
 */
export async function readSample(url, query, most, signal) {
  const items = [];
  let [cursor, cutOff, first] = [undefined, null, null];
  for (let request = 0; request < MOST_REQUESTS && cursor !== null && items.length < most; request++) {
    const limit = Math.min(LARGEST_PAGE, most - items.length);
    const reply = await call("GET", url, { query: { ...query, cursor, limit }, signal });
    items.push(...reply.items);
    first ??= reply;
    [cursor, cutOff] = [reply.next_cursor, cutOff ?? reply.cut_off_at ?? null];
  }
  return { items, complete: cursor === null && !cutOff, cutOff, first };
}

/**
 * @typedef {object} Upcoming
 * @property {Occurrence[]} items By fire time.
 * @property {number | null} completeUntil Null if nothing is missing. After it, only each job's next run is known.
 * @property {number | null} jobsRead Null unless there were too many jobs to read them all.
 */

/**
 * One frequent job can fill a sample within hours. Each job's next run is then added, which is where a daily
 * spike comes from.
 * @param {string} namespace
 * @param {number} end
 * @param {AbortSignal} signal
 * @returns {Promise<Upcoming>}
 */
export async function readUpcoming(namespace, end, signal) {
  const now = Date.now();
  const within = `${Math.max(1, Math.ceil((end - now) / 1000))}s`;
  const listed = await readSample(path(namespace, "upcoming"), { within }, MOST_OCCURRENCES, signal);
  if (listed.complete) return { items: listed.items, completeUntil: null, jobsRead: null };

  const jobs = await readSample(path(namespace, "jobs"), { state: "active" }, MOST_JOBS, signal);
  const next = jobs.items.flatMap((/** @type {Job} */ job) => {
    const fire = Date.parse(job.next_fire_at ?? "");
    const coming = now <= fire && fire < end && !job.next_excluded;
    return coming ? { job_id: job.id, due_at: job.next_due_at, fire_at: job.next_fire_at } : [];
  });
  const distinct = new Map([...listed.items, ...next].map((each) => [`${each.job_id} ${each.due_at}`, each]));
  const ends = [listed.cutOff, listed.items.at(-1)?.fire_at].filter(Boolean).map(Date.parse);
  return {
    items: [...distinct.values()].sort((a, b) => a.fire_at.localeCompare(b.fire_at)),
    completeUntil: ends.length ? Math.min(...ends) : now,
    jobsRead: jobs.complete ? null : jobs.items.length,
  };
}
