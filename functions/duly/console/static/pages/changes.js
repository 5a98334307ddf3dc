// @ts-check
// The change log of a namespace, with filters that live in the address, or of one job.

import { orMissing, path, readPage } from "../api.js";
import { exactItems } from "../changes/differences.js";
import { entries } from "../changes/entries.js";
import { offerRevert } from "../changes/reverts.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { HOUR, periodFilter, startOf } from "../times/periods.js";
import { jobLink, link } from "../routes.js";
import { spanButton } from "../times/span-filter.js";
import { TimeField } from "../times/time-field.js";
import { bound, button, empty, heading, notice, pager, searchBox } from "../widgets.js";
import { iso } from "../times/zones.js";

/** @import {View} from "../live.js" */
/** @import {Change} from "../types.js" */
/** @typedef {{items: Change[], page?: string, next?: string | null, warnings?: string[]}} Page */

const FILTERS = ["prefix", "by", "within", "since", "until"];

/**
 * @param {View} view
 * @param {(signal: AbortSignal) => Promise<Page>} load
 */
const log = (view, load) =>
  live(view, h("section.card"), {
    reads: [...FILTERS, "page"],
    every: () => 30,
    load,
    draw: ({ items, page, next, warnings = [] }) => [
      warnings.map((warning) => notice("warn", h("p", warning))),
      items.length ? entries(view, items) : nothing(view, next),
      pager({ page, next }),
    ],
  }).element;

/** @param {View} view */
export function jobChangesPage(view) {
  const url = path(view.namespace, "jobs", view.id, "changes");
  const load = async (/** @type {AbortSignal} */ signal) =>
    (await readPage(url, { page: view.query.page, itemsOf: exactItems, signal }).catch(orMissing)) ?? {
      items: [],
    };
  return [
    h("a.back", { href: jobLink(view) }, "← The job"),
    heading(`Changes to ${view.id}`, "Newest first. A revert shows its plan before it does anything."),
    log(view, load),
  ];
}

/** @param {View} view */
export function changesPage(view) {
  let isAdministrator = true;

  /** @type {(signal: AbortSignal) => Promise<Page>} */
  async function load(signal) {
    const { prefix, by, until, page } = view.query;
    const own = path(view.namespace, "changes");
    /** @type {string[]} */
    const warnings = [];
    const itemsOf = (/** @type {Page} */ reply) => {
      warnings.push(...(reply.warnings ?? []));
      return exactItems(reply);
    };
    try {
      const options = { query: { prefix, by, until, since: startOf(view.query) }, page, itemsOf, signal };
      const url = isAdministrator ? own.replace("/v1", "/v1/admin") : own;
      return { ...(await readPage(url, options)), warnings };
    } catch (error) {
      if (!isAdministrator || Object(error).status !== 403) throw error;
      isAdministrator = false;
      return load(signal);
    }
  }

  const by = h("input", { type: "search", "aria-label": "Changed by", placeholder: "Changed by" });
  return [
    heading(
      "Changes",
      "Who changed what, newest first.",
      h("a.button", { href: link(view.namespace, "jobs", { state: "deleted" }) }, "Deleted jobs"),
      button("Revert changes", () => chooseMistakes(view), { symbol: "retry" }),
    ),
    h(
      "div.toolbar.filters",
      { role: "search" },
      searchBox(view, "prefix", "Job id prefix", "Job id starts with"),
      bound(view, "by", by),
      periodFilter(view, "Changed within"),
      spanButton(view, "changes"),
    ),
    log(view, load),
  ];
}

/**
 * Starts from the page's filters.
 * @param {View} view
 */
function chooseMistakes(view) {
  const since = new TimeField("Made since", Date.parse(startOf(view.query) ?? "") || Date.now() - HOUR);
  const by = h("input", { value: view.query.by, placeholder: "Anyone" });
  const prefix = h("input", { value: view.query.prefix, placeholder: "Every job and resource" });
  const typed = (/** @type {HTMLInputElement} */ input) => input.value.trim() || undefined;
  ask(view, {
    title: "Which changes should be undone?",
    content: [
      h("div.field", h("span", "Made since"), since.element),
      h("label.field", h("span", "Made by (optional)"), by),
      h("label.field", h("span", "Only jobs whose id starts with (optional)"), prefix),
      h("p.minor", "Nothing changes until you confirm the plan."),
    ],
    yes: "Show the plan",
    act: () => offerRevert(view, { since: iso(since.time), by: typed(by), prefix: typed(prefix) }),
  });
}

/**
 * @param {View} view
 * @param {string | null} [next]
 */
function nothing({ namespace, query }, next) {
  if (next)
    return empty("No match so far", h("p", "There are more changes to search. Next goes on from here."));
  if (!FILTERS.some((name) => query[name])) return empty("No changes yet");
  return empty(
    "No change matches",
    h("p", "A caller must be written exactly as the log has it. Click one there to see its changes."),
    h("a.button", { href: link(namespace, "changes") }, "Clear the filters"),
  );
}
