// @ts-check
// The buttons beside what is failing.

import { once, toggle, trigger } from "../actions.js";
import { call, path } from "../api.js";
import { offerRedriveAll } from "../reruns/bulk-redrive.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { edit } from "../forms/named-dialog.js";
import { heldUp } from "../maintenance.js";
import { offerForEach } from "../jobs/selection.js";
import { count, localText } from "../time.js";
import { button } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {FailingJob} from "./failing.js" */

/** Each is a request of its own. */
const MOST_AT_ONCE = 100;

/**
 * @param {View} view
 * @param {FailingJob} job
 */
export function jobRemedies(view, job) {
  const ref = { namespace: view.namespace, id: job.job_id };
  const offer = (/** @type {string} */ label, /** @type {() => unknown} */ work) =>
    button(label, once(work), { name: `${label}: ${job.job_id}` });
  return [
    job.run_state === "retrying" && !heldUp(Date.now()) && offer("Try now", () => offerTry(view, job)),
    job.run_state === "failed" && offer("Redrive", () => offerRedrive(view, [job])),
    !job.attempts && offer("Run now", () => trigger(view, ref)),
    job.job_state === "active" && offer("Pause", () => toggle(view, ref, "Pause", "pause")),
    job.job_state === "paused" && offer("Resume", () => toggle(view, ref, "Resume", "resume")),
  ];
}

/**
 * @param {View} view
 * @param {FailingJob[]} jobs Those of one destination, the first to fail first.
 */
export function destinationRemedies(view, jobs) {
  const { namespace } = view;
  const forEach = (/** @type {"Pause" | "Resume"} */ verb, /** @type {string} */ state) => {
    const inState = jobs.filter((job) => job.job_state === state).slice(0, MOST_AT_ONCE);
    const some = inState.map((job) => ({ namespace, id: job.job_id }));
    const label = `${verb} ${count(some.length, "job")}`;
    return some.length > 1 && button(label, () => offerForEach(view, verb, some), {});
  };
  // A recurring job's earlier runs may have failed, whatever its latest is doing.
  const mayHaveFailed = (/** @type {FailingJob} */ job) =>
    job.run_state === "failed" ? jobs.length > 1 : job.attempts > 1 && job.job_state !== "done";
  const target = jobs.find((job) => job.named_target)?.named_target;
  const redrive = once(() => offerRedrive(view, jobs));
  return [
    target && openButton(view, "target", target),
    forEach("Pause", "active"),
    forEach("Resume", "paused"),
    jobs.some(mayHaveFailed) && button("Redrive failed runs", redrive, { symbol: "retry" }),
  ];
}

/**
 * @param {View} view
 * @param {string} name
 * @param {string} waiting How many, as a sentence.
 */
export const flowRemedies = (view, name, waiting) => [
  openButton(view, "flow", name),
  button("Resume", () => offerResumeFlow(view, name, waiting), { name: `Resume the flow ${name}` }),
];

/** @type {(view: View, noun: string, name: string) => HTMLElement} */
const openButton = (view, noun, name) =>
  button(
    `Open the ${noun}`,
    once(() => edit(view, `${noun}s`, name)),
    { name: `Open the ${noun} ${name}` },
  );

/**
 * @param {View} view
 * @param {FailingJob[]} jobs The first to fail first.
 */
function offerRedrive(view, jobs) {
  const [{ since, job_id: first }] = jobs;
  const ids = new Set(jobs.map((job) => job.job_id));
  const whose = ids.size === 1 ? first : `these ${count(ids.size, "job")}`;
  const which = `They are the runs of ${whose} that have failed since ${localText(since)},`;
  return offerRedriveAll(view, { since, prefix: ids.size === 1 ? first : "" }, which, ids.has.bind(ids));
}

/**
 * @param {View} view
 * @param {FailingJob} job
 */
function offerTry(view, { job_id: id, run_id: run }) {
  ask(view, {
    title: `Try ${id} now?`,
    content: h("p", "Its next attempt is made now, even at a closed gate. The run gets no extra attempts."),
    yes: "Try now",
    async act() {
      // A run that has failed meanwhile would get a fresh set of attempts.
      const request = { body: { if_state: "retrying" } };
      await call("POST", path(view.namespace, "jobs", id, "runs", run, "redrive"), request).finally(() =>
        view.changed(),
      );
      toast(`Trying ${id} now.`);
    },
  });
}

/**
 * @param {View} view
 * @param {string} name
 * @param {string} waiting
 */
function offerResumeFlow(view, name, waiting) {
  const url = path(view.namespace, "flows", name);
  ask(view, {
    title: `Resume the flow ${name}?`,
    content: h("p", waiting, "Its runs start in due order, within its limits."),
    yes: "Resume",
    async act() {
      // Read only now, so that the limits that are written back are not out of date.
      const flow = await call("GET", url, {});
      if (flow.paused) await call("PUT", url, { body: { ...flow, paused: false } });
      toast(flow.paused ? `Resumed ${name}.` : `${name} had already been resumed.`);
      view.changed();
    },
  });
}
