// @ts-check
// What the overview works out from a list of runs.

import { took } from "../runs.js";

/** @import {Span} from "../periods.js" */
/** @import {Run} from "../types.js" */

/** From the bottom of a bar to its top. `state` is as the list of runs takes it. */
export const OUTCOMES = [
  { name: "Failed", tone: "bad", state: "failed" },
  { name: "Skipped or cancelled", tone: "warn", state: "skipped,cancelled" },
  { name: "Unfinished", tone: "busy", state: "pending,running,retrying" },
  { name: "Succeeded or accepted", tone: "good", state: "succeeded" },
];

/**
 * A run that stands for many occurrences is listed in the place of its last.
 * @param {Run} run
 */
export const timeOf = (run) => Date.parse(run.last_due_at ?? run.due_at);

/**
 * @param {Run[]} runs
 * @param {string} states
 */
export const inState = (runs, states) => runs.filter((run) => states.split(",").includes(run.state));

/**
 * @param {Run[]} runs
 * @param {Span} span
 */
export const during = (runs, { start, end }) =>
  runs.filter((run) => start <= timeOf(run) && timeOf(run) < end);

/**
 * Each job's median and longest last attempt, slowest job first.
 * @param {Run[]} runs
 */
export function slowest(runs) {
  const timed = runs.flatMap((run) => {
    const seconds = took(run);
    return seconds === null ? [] : { run, seconds };
  });
  const jobs = [...Map.groupBy(timed, ({ run }) => run.job_id).values()].map((some) => {
    some.sort((a, b) => a.seconds - b.seconds);
    return {
      median: some[Math.ceil(some.length / 2) - 1].seconds,
      longest: some[some.length - 1],
      runs: some.length,
    };
  });
  return jobs.sort((a, b) => b.median - a.median);
}
