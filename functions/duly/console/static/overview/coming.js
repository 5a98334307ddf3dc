// @ts-check
// The overview's chart of the next 24 hours.

import { call, path } from "../api.js";
import { clockText, timeChart } from "../chart.js";
import { h } from "../dom.js";
import { DAY, MINUTE, divide, spanQuery } from "../times/periods.js";
import { link } from "../routes.js";
import { count, localText } from "../time.js";
import { card, empty, sampleNote } from "../widgets.js";

/** @typedef {{minutes: {start_at: string, runs: number}[], cut_off_at: string | null}} Coming */

const TITLE = "Coming in the next 24 hours";
const SERIES = [{ name: "Runs in the busiest minute", tone: "accent" }];

/**
 * @param {string} namespace
 * @param {AbortSignal} signal
 * @returns {Promise<Coming>}
 */
export const readComing = (namespace, signal) =>
  call("GET", path(namespace, "upcoming", "minutes"), { query: { within: "1d" }, signal });

/** @param {string | null} time */
export const cutOffNote = (time) =>
  time && sampleNote(`There are too many jobs to read, so runs are missing from ${localText(time)} on.`);

/**
 * A bar is its busiest minute. In a total, a few frequent jobs would hide many that are due at once.
 * @param {string} namespace
 * @param {Coming} coming
 */
export function drawComing(namespace, { minutes: counted, cut_off_at: cutOff }) {
  if (!counted.length && !cutOff)
    return card(TITLE, null, empty("Nothing is due", h("p", "No active job fires in the next 24 hours.")));
  const minutes = counted
    .map((minute) => ({ start: Date.parse(minute.start_at), runs: minute.runs }))
    .sort((a, b) => b.runs - a.runs);
  const to = (/** @type {number} */ start, end = start + MINUTE) =>
    link(namespace, "upcoming", spanQuery({ start, end }));
  const atLeast = (/** @type {number} */ end) => (cutOff && end > Date.parse(cutOff) ? "at least " : "");

  const bars = divide(Date.now(), Date.now() + DAY).map(({ start, end }) => {
    const some = minutes.filter((minute) => start <= minute.start && minute.start < end);
    const [peak = { start, runs: 0 }] = some;
    const total = some.reduce((sum, minute) => sum + minute.runs, 0);
    const note = `Busiest at ${clockText(peak.start)}, ${atLeast(end)}${count(total, "run")} in all`;
    const parts = [{ value: peak.runs, href: to(peak.start) }];
    return { start, end, note, parts, href: to(start, end), partial: Boolean(atLeast(end)) };
  });
  const [peak] = minutes;
  const busiest =
    peak &&
    h(
      "a",
      { href: to(peak.start) },
      `Busiest minute: ${clockText(peak.start)}, with ${atLeast(peak.start + MINUTE)}${count(peak.runs, "run")}`,
    );
  const caption = h(
    "p.minor.caption",
    "Each bar shows the runs in the busiest minute of its half hour.",
    cutOff && " Where it is shaded, there may be more.",
  );
  return card(TITLE, busiest, cutOffNote(cutOff), caption, timeChart(TITLE, SERIES, bars));
}
