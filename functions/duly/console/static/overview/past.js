// @ts-check
// The overview's account of the runs so far: totals, outcomes over time, and the slowest jobs.

import { call, path } from "../api.js";
import { timeChart } from "../chart.js";
import { h } from "../dom.js";
import { divide, spanQuery } from "../periods.js";
import { jobLink, link } from "../routes.js";
import { readSample } from "../samples.js";
import { count, duration, localText } from "../time.js";
import { card, empty, sampleNote } from "../widgets.js";

/** @typedef {Awaited<ReturnType<typeof readPast>>} Past */

/**
 * @typedef {Record<string, number>} Totals By state.
 * @typedef {object} Stats
 * @property {Totals} totals
 * @property {{totals: Totals}[]} periods
 * @property {{job_id: string, runs: number, duration_median: number, duration_p95: number}[]} slowest
 * @property {string | null} exact_from
 */

const MOST_RETRYING = 200;

/** From the bottom of a bar to its top. `state` is as the list of runs takes it. */
const OUTCOMES = [
  { name: "Failed", tone: "bad", state: "failed" },
  { name: "Skipped or cancelled", tone: "warn", state: "skipped,cancelled" },
  { name: "Unfinished", tone: "busy", state: "pending,running,retrying" },
  { name: "Succeeded or accepted", tone: "good", state: "succeeded" },
];

/**
 * @param {Totals} totals
 * @param {string[]} states
 */
const sum = (totals, states = Object.keys(totals)) => states.reduce((all, state) => all + totals[state], 0);

/**
 * @param {string} namespace
 * @param {number} length Of the period that ends now.
 * @param {AbortSignal} signal
 */
export async function readPast(namespace, length, signal) {
  const now = Date.now();
  const spans = divide(now - length, now);
  const [{ start, end }] = spans;
  const query = { ...spanQuery({ start, end: spans[spans.length - 1].end }), step: `${(end - start) / 1000}s` };
  const [stats, retrying] = await Promise.all([
    /** @type {Promise<Stats>} */ (call("GET", path(namespace, "stats"), { query, signal })),
    readSample(path(namespace, "runs"), { state: "retrying" }, MOST_RETRYING, signal),
  ]);
  return { namespace, since: query.since, spans, stats, runs: sum(stats.totals), retrying };
}

/** @param {Past} past */
export function drawPast(past) {
  return [totals(past), outcomes(past), slow(past)];
}

/** @param {Past} past */
function totals({ namespace, since, stats, runs, retrying }) {
  const { succeeded, failed } = stats.totals;
  const basis = stats.exact_from ? "in the sample" : "in this period";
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
  return h(
    "div.tiles",
    tile("Runs", runs.toLocaleString("en"), basis, { since }),
    tile("Succeeded or accepted", share, stats.exact_from ? basis : "of those with a result", {
      since,
      state: "succeeded",
    }),
    tile("Failed", failed.toLocaleString("en"), "in this period", { since, state: "failed" }, failed > 0 && "bad"),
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
function outcomes({ namespace, since, spans, runs, stats: { periods, exact_from } }) {
  const title = "Runs by outcome";
  if (!runs && !exact_from) {
    const create = h("a.button", { href: link(namespace, "jobs") }, "Go to the jobs");
    return card(
      title,
      null,
      empty("No runs in this period", h("p", "Runs appear here as jobs come due."), create),
    );
  }
  const bars = spans.map((span, index) => {
    const partial = exact_from !== null && span.start < Date.parse(exact_from);
    const to = (state = "") => link(namespace, "runs", { ...spanQuery(span), state });
    return {
      ...span,
      partial,
      note: partial ? "Only the failures are all counted, so there may be more" : undefined,
      href: to(),
      parts: OUTCOMES.map(({ state }) => ({
        value: sum(periods[index].totals, state.split(",")),
        href: to(state),
      })),
    };
  });
  const legend = OUTCOMES.toReversed().map(({ name, tone, state }) =>
    h("a.line", { href: link(namespace, "runs", { since, state }) }, h(`span.swatch.${tone}`), name),
  );
  const many = "A run that stands for many occurrences, such as those of a pause, counts once, at its last.";
  return card(
    title,
    h("div.legend", legend),
    exact_from && sampleNote(`Every failure is counted, and every other run from ${localText(exact_from)}.`),
    h("p.minor.caption", many),
    timeChart(title, OUTCOMES, bars),
  );
}

/** @param {Past} past */
function slow({ namespace, stats: { slowest, exact_from } }) {
  const rows = slowest.map(({ job_id: id, runs, duration_median: median, duration_p95: p95 }) =>
    h(
      "li",
      { "data-key": id },
      h(
        "a.name",
        { href: jobLink({ namespace, id }) },
        id,
        h("progress", { max: slowest[0].duration_median || 1, value: median, "aria-hidden": "true" }),
      ),
      h(
        "div",
        h("strong", duration(median, 2)),
        h("div.minor", `${count(runs, "run")} · 95% within ${duration(p95, 2)}`),
      ),
    ),
  );
  return card(
    "Slowest jobs",
    h("span.minor", `Median attempt${exact_from ? ", in the sample" : ""}`),
    rows.length
      ? h("ol.ranking", rows)
      : empty("Nothing to time", h("p", "No attempt has ended in this period.")),
  );
}
