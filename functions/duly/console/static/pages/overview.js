// @ts-check
// The first page: what is failing, how a namespace's runs have gone, and what is coming.

import { h, paint } from "../dom.js";
import { live } from "../live.js";
import { maintenanceButton } from "../maintenance.js";
import { drawComing } from "../overview/coming.js";
import { drawFailing, readFailing } from "../overview/failing.js";
import { drawPast, readPast } from "../overview/past.js";
import { DAY, PERIODS } from "../periods.js";
import { here } from "../routes.js";
import { readUpcoming } from "../samples.js";
import { heading, switcher } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Past} from "../overview/past.js" */
/** @import {Upcoming} from "../samples.js" */

/** The server reads each run that it counts, so a busy period is refreshed less often. */
const RUNS_A_SECOND = 30;

/** @param {View} view */
export function overviewPage(view) {
  const { namespace } = view;
  const within = () => (PERIODS.has(view.query.within) ? view.query.within : "day");
  const failing = live(view, h("div.stack"), {
    every: () => 15,
    load: (/** @type {AbortSignal} */ signal) => readFailing(namespace, signal),
    draw: drawFailing,
  });
  const past = live(view, h("div.stack"), {
    reads: ["within"],
    every: (/** @type {Past | null} */ found) => Math.max(15, (found?.runs ?? 0) / RUNS_A_SECOND),
    load: (/** @type {AbortSignal} */ signal) =>
      readPast(namespace, PERIODS.get(within())?.length ?? DAY, signal),
    draw: drawPast,
  });
  const coming = live(view, h("div.stack"), {
    every: () => 120,
    load: (/** @type {AbortSignal} */ signal) => readUpcoming(namespace, Date.now() + DAY, signal),
    draw: (/** @type {Upcoming} */ found) => drawComing(namespace, found),
  });

  const periods = h("div");
  const showPeriods = () =>
    paint(
      periods,
      switcher(
        "Period",
        [...PERIODS].map(([name, { label }]) => [label, here({ within: name }), name === within()]),
      ),
    );
  view.onChange(showPeriods);
  showPeriods();
  return [
    heading("Overview", null, periods, maintenanceButton(view)),
    h("div.stack", failing.element, past.element, coming.element),
  ];
}
