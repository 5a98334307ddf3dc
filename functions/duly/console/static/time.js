// Times in the reader's zone, and as distances from now.

import { h } from "./dom.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const DAY = { weekday: "short", month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const THIS_YEAR = new Intl.DateTimeFormat(undefined, { ...DAY, ...CLOCK });
const ANY_YEAR = new Intl.DateTimeFormat(undefined, { ...DAY, ...CLOCK, year: "numeric" });

export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Such as "1 h 30 min", cut to its `most` largest units. */
export function duration(seconds, most = UNITS.length) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  let left = Math.round(seconds);
  const parts = [];
  for (const [unit, size] of UNITS.filter(([, size]) => size <= left).slice(0, most)) {
    if (left >= size) parts.push(`${Math.floor(left / size)} ${unit}`);
    left %= size;
  }
  return parts.join(" ");
}

function distance(time) {
  const seconds = Math.round(secondsBetween(Date.now(), time));
  if (seconds === 0) return "now";
  const size = Math.abs(seconds);
  const text = duration(size, size < 3600 || size > 7 * 86_400 ? 1 : 2);
  return seconds > 0 ? `in ${text}` : `${text} ago`;
}

export function localText(time) {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : ANY_YEAR).format(date);
}

export const local = (time) => h("time", { datetime: time, title: time }, localText(time));
export const relative = (time) =>
  h("time.relative", { datetime: time, title: localText(time) }, distance(time));
export const both = (time) => [h("div", local(time)), h("div.minor", relative(time))];

export function keepRelativeTimesCurrent() {
  setInterval(() => {
    for (const element of document.querySelectorAll("time.relative")) {
      const text = distance(element.dateTime);
      if (element.textContent !== text) element.firstChild.data = text;
    }
  }, 1000);
}
