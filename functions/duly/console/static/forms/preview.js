// @ts-check
// The next runs of the schedule in a job's form, as it is typed.

import { call, path } from "../api.js";
import { h, paint } from "../dom.js";
import { writeTime } from "../times/time-text.js";
import { ZONE, localText, relative } from "../time.js";
import { button, capitalized, notice } from "../widgets.js";
import { isKnownZone } from "../times/zones.js";

/** @import {View} from "../live.js" */
/** @import {Form} from "./form.js" */

/** How many runs are shown, at first and after each press of Show more. */
const LENGTHS = [5, 25, 100, 999];

/**
 * @param {View} view
 * @param {Form} form
 * @param {string} [job] The job that is being edited, whose phase and count the schedule keeps.
 */
export function previewCard(view, form, job) {
  const times = h("div.padded");
  let [timer, asked, request] = [0, "", new AbortController()];
  let [length] = LENGTHS;

  function showMore() {
    length = LENGTHS.find((each) => each > length) ?? length;
    update();
  }

  function update() {
    const { document, errors } = form.read();
    const schedule = errors.some(({ field }) => field.startsWith("schedule")) ? null : document.schedule;
    // One more than is shown tells whether there are more.
    const body = { schedule, job, count: length + 1 };
    if (JSON.stringify(body) === asked) return;
    asked = JSON.stringify(body);
    clearTimeout(timer);
    request.abort();
    if (!schedule) return paint(times, h("p.minor", "Enter a schedule to see its next runs."));
    request = new AbortController();
    const signal = AbortSignal.any([view.signal, request.signal]);
    timer = setTimeout(async () => {
      const content = await call("POST", path(view.namespace, "preview"), { body, signal }).then(
        (reply) => [
          nextRuns(reply, length),
          reply.times.length > length && length !== LENGTHS.at(-1) && button("Show more", showMore),
        ],
        (error) => notice("warn", h("p", capitalized(error.errors?.[0]?.detail ?? error.message))),
      );
      if (!signal.aborted) paint(times, content);
    }, 200);
  }

  update();
  const attributes = { "aria-label": "Preview", "aria-live": "polite" };
  return {
    element: h("aside.card.preview", attributes, h("header", h("h2", "When it will run")), times),
    update,
  };
}

/**
 * The API's own reading of the zone is shown, since the browser's rules may be older.
 * @param {Record<"times" | "local_times" | "weekdays" | "warnings", string[]> & Record<"description" | "timezone" | "last_due_at", string>} reply
 * @param {number} length
 */
function nextRuns(reply, length) {
  const { description, timezone, times, local_times: clocks, weekdays, warnings, last_due_at: last } = reply;
  const items = times.slice(0, length).map((time, index) => {
    const clock = `${weekdays[index].slice(0, 3)} ${clocks[index].slice(0, 19).replace("T", " ")}`;
    return h(
      "li",
      h("div.line", h("strong", clock), h("span.minor.last", relative(time))),
      timezone !== ZONE && h("div.minor", `${localText(time)} your time`),
    );
  });
  const zone = isKnownZone(timezone) ? timezone : "UTC";
  return [
    h("p.summary", description),
    warnings.map((warning) => notice("warn", h("p", warning))),
    h("ol.changes", { tabindex: 0, "aria-label": "Next runs", "aria-live": "off" }, items),
    last && h("p.minor", `The last run is on ${writeTime(Date.parse(last), zone)} ${zone}.`),
  ];
}
