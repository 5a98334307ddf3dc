// @ts-check
// Redriving many failed runs: those that were counted when the reader was asked, and no others.

import { call, path } from "../api.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { watchRedriven } from "./redriven.js";
import { count } from "../time.js";

/** @import {View} from "../live.js" */
/** @typedef {{prefix?: string, since?: string}} Chosen */

const MOST_PAGES_REDRIVEN = 10;

/**
 * @param {View} view
 * @param {Chosen} chosen
 * @param {string} which The start of a sentence that says which runs these are.
 * @param {(job: string) => boolean} [keep] Narrows them to some jobs.
 */
export async function offerRedriveAll(view, chosen, which, keep) {
  const plan = await redriveAll(view, { ...chosen, dry_run: true }, keep);
  const left =
    plan.refused > 0 &&
    `${count(plan.refused, "run")} will be left: those that may have taken effect need a forced redrive, one by one, and a deleted job's cannot run.`;
  const beyond = plan.more && "None of the latest failed runs can be redriven. For older ones, use duly redrive.";
  if (!plan.redriven.length)
    return toast(left || beyond || "There is nothing to redrive.", left || beyond ? "warn" : "good");
  ask(view, {
    title: `Redrive ${count(plan.redriven.length, "run")}?`,
    content: [
      h("p", `${which} and will be sent at a steady pace.`),
      left && h("p", left),
      plan.more &&
        h(
          "p",
          "There are more beyond these. Repeat this for the rest, or use ",
          h("code", "duly redrive"),
          ".",
        ),
    ],
    yes: "Redrive",
    async act() {
      try {
        // More may have failed since they were counted.
        const only = plan.redriven.map((item) => item.run_id);
        const { redriven } = await redriveAll(view, { ...chosen, only });
        const refused = plan.refused + only.length - redriven.length;
        toast(`Redriving ${count(redriven.length, "run")}${refused ? `; ${refused} left` : ""}.`);
        watchRedriven(view, redriven.toReversed());
      } finally {
        view.changed();
      }
    },
  });
}

/**
 * @param {View} view
 * @param {Chosen & {dry_run?: boolean, only?: string[]}} body
 * @param {(job: string) => boolean} keep
 */
async function redriveAll(view, body, keep = () => true) {
  /** @type {{job_id: string, run_id: string, redriven: boolean}[]} */
  const items = [];
  /** @type {string | null | undefined} */
  let cursor;
  const wanted = (/** @type {number} */ page) =>
    body.only ? items.length < body.only.length : page < MOST_PAGES_REDRIVEN;
  for (let page = 0; wanted(page) && cursor !== null; page++) {
    /** @type {{items: typeof items, next_cursor: string | null}} */
    const reply = await call("POST", path(view.namespace, "failed-runs", "redrive"), {
      body: { ...body, cursor },
    });
    items.push(...reply.items.filter((item) => keep(item.job_id)));
    cursor = reply.next_cursor;
  }
  const redriven = items.filter((item) => item.redriven);
  return { redriven, refused: items.length - redriven.length, more: cursor !== null };
}
