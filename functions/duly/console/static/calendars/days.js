// @ts-check
// The days that a calendar closes, a year at a time.

import { call, path } from "../api.js";
import { h, paint } from "../dom.js";
import { DAY } from "../times/periods.js";
import { count } from "../time.js";
import { button, capitalized, notice } from "../widgets.js";
import { holidaysOf } from "./places.js";

/** @import {View} from "../live.js" */
/** @import {Document} from "../types.js" */

const WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const DATE = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  day: "numeric",
  month: "short",
  timeZone: "UTC",
});

/**
 * @param {View} view
 * @param {() => Document} calendar As it is stored, or as it has been typed so far.
 */
export function closedDays(view, calendar) {
  const [title, days] = [h("h3"), h("div.stack")];
  let [year, timer, asked] = [new Date().getFullYear(), 0, ""];

  function update() {
    const { dates = [], weekdays = [], holidays = [], open = [] } = calendar();
    const wanted = { dates, weekdays, holidays, open };
    const question = JSON.stringify([wanted, year]);
    if (question === asked) return;
    asked = question;
    paint(title, `Closed days in ${year}`);
    days.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const content = await listDays(view, wanted, year).catch((error) =>
        notice("warn", h("p", capitalized(error.errors?.[0]?.detail ?? error.message))),
      );
      if (question !== asked) return;
      days.ariaBusy = "false";
      paint(days, content);
    }, 200);
  }

  const step = (/** @type {string} */ label, /** @type {number} */ years) => {
    const go = () => {
      year += years;
      update();
    };
    return button(label, go, { kind: "quiet" });
  };
  update();
  const top = h("div.line", title, h("div", step("Earlier", -1), step("Later", 1)));
  return { element: h("section.days", { "aria-label": "Closed days" }, top, days), update };
}

/**
 * The closed days are those on which the API says that a daily job would not run.
 * @param {View} view
 * @param {Record<string, string[]>} calendar
 * @param {number} year
 */
async function listDays({ namespace, signal }, calendar, year) {
  const schedule = { cron: "0 12 * * *", exclude: "shown", end: `${year}-12-31T23:59:59Z` };
  const body = { schedule, calendar, after: `${year}-01-01T00:00:00Z`, count: 366 };
  /** @type {{times: string[], warnings: string[]}} */
  const { times, warnings } = await call("POST", path(namespace, "preview"), { body, signal });
  const places = await Promise.all(calendar.holidays.map((code) => holidaysOf(code, year)));
  const open = new Set(times.map((time) => time.slice(0, 10)));

  const items = [];
  for (let time = Date.UTC(year, 0); time < Date.UTC(year + 1, 0); time += DAY) {
    const date = new Date(time).toISOString().slice(0, 10);
    const isWeekly = calendar.weekdays.includes(WEEKDAYS[new Date(time).getUTCDay()]);
    const names = new Set(places.flatMap(({ names }) => names[date] ?? []));
    if (calendar.dates.includes(date) && !names.size) names.add("An excluded date");
    const named = [...names].join("; ");
    if (open.has(date) ? !(isWeekly || named) : isWeekly && !named) continue;
    const text = open.has(date)
      ? [h("strong", "Open"), named && `, despite: ${named}`]
      : named || "A holiday";
    items.push(h("li", h("time.minor", { datetime: date }, DATE.format(time)), h("span", text)));
  }
  const weekly = calendar.weekdays.map((day) => capitalized(day.toLowerCase())).join(", ");
  const unknown = warnings.map((warning) => /known only to \S+\d/.exec(warning)?.[0]).find(Boolean);
  return [
    unknown && notice("warn", h("p", `Some of its holidays are ${unknown}.`)),
    h("p.minor", `${count(open.size, "day")} open.`, weekly && ` Closed every ${weekly}.`),
    items.length > 0 && h("ol", { tabindex: 0, "aria-label": `Days in ${year}` }, items),
  ];
}
