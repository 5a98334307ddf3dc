// One job: what became of its latest run or a chosen one, its history, its spec and its changes.

import { jobButtons } from "../actions.js";
import { call, orMissing, path, readPage } from "../api.js";
import { undeleteButton } from "../changes/reverts.js";
import { h, paint } from "../dom.js";
import { readJob } from "../forms/saving.js";
import { indented } from "../json.js";
import { live } from "../live.js";
import { nextRun, untilOutdated } from "../times/next-run.js";
import { here, lastJobsLink, link, runQuery } from "../routes.js";
import { marks, remarks, stateOf, tookText, unfinished } from "../runs.js";
import { address, scheduleText, tags } from "../specs.js";
import { readStanding, standingNotices } from "../jobs/standing.js";
import { count, duration, local, relative } from "../time.js";
import { badge, capitalized, facts, heading, output, pager, table } from "../widgets.js";
import { whyCard } from "./why.js";

const CHANGES_SHOWN = 10;

export function jobPage(view) {
  const url = path(view.namespace, "jobs", view.id);
  const top = h("div.job-top", heading(view.id));
  const why = whyCard(view);

  const about = live(view, h("aside.stack"), {
    every: (data) => Math.min(15, Math.max(3, untilOutdated(data?.job ? [data.job] : []))),
    async load(signal) {
      const [job, changes] = await Promise.all([
        readJob(view.namespace, view.id, signal).catch(orMissing),
        call("GET", `${url}/changes`, { query: { limit: CHANGES_SHOWN }, signal }).catch(orMissing),
      ]);
      return { job, changes, standing: job && (await readStanding(job, signal)) };
    },
    draw({ job, changes, standing }) {
      const state = job
        ? badge(job.state)
        : badge("deleted", changes?.items.length ? "Deleted" : "Not found");
      if (job) why.useJob(job);
      const isDeleted = changes?.items.some(({ action }) => action === "deleted");
      const actions = job ? jobButtons(view, job) : isDeleted && undeleteButton(view, view.id);
      paint(top, heading([view.id, " ", state], job?.description, actions), job && standingNotices(job, standing));
      return [job && specCard(job), changes?.items.length > 0 && changesCard(view, changes)];
    },
  });

  const history = live(view, h("div"), {
    reads: ["page"],
    every: (runs) => (runs?.items.some(unfinished) ? 3 : 10),
    load: async (signal) =>
      (await readPage(`${url}/runs`, { page: view.query.page, signal }).catch(orMissing)) ?? { items: [] },
    draw: ({ items, page, next }) => [runsOf(items, view.query.run), pager({ page, next })],
  });

  const runs = h("section.card", h("header", h("h2", "Runs")), history.element);
  return [
    h("a.back", { href: lastJobsLink(view.namespace) }, "← All jobs"),
    top,
    h("div.columns", h("div.stack", why.element, runs), about.element),
  ];
}

function runsOf(runs, chosen) {
  if (!runs.length) return h("p.padded.minor", "No runs yet.");
  const row = (run) =>
    h(
      "tr",
      { "data-key": run.id, "aria-current": run.id === chosen && "true" },
      h("td.lead", h("a", { href: here(runQuery(run)) }, local(run.due_at))),
      h("td.end", badge(stateOf(run))),
      h("td.wide.minor", remarks(run)),
      h("td.minor", tookText(run)),
      h("td.minor", relative(run.due_at)),
    );
  const scale = h(
    "figcaption.minor",
    relative(runs.at(-1).due_at),
    "Taller runs took longer",
    relative(runs[0].due_at),
  );
  return [
    runs.length > 1 &&
      h(
        "figure.timeline",
        { "aria-label": "Timeline" },
        h("div", marks(runs, { scaled: true, chosen })),
        scale,
      ),
    table("Runs", ["Due", "State", "Notes", "Took", "_Age"], runs.map(row)),
  ];
}

function specCard(job) {
  const { target, retry, payload } = job;
  const overlap = {
    allow: "Allow",
    skip: "Skip the new run",
    queue: "Queue",
    replace: "Replace the earlier run",
  };
  const missed = { skip: "Skip", once: "Run the latest", all: "Run them all" };
  const spec = facts({
    Schedule: scheduleText(job),
    "Next run": job.next_due_at && nextRun(job),
    Target: [
      h("div", h("code", address(target))),
      h("div.minor", [target.type, target.method, target.region, target.auth && "OAuth 2"].filter(Boolean).join(" · ")),
    ],
    Owner: job.owner,
    Tags: Object.keys(job.tags).length > 0 && tags(job),
    Timeout: duration(job.timeout) + ({ callback: ", by callback", track: ", tracked" }[job.completion] ?? ""),
    Retry: `Up to ${count(retry.max_attempts, "attempt")}`,
    Overlap: overlap[job.overlap],
    Missed: `${missed[job.missed]}, after ${duration(job.grace)}`,
    Deadline: job.succeed_within && `Must succeed within ${duration(job.succeed_within)}`,
    "Pauses itself": job.pause_after_failures && `After ${count(job.pause_after_failures, "failed run")} in a row`,
    Priority: job.priority !== "normal" && capitalized(job.priority),
    Flow: job.flow,
    "Managed by": job.managed_by,
  });
  const text = /^("|null)/.test(payload.text) ? JSON.parse(payload.text) : indented(payload);
  const body = h("div.padded", spec, text && [h("h3", "Payload"), output("Payload", text)]);
  return h("section.card", h("header", h("h2", "Job"), h("span.minor", `Version ${job.version}`)), body);
}

function changesCard(view, { items }) {
  const item = (change) =>
    h(
      "li",
      h("div.line", h("strong", capitalized(change.action)), h("span.minor.last", relative(change.at))),
      change.fields?.length > 0 && h("div", change.fields.join(", ")),
      change.note && h("blockquote", change.note),
      change.by && h("div.minor", "by ", h("bdi", change.by)),
    );
  const all = h("a", { href: link(view.namespace, `changes/${view.id}`) }, "Compare and revert");
  return h(
    "section.card",
    h("header", h("h2", "Changes"), all),
    h("div.padded", h("ol.changes", items.map(item))),
  );
}
