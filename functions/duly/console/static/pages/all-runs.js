// @ts-check
// The runs of every job, with filters that live in the address.

import { runButton } from "../actions.js";
import { path, readPage } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { pastOrUpcoming, periodFilter, startOf } from "../times/periods.js";
import { redrivenCard } from "../reruns/redriven.js";
import { link, runLink } from "../routes.js";
import { remarks, stateOf, tookText, unfinished } from "../runs.js";
import { spanButton } from "../times/span-filter.js";
import { local, localText, relative } from "../time.js";
import { badge, bound, capitalized, empty, heading, pager, searchBox, table } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Run} from "../types.js" */
/** @typedef {{items: Run[], page?: string, next: string | null}} Page */

const FILTERS = ["prefix", "state", "owner", "tag", "within", "since", "until"];
const STATES = {
  "": "All states",
  succeeded: "Succeeded or accepted",
  failed: "Failed",
  retrying: "Retrying",
  "failed,retrying": "Failed or retrying",
  "pending,running,retrying": "Unfinished",
  "skipped,cancelled": "Skipped or cancelled",
  pending: "Pending",
  running: "Running",
  skipped: "Skipped",
  cancelled: "Cancelled",
};

/** @param {View} view */
export function runsPage(view) {
  const list = live(view, h("section.card"), {
    reads: [...FILTERS, "page"],
    every: (/** @type {Page | null} */ found) => (found?.items.some(unfinished) ? 5 : 15),
    load(/** @type {AbortSignal} */ signal) {
      const { prefix, state, owner, tag, until, page } = view.query;
      const query = { prefix, state, owner, tag, until, since: startOf(view.query) };
      return readPage(path(view.namespace, "runs"), { query, page, signal });
    },
    draw: (/** @type {Page} */ { items, page, next }) => [
      items.length ? runsTable(view, items) : nothing(view, next),
      pager({ page, next }),
    ],
  });

  const states = h(
    "select",
    { "aria-label": "State" },
    Object.entries(STATES).map(([value, label]) => new Option(label, value)),
  );
  const showFilters = () => {
    const { state = "" } = view.query;
    // An address may combine states in any way.
    if (![...states.options].some((option) => option.value === state)) states.append(new Option(state));
  };
  view.onChange(showFilters);
  showFilters();
  const labelBox = (/** @type {string} */ name) =>
    bound(
      view,
      name,
      h("input", { type: "search", "aria-label": capitalized(name), placeholder: capitalized(name) }),
    );
  return [
    heading("Runs", "Every job's runs, newest first.", pastOrUpcoming(view.namespace, "runs")),
    h(
      "div.toolbar.filters",
      { role: "search" },
      searchBox(view, "prefix", "Job id prefix", "Job id starts with"),
      labelBox("owner"),
      labelBox("tag"),
      bound(view, "state", states),
      periodFilter(view, "Due within"),
      spanButton(view),
    ),
    redrivenCard(view),
    list.element,
  ];
}

/**
 * @param {View} view
 * @param {Run[]} runs
 */
function runsTable(view, runs) {
  const row = (/** @type {Run} */ run) => {
    const action =
      run.state === "failed" && runButton(view, run, `Redrive ${run.job_id}, due ${localText(run.due_at)}`);
    const detail = run.state !== "succeeded" && run.attempts.at(-1)?.detail;
    return h(
      "tr",
      { "data-key": `${run.job_id} ${run.id}` },
      h("td.lead", h("a.name", { href: runLink(run) }, run.job_id)),
      h("td.end", badge(stateOf(run))),
      h("td", local(run.due_at), h("span.minor", " · ", relative(run.due_at))),
      h("td.minor", tookText(run)),
      h(
        "td.wide.minor",
        (remarks(run) || detail) &&
          h("div.clipped", [capitalized(remarks(run)), detail].filter(Boolean).join(" · ")),
      ),
      h("td.snug", action),
    );
  };
  return table("Runs", ["Job", "State", "Due", "Took", "Notes", "_Action"], runs.map(row));
}

/**
 * @param {View} view
 * @param {string | null} next
 */
function nothing({ namespace, query }, next) {
  if (next) return empty("No match so far", h("p", "There are more runs to search. Next goes on from here."));
  if (!FILTERS.some((name) => query[name]))
    return empty("No runs yet", h("p", "Runs appear here as jobs come due."));
  const clear = h("a.button", { href: link(namespace, "runs") }, "Clear the filters");
  return empty(
    "No run matches",
    h("p", "A prefix, an owner and a tag must be written exactly as the job has them."),
    clear,
  );
}
