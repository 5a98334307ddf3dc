// @ts-check
// The first page: what is failing, how a namespace's runs have gone, and what is coming.

import { h, paint } from "../dom.js";
import { live } from "../live.js";
import { maintenanceButton } from "../maintenance.js";
import { drawComing, readComing } from "../overview/coming.js";
import { readCounts, secondsToNextCount } from "../overview/counts.js";
import { failingCard } from "../overview/failing.js";
import { drawPast } from "../overview/past.js";
import { DAY, PERIODS } from "../times/periods.js";
import { redrivenCard } from "../reruns/redriven.js";
import { here } from "../routes.js";
import { heading, switcher } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Coming} from "../overview/coming.js" */
/** @import {Counts} from "../overview/counts.js" */

/** @param {View} view */
export function overviewPage(view) {
  const { namespace } = view;
  const within = () => (PERIODS.has(view.query.within) ? view.query.within : "day");
  /** @type {Counts | null} */
  let counts = null;
  const recount = () => {
    counts = null;
    view.changed();
  };
  const past = live(view, h("div.stack"), {
    reads: ["within"],
    every: secondsToNextCount,
    load: async (/** @type {AbortSignal} */ signal) =>
      (counts = await readCounts(namespace, PERIODS.get(within())?.length ?? DAY, counts, signal)),
    draw: (/** @type {Counts} */ found) => drawPast(namespace, found, recount),
  });
  const coming = live(view, h("div.stack"), {
    every: () => 300,
    load: (/** @type {AbortSignal} */ signal) => readComing(namespace, signal),
    draw: (/** @type {Coming} */ found) => drawComing(namespace, found),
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
    redrivenCard(view),
    h("div.stack", failingCard(view), past.element, coming.element),
  ];
}
