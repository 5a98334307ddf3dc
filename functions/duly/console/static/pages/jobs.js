// The jobs of a namespace, with each one's next run and recent outcomes.

import { NAME, call, path } from "../api.js";
import { undeleteButton } from "../changes/reverts.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { nextRun, untilOutdated } from "../times/next-run.js";
import { jobLink, link, rememberJobsLink, runLink } from "../routes.js";
import { marks, stateOf, unfinished } from "../runs.js";
import { search } from "../jobs/search.js";
import { Selection } from "../jobs/selection.js";
import { address, owner, scheduleText, tags } from "../specs.js";
import { readStanding, standingBadges } from "../jobs/standing.js";
import { relative } from "../time.js";
import { badge, bound, empty, heading, icon, pager, searchBox, table } from "../widgets.js";

const RECENT_RUNS = 12;
const AT_ONCE = 3;
const RENEWED_PER_REFRESH = 8;
const FRESH_FOR = 60_000;
const FILTERS = "owner:alice tag:tier=gold flow:crm calendar:holidays target:crm destination:crm.example.com";

export function jobsPage(view) {
  const outcomes = new Outcomes();
  const selection = new Selection(view, () => list.redraw());
  const list = live(view, h("section.card"), {
    reads: ["q", "state", "page"],
    every: (found) => (view.query.q ? Math.min(60, Math.max(10, untilOutdated(found?.items ?? []))) : 10),
    async load(signal) {
      rememberJobsLink(view.namespace);
      const found = await search(view, signal);
      if (!found.items.length) found.unknown = await isUnknown(view.namespace, signal);
      if (view.query.state !== "deleted") outcomes.renew(found.items, signal, () => list.redraw());
      return found;
    },
    draw({ items, page, next, unknown }) {
      const areDeleted = items[0]?.state === "deleted";
      const toolbar = selection.toolbar(areDeleted ? [] : items);
      const jobs = areDeleted ? deletedTable(view, items) : jobsTable(items, outcomes, selection);
      return [toolbar, items.length ? jobs : nothing(view, next, unknown), pager({ page, next })];
    },
  });
  const states = { "": "All states", active: "Active", paused: "Paused", done: "Done", deleted: "Deleted" };
  const options = Object.entries(states).map(([value, label]) => new Option(label, value));
  return [
    heading("Jobs", null, newJob(view)),
    h(
      "div.toolbar",
      { role: "search" },
      searchBox(view, "q", "Search jobs", "Search by id, description, owner, tag or target"),
      bound(view, "state", h("select", { "aria-label": "State" }, options)),
    ),
    list.element,
  ];
}

/** Each job's latest runs. They cost a request a job, so a refresh renews only the few that need it most. */
class Outcomes {
  #known = new Map();

  /** Undefined until they are read, and null if they could not be. */
  of(job) {
    return this.#known.get(job.id)?.runs;
  }

  standingOf(job) {
    const known = this.#known.get(job.id);
    return known?.state === job.state ? known.standing : undefined;
  }

  renew(jobs, signal, redraw) {
    const stale = jobs.filter((job) => this.#known.has(job.id) && this.#stale(job));
    stale.sort((a, b) => this.#known.get(a.id).at - this.#known.get(b.id).at);
    const queue = [...jobs.filter((job) => !this.#known.has(job.id)), ...stale.slice(0, RENEWED_PER_REFRESH)];
    const work = async () => {
      while (queue.length) {
        const job = queue.shift();
        const url = path(job.namespace, "jobs", job.id, "runs");
        const reply = await call("GET", url, { query: { limit: RECENT_RUNS }, signal }).catch(() => null);
        const standing = await readStanding(job, signal);
        if (signal.aborted) return;
        const { next_due_at: next, state } = job;
        this.#known.set(job.id, { runs: reply?.items ?? null, standing, at: Date.now(), next, state });
        redraw();
      }
    };
    for (let worker = 0; worker < AT_ONCE; worker++) work();
  }

  #stale(job) {
    const { runs, at, next } = this.#known.get(job.id);
    return !runs || runs.some(unfinished) || next !== job.next_due_at || Date.now() - at > FRESH_FOR;
  }
}

function jobsTable(jobs, outcomes, selection) {
  const row = (job) => {
    const about = job.description || address(job.target);
    return h(
      "tr",
      { "data-key": job.id },
      h("td.tick", selection.checkbox(`Select ${job.id}`, [job]), selection.shortcut(job)),
      h(
        "td.wide.lead",
        h("div.line", h("a.name", { href: jobLink(job) }, job.id), standingBadges(outcomes.standingOf(job))),
        h("div.minor.clipped", { title: about }, about),
        h("div.labels", owner(job), tags(job)),
      ),
      h("td.schedule", scheduleText(job)),
      h("td", nextRun(job)),
      recent(outcomes.of(job)),
    );
  };
  const columns = ["_Selected", "Job", "Schedule", "Next run", "Last run", "Recent outcomes"];
  return table("Jobs", columns, jobs.map(row));
}

function deletedTable(view, jobs) {
  const row = (job) =>
    h(
      "tr",
      { "data-key": job.id },
      h(
        "td.wide.lead",
        h("a.name", { href: jobLink(job) }, job.id),
        h("div.minor.clipped", job.description || address(job.target)),
        h("div.labels", owner(job), tags(job)),
      ),
      h("td.end", undeleteButton(view, job.id)),
    );
  return table("Deleted jobs", ["Deleted job", "_Action"], jobs.map(row));
}

function recent(runs) {
  const [last] = runs ?? [];
  const absent = runs === undefined ? "Loading…" : runs === null ? "Could not be loaded" : "No runs yet";
  if (!last) return [h("td.end", h("span.minor", absent)), h("td.extra", h("div.strip"))];
  return [
    h(
      "td.end",
      h("a.outcome", { href: runLink(last) }, badge(stateOf(last)), h("span.minor", relative(last.due_at))),
    ),
    h("td.extra", h("div.strip", marks(runs))),
  ];
}

async function isUnknown(namespace, signal) {
  if (namespace === "default") return false;
  const found = await call("GET", path(namespace, "maintenance"), { signal }).catch(() => ({}));
  return found.namespace_known === false;
}

function nothing(view, next, unknown) {
  const { q = "", state, page } = view.query;
  if (next) return empty("No match so far", h("p", "There are more jobs to search. Next goes on from here."));
  if (!q && !state && !page) {
    const status = unknown ? "unknown, as it has never been used" : "empty";
    const text = `The namespace ${view.namespace} is ${status}. Create a job here, or bring yours in with `;
    return empty("No jobs yet", h("p", text, h("code", "duly import"), "."), newJob(view));
  }
  const history = h("a", { href: link(view.namespace, `jobs/${q}`) }, `see the history of ${q}`);
  const deleted = h("a", { href: link(view.namespace, "jobs", { q, state: "deleted" }) }, "Search the deleted jobs");
  return empty(
    "No job matches",
    h("p", "Try fewer words, or another state or namespace."),
    q && h("p", "A word matches any part of a job. These filters take a whole name: ", h("code", FILTERS)),
    NAME.test(q) && h("p", "If the job was deleted, ", history, "."),
    q && state !== "deleted" && deleted,
  );
}

const newJob = (view) =>
  h("a.button.primary", { href: link(view.namespace, "new") }, icon("plus"), "New job");
