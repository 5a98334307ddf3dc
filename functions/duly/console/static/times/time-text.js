// @ts-check
// A time as a reader types or pastes it. One with no offset is on the clock of a zone.

import { instantOf, instantsOf, isKnownZone, offsetAt, wallTime } from "./zones.js";

export const TIME_FORM = "YYYY-MM-DD hh:mm";

const TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?:(:\d\d)(?:[.,]\d+)?)? ?(?:(Z|UTC)|([+-]\d\d):?(\d\d)?)?$/i;

/**
 * With an hour of two digits, and `timeOfDay` after a bare date.
 * @param {string} text
 * @param {string} [timeOfDay]
 */
export function completed(text, timeOfDay) {
  const tidy = text.trim().replace(/^(\d{4}-\d\d-\d\d[T ])(?=\d:)/i, (date) => `${date}0`);
  return timeOfDay && /^\d{4}-\d\d-\d\d$/.test(tidy) ? `${tidy} ${timeOfDay}` : tidy;
}

/** @param {string} text */
function parse(text) {
  const [, date, clock, second = ":00", utc, hours, minutes = "00"] = TIME.exec(completed(text)) ?? [];
  const wall = `${date}T${clock}${second}`;
  // Date.parse takes 30 February for 2 March.
  const isReal = date && new Date(`${wall}Z`).toJSON()?.startsWith(wall);
  return isReal ? { wall, offset: utc ? "Z" : hours && `${hours}:${minutes}` } : null;
}

/**
 * NaN if it is no time. A fraction of a second is dropped.
 * @param {string} text
 * @param {string} zone
 */
export function readTime(text, zone) {
  const found = parse(text);
  if (found?.offset) return Date.parse(found.wall + found.offset);
  return found && isKnownZone(zone) ? instantOf(found.wall, zone) : NaN;
}

/** @param {string} wall */
export const plain = (wall) => wall.replace("T", " ").replace(/(:\d\d):00$/, "$1");

/**
 * It has an offset only if the clocks showed the same time earlier.
 * @param {number} time
 * @param {string} zone
 */
export function writeTime(time, zone) {
  const wall = wallTime(time, zone);
  if (time - instantOf(wall, zone) < 1000) return plain(wall);
  const offset = offsetAt(time, zone);
  return `${plain(wall)}${offset < 0 ? "-" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

/**
 * What is not obvious about a time. If the clocks show it twice, `other` is the one that it does not mean.
 * @param {string} text
 * @param {string} zone
 * @returns {{remark: string, other?: {label: string, text: string}} | null}
 */
export function remarkOn(text, zone) {
  const [found, time] = [parse(text), readTime(text, zone)];
  if (!found || Number.isNaN(time) || !isKnownZone(zone)) return null;
  const wall = wallTime(time, zone);
  if (wall !== found.wall && found.offset) return { remark: `That is ${plain(wall)} in ${zone}.` };
  if (wall !== found.wall) return { remark: `The clocks jump over this time, so it means ${plain(wall)}.` };
  const [first, second] = instantsOf(wall, zone);
  if (!second) return null;
  const [meant, name, other] = time === first ? ["first", "second", second] : ["second", "first", first];
  return {
    remark: `The clocks show this time twice, and this is the ${meant}.`,
    other: { label: `Use the ${name}`, text: writeTime(other, zone) },
  };
}
