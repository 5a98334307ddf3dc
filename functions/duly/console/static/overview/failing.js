// @ts-check
// The overview's list of what is failing now, by destination.

import { path } from "../api.js";
import { h } from "../dom.js";
import { jobLink, link } from "../routes.js";
import { runItem } from "../runs.js";
import { readSample } from "../samples.js";
import { count, localText, relative } from "../time.js";
import { badge, card, notice, sampleNote } from "../widgets.js";

/** @import {Run} from "../types.js" */
/** @typedef {Awaited<ReturnType<typeof readFailing>>} Failing */
/** @typedef {{job_id: string, since: string, destination: string, attempts: number, detail: string}} FailingJob */
/** @typedef {{destination: string, since: string}} ClosedGate */

const TITLE = "Failing or retrying now";
const MOST_JOBS = 2000;
const MOST_RETRYING = 200;
const UNFOLDED = 3;

/**
 * @param {string} namespace
 * @param {AbortSignal} signal
 */
export async function readFailing(namespace, signal) {
  const [failing, retrying] = await Promise.all([
    readSample(path(namespace, "failing"), {}, MOST_JOBS, signal),
    readSample(path(namespace, "runs"), { state: "retrying" }, MOST_RETRYING, signal),
  ]);
  return { namespace, failing, retrying };
}

/** @param {Failing} found */
export function drawFailing({ namespace, failing, retrying }) {
  /** @type {[FailingJob[], ClosedGate[]]} */
  const [jobs, gates] = [failing.items, failing.first.closed_gates];
  const byDestination = Map.groupBy(jobs, (job) => job.destination);
  for (const { destination } of gates) byDestination.set(destination, byDestination.get(destination) ?? []);
  const groups = [...byDestination]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([name, some]) =>
      destinationGroup(
        namespace,
        name,
        some,
        gates.find((gate) => gate.destination === name),
      ),
    );

  // One run can go on being retried after another run of its job has succeeded.
  const listed = new Set(jobs.map((job) => job.job_id));
  const others = retrying.items.filter((/** @type {Run} */ run) => !listed.has(run.job_id));
  if (others.length) groups.push(group("Other runs that are being retried", null, others.map(runItem)));

  const cut =
    !failing.complete &&
    sampleNote(`These are the first ${count(jobs.length, "job")} by id. There may be more.`);
  if (!groups.length && !cut && retrying.complete)
    return h(
      "section.card.all-well",
      { "aria-label": TITLE },
      h("h2", badge("ok", "Nothing is failing")),
      h("p.minor", "No job's last attempt failed, none is overdue, and no run is being retried."),
    );
  const all = h("a", { href: link(namespace, "runs", { state: "failed,retrying" }) }, "See the runs");
  return card(TITLE, all, cut, groups);
}

/**
 * @param {string} namespace
 * @param {string} name
 * @param {FailingJob[]} jobs
 * @param {ClosedGate} [gate]
 */
function destinationGroup(namespace, name, jobs, gate) {
  const row = (/** @type {FailingJob} */ job) =>
    h(
      "li",
      { "data-key": job.job_id },
      h(
        "div",
        h("a.name", { href: jobLink({ namespace, id: job.job_id }) }, job.job_id),
        h("div.minor.cause", job.detail),
      ),
      h(
        "div",
        job.attempts ? badge("failed", count(job.attempts, "failed attempt")) : badge("behind", "Overdue"),
        h("div.minor", "since ", relative(job.since)),
      ),
    );
  const closed =
    gate &&
    notice(
      "warn",
      h(
        "p",
        h("strong", `Retries have been held here since ${localText(gate.since)}. `),
        "Duly tries one at a time, and lets the rest go once one succeeds.",
      ),
    );
  const oldestFirst = jobs.toSorted((a, b) => Date.parse(a.since) - Date.parse(b.since));
  return group(`${name || "No destination"} · ${count(jobs.length, "job")}`, closed, oldestFirst.map(row));
}

/**
 * @param {string} title
 * @param {unknown} remark
 * @param {Element[]} rows
 */
function group(title, remark, rows) {
  const rest = rows.slice(UNFOLDED);
  return h(
    "div.destination",
    { role: "group", "aria-label": title, "data-key": title.split(" · ")[0] },
    h("h3", title),
    remark,
    h("ol.ranking", rows.slice(0, UNFOLDED)),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("ol.ranking", rest)),
  );
}
