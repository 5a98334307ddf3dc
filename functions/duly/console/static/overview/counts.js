// @ts-check
// Keeps a period's counts current. The server reads each run that it counts, and AWS bills for that.

import { call, path } from "../api.js";
import { MINUTE, divide, spanQuery } from "../times/periods.js";

/** @import {Span} from "../times/periods.js" */

/**
 * @typedef {Record<string, number>} Totals By state.
 * @typedef {Span & {totals: Totals, partial: boolean, settled: boolean}} Bar A settled one is not read again.
 * @typedef {{job_id: string, runs: number, duration_median: number, duration_p95: number}} JobStats
 * @typedef {{totals: Totals, periods: {totals: Totals}[], slowest: JobStats[], exact_from: string | null}} Stats
 * @typedef {object} Counts
 * @property {number} length Of the period.
 * @property {Bar[]} bars
 * @property {number} at
 * @property {Stats & {at: number}} whole The last reading of the whole period.
 */

export const UNFINISHED = "pending,running,retrying";
/** The pace of reading, both for what is recent and for the whole period. */
const RUNS_A_SECOND = 30;
const MOST_RUNS = 100_000;
/** A run appears only when it fires, which can be a little after its bar has ended. */
const SETTLES_AFTER = 5 * MINUTE;

/**
 * @param {Totals[]} totals
 * @param {string} [states] Separated by commas. Left out, it is all of them.
 */
export const sum = (totals, states) =>
  totals
    .flatMap((each) => (states?.split(",") ?? Object.keys(each)).map((state) => each[state]))
    .reduce((all, runs) => all + runs, 0);

/** @param {Counts | null} counts */
export function secondsToNextCount(counts) {
  const totals = counts?.bars.map((bar) => bar.totals) ?? [];
  const runs = counts ? Math.min(sum(totals), nextLimit(counts) + sum(totals, "failed")) : 0;
  return Math.max(15, runs / RUNS_A_SECOND);
}

/**
 * Enough to reach back to the first bar that may have changed.
 * @param {Counts} counts
 */
function nextLimit({ bars }) {
  const recent = bars.slice(bars.findIndex((bar) => !bar.settled)).map((bar) => bar.totals);
  return Math.min(Math.ceil(1.25 * sum(recent)) + 500, MOST_RUNS);
}

/**
 * Every reading counts all the failures. Given an earlier one, it counts only the newest of the other runs.
 * @param {string} namespace
 * @param {number} length Of the period that ends now.
 * @param {Counts | null} earlier
 * @param {AbortSignal} signal
 * @returns {Promise<Counts>}
 */
export async function readCounts(namespace, length, earlier, signal) {
  const at = Date.now();
  const isRecent = earlier && at < earlier.whole.at + (1000 * sum([earlier.whole.totals])) / RUNS_A_SECOND;
  const known = isRecent && earlier.length === length && nextLimit(earlier) < MOST_RUNS ? earlier : null;
  const spans = divide(at - length, at);
  const [{ start, end }] = spans;
  const query = {
    ...spanQuery({ start, end: spans[spans.length - 1].end }),
    step: `${(end - start) / 1000}s`,
    limit: known && nextLimit(known),
  };
  /** @type {Stats} */
  const stats = await call("GET", path(namespace, "stats"), { query, signal });

  const bars = spans.map((span, index) => {
    const { totals } = stats.periods[index];
    if (!stats.exact_from || span.start >= Date.parse(stats.exact_from)) {
      const settled = span.end + SETTLES_AFTER < at && !sum([totals], UNFINISHED);
      return { ...span, totals, partial: false, settled };
    }
    const old = known?.bars.find((bar) => bar.start === span.start);
    if (!old) return { ...span, totals, partial: true, settled: !known };
    // A failure that has come or gone means that the bar's other counts have changed too.
    const settled = old.settled && old.totals.failed === totals.failed;
    const partial = old.partial || !settled;
    return { ...span, totals: { ...old.totals, failed: totals.failed }, partial, settled };
  });
  const whole = known && stats.exact_from ? known.whole : { ...stats, at };
  return { length, bars, at, whole };
}
