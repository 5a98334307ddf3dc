// @ts-check
// Between instants and what the clocks of a zone show, written as a `datetime-local` field holds it.

const DAY = 86_400_000;

/** @param {number} time */
export const iso = (time) => new Date(time).toISOString().replace(/\.\d+Z$/, "Z");

/** @param {string} zone */
export function isKnownZone(zone) {
  try {
    return Boolean(wallTime(0, zone));
  } catch {
    return false;
  }
}

/**
 * @param {number} time
 * @param {string} timeZone
 */
export const wallTime = (time, timeZone) =>
  new Date(time).toLocaleString("sv-SE", { timeZone }).replace(" ", "T");

/**
 * How far the zone's clocks are ahead of UTC, in milliseconds.
 * @param {number} time
 * @param {string} zone
 */
export const offsetAt = (time, zone) => Date.parse(`${wallTime(time, zone)}Z`) - Date.parse(iso(time));

/**
 * When the clocks show a time: usually once, but twice or never around a clock change.
 * @param {string} wall
 * @param {string} zone
 */
export function instantsOf(wall, zone) {
  const reading = Date.parse(`${wall}Z`);
  const candidates = new Set([-DAY, DAY].map((away) => reading - offsetAt(reading + away, zone)));
  return [...candidates].filter((time) => time + offsetAt(time, zone) === reading);
}

/**
 * When the clocks first show a time, or else when they jump over it, which is how the API reads one.
 * @param {string} wall
 * @param {string} zone
 */
export function instantOf(wall, zone) {
  const [first] = instantsOf(wall, zone);
  if (first !== undefined) return first;
  const reading = Date.parse(`${wall}Z`);
  let [before, after] = [reading - DAY, reading + DAY];
  while (after - before > 1000) {
    const middle = before + Math.floor((after - before) / 2000) * 1000;
    if (middle + offsetAt(middle, zone) < reading) before = middle;
    else after = middle;
  }
  return after;
}
