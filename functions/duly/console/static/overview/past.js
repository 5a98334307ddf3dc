// @ts-check
// The overview's account of the runs so far: totals, outcomes over time, and the slowest jobs.

import { clockText, timeChart } from "../chart.js";
import { h } from "../dom.js";
import { spanQuery } from "../times/periods.js";
import { jobLink, link } from "../routes.js";
import { count, duration, localText } from "../time.js";
import { button, card, empty, sampleNote } from "../widgets.js";
import { UNFINISHED, secondsToNextCount, sum } from "./counts.js";

/** @import {Counts, Totals} from "./counts.js" */
/** @typedef {Counts & {namespace: string, since: string, totals: Totals[], sampled: boolean}} Past */

/** From the bottom of a bar to its top. `state` is as the list of runs takes it. */
const OUTCOMES = [
  { name: "Failed", tone: "bad", state: "failed" },
  { name: "Skipped or cancelled", tone: "warn", state: "skipped,cancelled" },
  { name: "Unfinished", tone: "busy", state: UNFINISHED },
  { name: "Succeeded or accepted", tone: "good", state: "succeeded" },
];

/**
 * @param {string} namespace
 * @param {Counts} counts
 * @param {() => void} recount
 */
export function drawPast(namespace, counts, recount) {
  const { bars, at, whole } = counts;
  const [totals, sampled] = [bars.map((bar) => bar.totals), bars.some((bar) => bar.partial)];
  const past = { ...counts, namespace, since: spanQuery(bars[0]).since, totals, sampled };
  const age =
    (whole.at < at || secondsToNextCount(counts) > 60) &&
    h(
      "p.minor.line",
      `Counted at ${clockText(at)}`,
      whole.at < at ? `; older runs that did not fail, and the slowest jobs, at ${clockText(whole.at)}.` : ".",
      button("Count again", recount, { kind: "quiet" }),
    );
  return [age, tiles(past), outcomes(past), slow(past)];
}

/** @param {Past} past */
function tiles({ namespace, since, bars, totals, sampled }) {
  const [failed, retrying] = ["failed", "retrying"].map((state) => sum(totals, state));
  const basis = sampled ? "in the sample" : "in this period";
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
  // A partial bar has all of its failures and only some of its successes, and would lower the share.
  const whole = bars.filter((bar) => !bar.partial).map((bar) => bar.totals);
  const ended = sum(whole, "succeeded,failed");
  // Rounded down, so that 100% means that nothing failed.
  const share = ended ? `${Math.floor((1000 * sum(whole, "succeeded")) / ended) / 10}%` : "–";
  return h(
    "div.tiles",
    tile("Runs", sum(totals).toLocaleString("en"), basis, { since }),
    tile("Succeeded or accepted", share, sampled ? "in the bars that are fully counted" : "of those with a result", {
      since,
      state: "succeeded",
    }),
    tile("Failed", failed.toLocaleString("en"), "in this period", { since, state: "failed" }, failed > 0 && "bad"),
    tile(
      "Retrying",
      retrying.toLocaleString("en"),
      `of those due ${basis}`,
      { since, state: "retrying" },
      retrying > 0 && "busy",
    ),
  );
}

/** @param {Past} past */
function outcomes({ namespace, since, bars: counted, totals, sampled }) {
  const title = "Runs by outcome";
  if (!sum(totals) && !sampled) {
    const create = h("a.button", { href: link(namespace, "jobs") }, "Go to the jobs");
    return card(
      title,
      null,
      empty("No runs in this period", h("p", "Runs appear here as jobs come due."), create),
    );
  }
  const bars = counted.map((span) => {
    const to = (state = "") => link(namespace, "runs", { ...spanQuery(span), state });
    return {
      ...span,
      note: span.partial ? "Only the failures are all counted, so there may be more" : undefined,
      href: to(),
      parts: OUTCOMES.map(({ state }) => ({ value: sum([span.totals], state), href: to(state) })),
    };
  });
  const legend = OUTCOMES.toReversed().map(({ name, tone, state }) =>
    h("a.line", { href: link(namespace, "runs", { since, state }) }, h(`span.swatch.${tone}`), name),
  );
  const exactFrom = counted.findLast((bar) => bar.partial)?.end;
  const many = "A run that stands for many occurrences, such as those of a pause, counts once, at its last.";
  return card(
    title,
    h("div.legend", legend),
    exactFrom && sampleNote(`Every failure is counted, and every other run from ${localText(exactFrom)}.`),
    h("p.minor.caption", many),
    timeChart(title, OUTCOMES, bars),
  );
}

/** @param {Past} past */
function slow({ namespace, whole: { slowest, exact_from } }) {
  const rows = slowest.map(({ job_id: id, runs, duration_median: median, duration_p95: p95 }) =>
    h(
      "li",
      { "data-key": id },
      h(
        "a.name",
        { href: jobLink({ namespace, id }) },
        id,
        h("span.minor", ` · ${count(runs, "run")}`),
        h("progress", { max: slowest[0].duration_median || 1, value: median, "aria-hidden": "true" }),
      ),
      h(
        "div",
        h("strong", duration(median, 2)),
        h("div.minor", `95% within ${duration(p95, 2)}`),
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
