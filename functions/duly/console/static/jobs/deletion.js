// @ts-check
// Deleting a job.

import { call, orMissing, path } from "../api.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { notice } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Job} from "../types.js" */

/** @param {Job[]} jobs */
export function managedNotice(jobs) {
  const managers = [...new Set(jobs.flatMap((job) => job.managed_by ?? []))];
  const text =
    "A jobs file or stack can undo what you do here when it is next applied, so change it there too.";
  return (
    managers.length > 0 && notice("warn", h("p", h("strong", `Managed by ${managers.join(", ")}. `), text))
  );
}

/**
 * Deletes the job only if it is still the one that the reader saw.
 * @param {Job} job
 * @returns {Promise<{purged: boolean | null} | null>} Null if it was already gone.
 */
export async function deleteJob({ namespace, id, version, created_at: created }, purge = false) {
  const url = path(namespace, "jobs", id);
  // A job that is created again starts at version 1, so If-Match alone would take it for the old one.
  const stored = await call("GET", url).catch(orMissing);
  if (stored && stored.created_at !== created)
    throw new Error("Someone has just made a new job with this id, so it was kept.");
  try {
    return await call("DELETE", url, { query: { purge }, headers: { "If-Match": `"${version}"` } });
  } catch (error) {
    if (Object(error).status !== 412) return orMissing(error);
    throw new Error("Someone has just edited this job, so it was kept.", { cause: error });
  }
}

/**
 * @param {View} view
 * @param {Job} job
 */
export function offerDelete(view, job) {
  const purge = h("input", { type: "checkbox" });
  ask(view, {
    title: `Delete ${job.id}?`,
    content: [
      h("p", "It will not run again, and its waiting runs are cancelled. You can undelete it later."),
      managedNotice([job]),
      h("label.line", purge, "Delete its history too, so that it cannot be undeleted"),
    ],
    yes: "Delete",
    danger: true,
    async act() {
      try {
        const reply = await deleteJob(job, purge.checked);
        if (reply?.purged === false)
          toast(`Deleted ${job.id}, and part of its history. duly delete --purge removes the rest.`, "warn");
        else toast(`Deleted ${job.id}.`);
      } finally {
        view.changed();
      }
    },
  });
}
