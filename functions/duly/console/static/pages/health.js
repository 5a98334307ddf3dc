// Whether every shard is being swept.

import { call } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { both, count, duration } from "../time.js";
import { badge, heading, icon, look, table } from "../widgets.js";

const SILENT_AFTER = 30;

export const readHealth = (signal) => call("GET", "/v1/health", { signal, also: 503 });

export function healthPage(view) {
  const shards = live(view, h("section.card"), { every: () => 5, load: readHealth, draw });
  return [
    heading("Health", "The shards serve every namespace. While one is not swept, its runs start late."),
    shards.element,
  ];
}

function draw({ status, shards, problems }) {
  const silent = ({ age }) => age === null || age > SILENT_AFTER;
  const row = (shard) =>
    h(
      "tr",
      h("td.lead", h("strong", `Shard ${shard.shard}`)),
      h("td.end", silent(shard) ? badge("degraded", "Silent") : badge("ok", "Being swept")),
      h("td", { "data-label": "Last sweep" }, shard.age === null ? "Never" : `${duration(shard.age, 2)} ago`),
      h("td", { "data-label": "Backlog" }, count(shard.backlog, "overdue timer")),
      h("td", { "data-label": "Oldest open bucket" }, shard.oldest_open_at && both(shard.oldest_open_at)),
    );
  const trouble = shards.length
    ? `${shards.filter(silent).length} of ${count(shards.length, "shard")} not being swept.`
    : "No shard has been swept yet.";
  const [summary, advice] = problems?.saving
    ? [
        [problems.saving, problems.sweeps].filter(Boolean).join(" "),
        "Changes are only in memory. Put this right before you stop duly dev.",
      ]
    : status === "ok"
      ? ["Every shard is being swept.", "A backlog that keeps growing means that runs are starting late."]
      : [
          trouble,
          [
            "Nothing is lost: each job's missed policy applies when sweeps resume. Run ",
            h("code", "duly doctor"),
            ".",
          ],
        ];
  const { tone, symbol } = look(status);
  return [
    h(`div.verdict.${tone}`, icon(symbol), h("div", h("p.summary", summary), h("p.minor", advice))),
    shards.length > 0 &&
      table(
        "Shards",
        ["Shard", "State", "Last recorded sweep", "Backlog", "Oldest open bucket"],
        shards.map(row),
      ),
  ];
}
