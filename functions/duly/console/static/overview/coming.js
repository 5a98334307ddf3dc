// @ts-check
// The overview's chart of the next 24 hours.

import { clockText, timeChart } from "../chart.js";
import { h } from "../dom.js";
import { DAY, MINUTE, divide, spanQuery } from "../periods.js";
import { link } from "../routes.js";
import { count, localText } from "../time.js";
import { card, empty, sampleNote } from "../widgets.js";

/** @import {Upcoming} from "../samples.js" */

const TITLE = "Coming in the next 24 hours";
const SERIES = [{ name: "Runs in the busiest minute", tone: "accent" }];

/** @param {Upcoming} upcoming */
export function upcomingNote({ completeUntil, jobsRead }) {
  if (completeUntil === null) return null;
  const jobs = jobsRead === null ? "each job" : `the first ${count(jobsRead, "job")}`;
  return sampleNote(
    `Every run is counted up to ${localText(completeUntil)}. After that, only the next run of ${jobs} is.`,
  );
}

/**
 * A bar is its busiest minute. In a total, a few frequent jobs would hide many that are due at once.
 * @param {string} namespace
 * @param {Upcoming} upcoming
 */
export function drawComing(namespace, upcoming) {
  const { items, completeUntil } = upcoming;
  if (!items.length && completeUntil === null)
    return card(TITLE, null, empty("Nothing is due", h("p", "No active job fires in the next 24 hours.")));
  const byMinute = Map.groupBy(items, (each) => Math.floor(Date.parse(each.fire_at) / MINUTE) * MINUTE);
  const minutes = [...byMinute]
    .map(([start, { length }]) => ({ start, length }))
    .sort((a, b) => b.length - a.length);
  const to = (/** @type {number} */ start, end = start + MINUTE) =>
    link(namespace, "upcoming", spanQuery({ start, end }));
  const atLeast = (/** @type {number} */ end) => (end > (completeUntil ?? Infinity) ? "at least " : "");

  const bars = divide(Date.now(), Date.now() + DAY).map(({ start, end }) => {
    const some = minutes.filter((minute) => start <= minute.start && minute.start < end);
    const [peak = { start, length: 0 }] = some;
    const total = some.reduce((sum, minute) => sum + minute.length, 0);
    const note = `Busiest at ${clockText(peak.start)}, ${atLeast(end)}${count(total, "run")} in all`;
    const parts = [{ value: peak.length, href: to(peak.start) }];
    return { start, end, note, parts, href: to(start, end), partial: Boolean(atLeast(end)) };
  });
  const [peak] = minutes;
  const busiest =
    peak &&
    h(
      "a",
      { href: to(peak.start) },
      `Busiest minute: ${clockText(peak.start)}, with ${atLeast(peak.start + MINUTE)}${count(peak.length, "run")}`,
    );
  const caption = h(
    "p.minor.caption",
    "Each bar shows the runs in the busiest minute of its half hour.",
    completeUntil !== null && " Where it is shaded, there may be more.",
  );
  return card(TITLE, busiest, upcomingNote(upcoming), caption, timeChart(TITLE, SERIES, bars));
}
