// @ts-check
// Ticking jobs in the list, and pausing, resuming or deleting those that are ticked.

import { call, path } from "../api.js";
import { deleteJob, managedNotice } from "./deletion.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { count } from "../time.js";
import { button } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Job} from "../types.js" */
/** @typedef {Pick<Job, "namespace" | "id">} JobRef */

const EFFECTS = {
  Pause: "No run starts from their schedules until they are resumed.",
  Resume:
    "A recurring job goes on from its next occurrence. A one-off that came due follows its missed policy.",
  Delete: "Their waiting runs are cancelled, and their history is kept. You can undelete them later.",
};

/** Only jobs that are on the page can be selected, so that an action never reaches one that is out of sight. */
export class Selection {
  /** @type {Set<string>} */
  #ids = new Set();
  #view;
  #redraw;

  /**
   * @param {View} view
   * @param {() => void} redraw
   */
  constructor(view, redraw) {
    this.#view = view;
    this.#redraw = redraw;
  }

  /**
   * @param {string} label
   * @param {Job[]} jobs
   */
  checkbox(label, jobs) {
    const ticked = jobs.filter((job) => this.#ids.has(job.id)).length;
    const checked = ticked === jobs.length;
    const onchange = () => {
      jobs.forEach((job) => (checked ? this.#ids.delete(job.id) : this.#ids.add(job.id)));
      this.#redraw();
    };
    const box = h("input", { type: "checkbox", "aria-label": label, checked, onchange });
    box.indeterminate = ticked > 0 && !checked;
    return box;
  }

  /**
   * The next tab stop after a ticked box, so that the actions are near wherever the reader is in the list.
   * @param {Job} job
   */
  shortcut(job) {
    const go = () => /** @type {HTMLElement} */ (document.querySelector(".selection button")).focus();
    return this.#ids.has(job.id) && button("Go to the actions", go, { kind: "skip" });
  }

  /** @param {Job[]} shown */
  toolbar(shown) {
    const jobs = shown.filter((job) => this.#ids.has(job.id));
    this.#ids = new Set(jobs.map((job) => job.id));
    if (!shown.length) return null;
    const untick = (/** @type {JobRef} */ job) => this.#ids.delete(job.id);
    const offer = (/** @type {keyof EFFECTS} */ verb, /** @type {string} */ symbol, some = jobs) =>
      some.length > 0 && button(verb, () => offerForEach(this.#view, verb, some, untick), { symbol });
    const inState = (/** @type {string} */ state) => jobs.filter((job) => job.state === state);
    const label = jobs.length ? `${jobs.length} selected` : "Select all";
    return h(
      "header.selection",
      { role: "group", "aria-label": "Selection" },
      h("label.line", this.checkbox("Select all on this page", shown), label),
      h(
        "div.actions",
        offer("Pause", "pause", inState("active")),
        offer("Resume", "play", inState("paused")),
        offer("Delete", "bin"),
      ),
    );
  }
}

/**
 * @param {View} view
 * @param {keyof EFFECTS} verb
 * @param {JobRef[]} jobs Whole ones, to delete them.
 * @param {(job: JobRef) => unknown} [onDone]
 */
export function offerForEach(view, verb, jobs, onDone = () => {}) {
  const deleting = verb === "Delete";
  const note = h("input", { autofocus: true, maxlength: 1000, placeholder: "Kept in each job's changes" });
  const send = (/** @type {JobRef} */ job) =>
    deleting
      ? deleteJob(/** @type {Job} */ (job))
      : call("POST", path(job.namespace, "jobs", job.id, verb.toLowerCase()), {
          body: { note: note.value.trim() || undefined },
        });
  let left = jobs;
  ask(view, {
    title: `${verb} ${count(jobs.length, "job")}?`,
    content: [
      h("p", EFFECTS[verb]),
      h(
        "p.names",
        jobs.map((job) => h("span.chip", job.id)),
      ),
      deleting ? managedNotice(/** @type {Job[]} */ (jobs)) : h("label.field", h("span", "Note (optional)"), note),
    ],
    yes: verb,
    danger: deleting,
    act: async () => {
      const results = await Promise.allSettled(left.map(send));
      const failures = results.flatMap((result, index) =>
        result.status === "rejected" ? [{ job: left[index], error: result.reason }] : [],
      );
      left = failures.map(({ job }) => job);
      jobs.filter((job) => !left.includes(job)).forEach(onDone);
      view.changed();
      const done = `${verb}d ${count(jobs.length - left.length, "job")}.`;
      if (left.length) throw new Error(`${done} ${refusals(failures)}`);
      toast(done);
    },
  });
}

/** @param {{job: JobRef, error: Error}[]} failures */
function refusals(failures) {
  const byCause = Map.groupBy(failures, ({ error }) => error.message);
  return [...byCause]
    .map(([cause, some]) => `Not ${some.map(({ job }) => job.id).join(", ")}: ${cause}`)
    .join(" ");
}
