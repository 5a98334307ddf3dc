// @ts-check
// Stretches of time: those that a reader chooses, and those that a chart's bars stand for.

import { h, paint } from "../dom.js";
import { here, link } from "../routes.js";
import { localText } from "../time.js";
import { bound, icon, switcher } from "../widgets.js";
import { iso } from "./zones.js";

/** @typedef {{start: number, end: number}} Span In milliseconds. The end is not part of it. */

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** By their names in an address. */
export const PERIODS = new Map([
  ["hour", { label: "Last hour", length: HOUR }],
  ["day", { label: "Last 24 hours", length: DAY }],
  ["week", { label: "Last 7 days", length: 7 * DAY }],
]);

const STEPS = [1000, 5000, 15_000, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR];
const MOST_BARS = 56;

/**
 * Equal spans that cover the time from `first` to `last`, and begin at round times on the reader's clock.
 * @param {number} first
 * @param {number} last
 * @returns {Span[]}
 */
export function divide(first, last) {
  const step = STEPS.find((each) => (last - first) / each <= MOST_BARS) ?? 6 * HOUR;
  const offset = new Date(first).getTimezoneOffset() * MINUTE;
  const from = Math.floor((first - offset) / step) * step + offset;
  return Array.from({ length: Math.floor((last - from) / step) + 1 }, (_, index) => ({
    start: from + index * step,
    end: from + (index + 1) * step,
  }));
}

/**
 * As the API takes it, with both ends included.
 * @param {Span} span
 */
export const spanQuery = ({ start, end }) => ({ since: iso(start), until: iso(end - 1000) });

/**
 * The times that the address narrows a list to, as a link that removes them.
 * @param {Record<string, string>} query
 */
export function spanChip({ since, until }) {
  const text = (/** @type {string} */ time) => (Number.isNaN(Date.parse(time)) ? time : localText(time));
  const label = [since && `From ${text(since)}`, until && `${since ? "to" : "Up to"} ${text(until)}`]
    .filter(Boolean)
    .join(" ");
  const href = here({ since: null, until: null, page: null });
  return (
    label &&
    h("a.button.applied", { href, "aria-label": `Remove the filter: ${label}` }, label, icon("cross"))
  );
}

/**
 * A choice of period, which gives way to the times in the address.
 * @param {import("../live.js").View} view
 * @param {string} label
 */
export function periodFilter(view, label) {
  const options = [...PERIODS].map(([name, period]) => new Option(period.label, name));
  const within = h("select", { "aria-label": label }, new Option("Any time", ""), options);
  const span = h("div.line");
  const show = () => {
    within.hidden = Boolean(view.query.since || view.query.until);
    paint(span, spanChip(view.query));
  };
  view.onChange(show);
  show();
  return [bound(view, "within", within), span];
}

/**
 * The time from which the address asks for a list, if any.
 * @param {Record<string, string>} query
 */
export function startOf({ since, within }) {
  const period = PERIODS.get(within);
  return since ?? (period && iso(Date.now() - period.length));
}

/**
 * @param {string} namespace
 * @param {string} section
 */
export const pastOrUpcoming = (namespace, section) =>
  switcher("Runs", [
    ["Past", link(namespace, "runs"), section === "runs"],
    ["Upcoming", link(namespace, "upcoming"), section === "upcoming"],
  ]);
