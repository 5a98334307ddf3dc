// @ts-check
// The day from which "every 2 weeks" should count, so that its first run is the nearest that fits.

import { MONTHS, WEEKDAYS } from "./plan.js";

/** @import {Plan} from "./plan.js" */

/** The longest wait for a 29 February. */
const MOST_DAYS = 8 * 366;

/**
 * Such as 2030-01-31. It is today if no day fits.
 * @param {Plan} plan One that has an interval.
 * @param {string} now On the schedule's clock, as in 2030-01-31T09:00:00.
 */
export function firstDay(plan, now) {
  const today = now.slice(0, 10);
  const day = new Date(today);
  for (let ahead = 0; ahead < MOST_DAYS; ahead++, day.setUTCDate(day.getUTCDate() + 1))
    if (fits(plan, day) && (ahead > 0 || plan.time > now.slice(11))) return day.toISOString().slice(0, 10);
  return today;
}

/**
 * @param {Plan} plan
 * @param {Date} day
 */
function fits({ repeat, weekdays, months, on, date, nth, weekday }, day) {
  const name = WEEKDAYS[(day.getUTCDay() + 6) % 7];
  if (repeat === "days") return true;
  if (repeat === "weeks") return weekdays.includes(name);
  if (repeat === "years" && !months.includes(MONTHS[day.getUTCMonth()])) return false;
  const length = new Date(Date.UTC(day.getUTCFullYear(), day.getUTCMonth() + 1, 0)).getUTCDate();
  const [fromStart, fromEnd] = [day.getUTCDate(), day.getUTCDate() - length - 1];
  if (on === "date") return [fromStart, fromEnd].includes(Number(date));
  return name === weekday && [Math.ceil(fromStart / 7), Math.floor(fromEnd / 7)].includes(Number(nth));
}
