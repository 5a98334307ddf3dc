// @ts-check
// How the runs that were redriven from a list are getting on, since each leaves that list at once.

import { call, orMissing, path } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { link } from "../routes.js";
import { runItem, unfinished } from "../runs.js";
import { card } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Run} from "../types.js" */
/** @typedef {{job_id: string, run_id: string}} Redriven */

/** Each costs a request at every refresh. */
const MOST_SHOWN = 5;

/** @type {WeakMap<View, Redriven[]>} Latest first. */
const redriven = new WeakMap();

/**
 * @param {View} view
 * @param {Redriven[]} runs
 */
export function watchRedriven(view, runs) {
  const all = [...runs, ...(redriven.get(view) ?? [])];
  redriven.set(view, [...new Map(all.map((each) => [each.run_id, each])).values()]);
}

/** @param {View} view */
export function redrivenCard(view) {
  return live(view, h("div.redriven"), {
    every: (/** @type {Run[] | null} */ runs) => (runs?.some(unfinished) ? 5 : 60),
    async load(/** @type {AbortSignal} */ signal) {
      const read = (/** @type {Redriven} */ each) =>
        call("GET", path(view.namespace, "jobs", each.job_id, "runs", each.run_id), { signal }).catch(
          orMissing,
        );
      return (await Promise.all((redriven.get(view) ?? []).slice(0, MOST_SHOWN).map(read))).filter(Boolean);
    },
    draw(/** @type {Run[]} */ runs) {
      const href = link(view.namespace, "runs", { state: "pending,running,retrying" });
      const total = redriven.get(view)?.length ?? 0;
      const rest =
        total > runs.length && h("a", { href }, `${runs.length} of ${total}. See every unfinished run`);
      return runs.length > 0 && card("Just redriven", rest, h("ol.ranking", runs.map(runItem)));
    },
  }).element;
}
