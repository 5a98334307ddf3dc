// @ts-check
// The runs that are to come, in the next hour or between two times.

import { PAGE_SIZE, call, path } from "../api.js";
import { h, paint } from "../dom.js";
import { live } from "../live.js";
import { cutOffNote } from "../overview/coming.js";
import { HOUR, pastOrUpcoming, spanChip } from "../times/periods.js";
import { jobLink } from "../routes.js";
import { spanButton } from "../times/span-filter.js";
import { local, relative } from "../time.js";
import { empty, heading, pager, table } from "../widgets.js";

/** @import {View} from "../live.js" */
/** @import {Occurrence} from "../types.js" */
/** @typedef {{items: Occurrence[], page?: string, next: string | null, cutOff: string | null}} Upcoming */

/** @param {View} view */
export function upcomingPage(view) {
  /** @param {AbortSignal} signal */
  async function load(signal) {
    const { since, until, page } = view.query;
    const start = since ? Date.parse(since) : Date.now();
    const end = until ? Date.parse(until) + 1000 : start + HOUR;
    if (Number.isNaN(start + end)) throw new Error("Write the address's times like 2027-03-14T09:30:00Z.");
    const within = `${Math.max(1, Math.ceil((end - start) / 1000) - 1)}s`;
    const query = { since, within, cursor: page, limit: PAGE_SIZE };
    const reply = await call("GET", path(view.namespace, "upcoming"), { query, signal });
    return { items: reply.items, page, next: reply.next_cursor, cutOff: reply.cut_off_at };
  }

  /** @param {Upcoming} found */
  function draw({ items, page, next, cutOff }) {
    const rows = items.map(({ job_id: id, due_at: due, fire_at: fire }) =>
      h(
        "tr",
        { "data-key": `${id} ${due}` },
        h(
          "td.wide.lead",
          h("a.name", { href: jobLink({ namespace: view.namespace, id }, { at: due }) }, id),
        ),
        h("td", local(due)),
        h("td.extra", local(fire)),
        h("td.minor.end", relative(fire)),
      ),
    );
    return [
      cutOffNote(cutOff),
      rows.length
        ? table("Upcoming runs", ["Job", "Due", "Starts, with jitter", "_From now"], rows)
        : empty("Nothing is due", h("p", "No run was found for this time.")),
      pager({ page, next }),
    ];
  }

  const span = h("div.line");
  const showSpan = () => paint(span, spanChip(view.query) || h("span.minor", "In the next hour"));
  view.onChange(showSpan);
  showSpan();
  return [
    heading(
      "Runs",
      "What will fire next. Paused jobs and retries are left out.",
      pastOrUpcoming(view.namespace, "upcoming"),
    ),
    h("div.toolbar", spanButton(view), span),
    live(view, h("section.card"), { reads: ["since", "until", "page"], every: () => 60, load, draw }).element,
  ];
}
