// The dead letters: runs that failed for good, and their redrive.

import { once, runButton } from "../actions.js";
import { call, path, readPage } from "../api.js";
import { ask, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { redrivenCard, watchRedriven } from "../redriven.js";
import { runLink } from "../routes.js";
import { answer, remarks } from "../runs.js";
import { count, local, localText, relative } from "../time.js";
import { badge, bound, button, capitalized, empty, heading, pager, searchBox, table } from "../widgets.js";

const PERIODS = {
  "": ["Any time"],
  hour: ["Last hour", 1],
  day: ["Last 24 hours", 24],
  week: ["Last 7 days", 168],
};
const MOST_PAGES_REDRIVEN = 10;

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
    once(() => offerRedriveAll(view)),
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

async function offerRedriveAll(view) {
  const chosen = filters(view);
  const plan = await redriveAll(view, { ...chosen, dry_run: true });
  const left =
    plan.refused > 0 &&
    `${count(plan.refused, "run")} will be left: those that may have taken effect need a forced redrive, one by one, and a deleted job's cannot run.`;
  if (!plan.redriven.length) return toast(left || "There is nothing to redrive.", left ? "warn" : "good");
  ask(view, {
    title: `Redrive ${count(plan.redriven.length, "run")}?`,
    content: [
      h("p", "They match the filters, on every page, and will be sent at a steady pace."),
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

async function redriveAll(view, body) {
  const items = [];
  let cursor;
  const wanted = (page) => (body.only ? items.length < body.only.length : page < MOST_PAGES_REDRIVEN);
  for (let page = 0; wanted(page) && cursor !== null; page++) {
    const reply = await call("POST", path(view.namespace, "failed-runs", "redrive"), {
      body: { ...body, cursor },
    });
    items.push(...reply.items);
    cursor = reply.next_cursor;
  }
  const redriven = items.filter((item) => item.redriven);
  return { redriven, refused: items.length - redriven.length, more: cursor !== null };
}
