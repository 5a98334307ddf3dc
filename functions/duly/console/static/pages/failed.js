// The dead letters: runs that failed for good, and their redrive.

import { once, runButton } from "../actions.js";
import { path, readPage } from "../api.js";
import { offerRedriveAll } from "../reruns/bulk-redrive.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { redrivenCard } from "../reruns/redriven.js";
import { runLink } from "../routes.js";
import { answer, remarks } from "../runs.js";
import { local, localText, relative } from "../time.js";
import { badge, bound, button, capitalized, empty, heading, pager, searchBox, table } from "../widgets.js";

const PERIODS = {
  "": ["Any time"],
  hour: ["Last hour", 1],
  day: ["Last 24 hours", 24],
  week: ["Last 7 days", 168],
};

export function failedPage(view) {
  const list = live(view, h("section.card"), {
    reads: ["prefix", "within", "page"],
    every: () => 15,
    load: (signal) =>
      readPage(path(view.namespace, "failed-runs"), { query: filters(view), page: view.query.page, signal }),
    draw: ({ items, page, next }) => [
      items.length ? failedTable(view, items) : nothing(view, next),
      pager({ page, next }),
    ],
  });
  const options = Object.entries(PERIODS).map(([value, [label]]) => new Option(label, value));
  const all = button(
    "Redrive all",
    once(() => offerRedriveAll(view, filters(view), "They match the filters, on every page,")),
    { symbol: "retry" },
  );
  return [
    heading(
      "Failed runs",
      "Runs that failed for good. A redrive gives a run fresh attempts under the same id.",
      all,
    ),
    h(
      "div.toolbar",
      { role: "search" },
      searchBox(view, "prefix", "Job id prefix", "Job id starts with"),
      bound(view, "within", h("select", { "aria-label": "Failed within" }, options)),
    ),
    redrivenCard(view),
    list.element,
  ];
}

function filters({ query: { prefix, within } }) {
  const hours = PERIODS[within]?.[1];
  return { prefix, since: hours && new Date(Date.now() - hours * 3_600_000).toISOString() };
}

function failedTable(view, runs) {
  const row = (run) => {
    const last = run.attempts.at(-1);
    const cause = last && [badge(last.outcome), h("span", answer(last))];
    return h(
      "tr",
      { "data-key": `${run.job_id} ${run.id}` },
      h("td.lead", h("a.name", { href: runLink(run) }, run.job_id), h("div.minor", "Due ", local(run.due_at))),
      h("td", h("div", relative(run.ended_at)), h("div.minor", capitalized(remarks(run)))),
      h("td.wide", h("div.line", cause), h("div.minor.clipped", last?.detail)),
      h("td.end", runButton(view, run, `Redrive ${run.job_id}, due ${localText(run.due_at)}`)),
    );
  };
  return table("Failed runs", ["Run", "Failed", "Last attempt", "_Action"], runs.map(row));
}

function nothing({ query: { prefix, within, page } }, next) {
  if (next) return empty("No match so far", h("p", "There are more to search. Next goes on from here."));
  if (prefix || within || page)
    return empty("No failed run matches", h("p", "Try a shorter prefix or a longer time."));
  return empty("No failed runs", h("p", "A run that is rejected or uses up its attempts will appear here."));
}
