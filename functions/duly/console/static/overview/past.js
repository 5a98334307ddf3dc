// @ts-check
// The overview's account of the runs so far: totals, outcomes over time, and the slowest jobs.

import { path } from "../api.js";
import { timeChart } from "../chart.js";
import { h } from "../dom.js";
import { divide, spanQuery } from "../periods.js";
import { jobLink, link, runLink } from "../routes.js";
import { stateOf } from "../runs.js";
import { readSample } from "../samples.js";
import { count, duration, localText } from "../time.js";
import { card, empty, sampleNote } from "../widgets.js";
import { iso } from "../zones.js";
import { OUTCOMES, during, inState, slowest, timeOf } from "./figures.js";

/** @typedef {Awaited<ReturnType<typeof readPast>>} Past */

const MOST_RUNS = 2000;
const MOST_RETRYING = 200;
const ROWS = 5;

/**
 * @param {string} namespace
 * @param {number} length Of the period that ends now.
 * @param {AbortSignal} signal
 */
export async function readPast(namespace, length, signal) {
  const now = Date.now();
  const [{ start }] = divide(now - length, now);
  const since = iso(start);
  const [runs, retrying] = await Promise.all([
    readSample(path(namespace, "runs"), { since }, MOST_RUNS, signal),
    readSample(path(namespace, "runs"), { state: "retrying" }, MOST_RETRYING, signal),
  ]);
  const times = runs.items.map(timeOf);
  // A sample is charted over the time that it covers, or the rest would look idle.
  const first = runs.complete || !times.length ? start : Math.max(start, Math.min(...times));
  const spans = divide(first === start ? now - length : first, Math.max(now, ...times));
  return { namespace, since: iso(first), spans, runs, retrying };
}

/** @param {Past} past */
export function drawPast(past) {
  return [totals(past), outcomes(past), slow(past)];
}

/** @param {Past} past */
function totals({ namespace, since, runs, retrying }) {
  const [succeeded, failed] = ["succeeded", "failed"].map((state) => inState(runs.items, state).length);
  const basis = runs.complete ? "in this period" : "in the sample";
  /** @type {(name: string, value: string, note: string, query: object, tone?: string | false) => HTMLElement} */
  const tile = (name, value, note, query, tone) =>
    h(
      "a.card.tile",
      { href: link(namespace, "runs", query), class: tone },
      h("span", name),
      " ",
      h("strong", value),
      " ",
      h("span.minor", note),
    );
  // Rounded down, so that 100% means that nothing failed.
  const share = succeeded + failed ? `${Math.floor((1000 * succeeded) / (succeeded + failed)) / 10}%` : "–";
  const waiting = retrying.items.length;
  const good = runs.items.some((run) => stateOf(run) === "accepted") ? "Succeeded or accepted" : "Succeeded";
  return h(
    "div.tiles",
    tile("Runs", runs.items.length.toLocaleString("en"), basis, { since }),
    tile(good, share, runs.complete ? "of those with a result" : basis, { since, state: "succeeded" }),
    tile("Failed", failed.toLocaleString("en"), basis, { since, state: "failed" }, failed > 0 && "bad"),
    tile(
      "Retrying",
      `${waiting}${retrying.complete ? "" : "+"}`,
      "right now",
      { state: "retrying" },
      waiting > 0 && "busy",
    ),
  );
}

/** @param {Past} past */
function outcomes({ namespace, since, spans, runs }) {
  const title = "Runs by outcome";
  if (!runs.items.length && runs.complete) {
    const create = h("a.button", { href: link(namespace, "jobs") }, "Go to the jobs");
    return card(
      title,
      null,
      empty("No runs in this period", h("p", "Runs appear here as jobs come due."), create),
    );
  }
  const bars = spans.map((span, index) => {
    const partial = index === 0 && !runs.complete;
    const some = during(runs.items, span);
    const to = (state = "") => link(namespace, "runs", { ...spanQuery(span), state });
    return {
      ...span,
      partial,
      note: partial ? "The sample ends here, so there may be more" : undefined,
      href: to(),
      parts: OUTCOMES.map(({ state }) => ({ value: inState(some, state).length, href: to(state) })),
    };
  });
  const legend = OUTCOMES.toReversed().map(({ name, tone, state }) =>
    h("a.line", { href: link(namespace, "runs", { since, state }) }, h(`span.swatch.${tone}`), name),
  );
  const note = `These are the newest ${count(runs.items.length, "run")}, which go back to ${localText(since)}.`;
  const many = "A run that stands for many occurrences, such as those of a pause, counts once, at its last.";
  return card(
    title,
    h("div.legend", legend),
    !runs.complete && sampleNote(`${note} The first bar may have more.`),
    runs.items.some((run) => run.count > 1) && h("p.minor.caption", many),
    timeChart(title, OUTCOMES, bars),
  );
}

/** @param {Past} past */
function slow({ namespace, runs }) {
  const jobs = slowest(runs.items).slice(0, ROWS);
  const rows = jobs.map(({ median, longest: { run, seconds }, runs: number }) =>
    h(
      "li",
      { "data-key": run.job_id },
      h(
        "a.name",
        { href: jobLink({ namespace, id: run.job_id }) },
        run.job_id,
        h("progress", { max: jobs[0].median || 1, value: median, "aria-hidden": "true" }),
      ),
      h(
        "div",
        h("strong", duration(median, 2)),
        h(
          "div.minor",
          `${count(number, "run")} · `,
          h("a", { href: runLink(run) }, `longest ${duration(seconds, 2)}`),
        ),
      ),
    ),
  );
  return card(
    "Slowest jobs",
    h("span.minor", `Median attempt${runs.complete ? "" : ", in the sample"}`),
    rows.length
      ? h("ol.ranking", rows)
      : empty("Nothing to time", h("p", "No attempt has ended in this period.")),
  );
}
