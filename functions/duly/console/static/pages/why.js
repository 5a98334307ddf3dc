// The answer to "why did it not run?", for the latest occurrence, a chosen run or any time.

import { once, runButton } from "../actions.js";
import { call, path, settings } from "../api.js";
import { toast } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { live } from "../live.js";
import { here } from "../routes.js";
import { attempts, stateOf, unfinished } from "../runs.js";
import { TimeField } from "../times/time-field.js";
import { ZONE, local, localText, relative } from "../time.js";
import { trackedWork } from "../tracked-work.js";
import { badge, button, icon, look, output } from "../widgets.js";
import { iso } from "../times/zones.js";

const TOGGLES = ["created", "paused", "resumed", "deleted"];

export function whyCard(view) {
  const title = h("div.line");
  const field = new TimeField("Time to explain", new Date().setSeconds(0, 0));
  const onsubmit = (event) => {
    event.preventDefault();
    // Without its seconds, a time asks about the whole minute.
    location.hash = here({ at: iso(field.time).replace(/:00Z$/, "Z"), run: null });
  };
  const answer = live(view, h("div"), {
    reads: ["run", "at"],
    every: (why) => (why?.run && unfinished(why.run) ? 3 : 10),
    load: (signal) => explain(view, signal),
    draw: (why) => explanation(view, why),
  });
  const form = h("form.line", { onsubmit }, field.element, h("button.button", "Explain"));
  const card = h(
    "section.card.why",
    { "aria-label": "Why", tabindex: -1 },
    h("header", title, form),
    answer.element,
  );

  let asked;
  function follow() {
    const { run, at } = view.query;
    const latest = (run || at) && h("a.minor", { href: here({ run: null, at: null }) }, "Show the latest");
    paint(title, h("h2", run ? "Chosen run" : at ? "Chosen time" : "Latest occurrence"), latest);
    // The run may have been chosen far down the page.
    if (asked !== undefined && asked !== (run ?? at ?? null)) card.focus();
    if (at && at !== asked) field.show(at);
    asked = run ?? at ?? null;
  }
  view.onChange(follow);
  follow();

  let zone;
  function useJob({ schedule: { timezone: jobZone } }) {
    if (zone === jobZone) return;
    zone = jobZone;
    field.prefer(zone);
    if (view.query.at && !field.edited) field.show(view.query.at);
  }
  return { element: card, useJob };
}

async function explain(view, signal) {
  const { run, at } = view.query;
  const read = (what, query) => call("GET", path(view.namespace, "jobs", view.id, what), { query, signal });
  const why = await read("why", run ? { run } : { at });
  if (why.code !== "not_due") return why;
  const nearest = / --at (\S+)/.exec(why.next_step)?.[1];
  const near = nearest && (await read("why", { at: nearest }));
  // Inside a pause, the pause is the answer that the reader came for, whether or not it skipped a run.
  if (near?.code === "paused") return { ...near, nearest, summary: `${why.summary} ${near.summary}` };
  const pause = pauseAt(at, (await read("changes", { limit: 100 })).items);
  if (!pause) return { ...why, nearest };
  const summary = `${why.summary} The job was paused then: ${pause.by} paused it on ${localText(pause.at)} ${ZONE}.`;
  return { ...why, nearest, summary, code: "paused" };
}

function pauseAt(time, changes) {
  if (!/(Z|[+-]\d\d:\d\d)$/.test(time)) return null;
  const last = changes.find(({ action, at }) => TOGGLES.includes(action) && new Date(at) <= new Date(time));
  return last?.action === "paused" ? last : null;
}

function explanation(view, { code, summary, rerun_safe: safe, next_step: step, run, nearest }) {
  const { tone, symbol } = look(run?.state ?? code);
  const over = run && !unfinished(run);
  const safety = over && typeof safe === "boolean" && run.state !== "succeeded";
  const notes = h(
    "div.line",
    badge(run ? stateOf(run) : code),
    safety && (safe ? badge("ok", "Safe to run again") : badge("lost", "A rerun could do the work twice")),
    run && h("span.minor", "Due ", local(run.due_at), " · ", relative(run.due_at)),
    run?.next_attempt_at && h("span.minor", "Next attempt ", relative(run.next_attempt_at)),
    nearest && h("a", { href: here({ at: nearest }) }, "Explain the nearest run"),
  );
  const action = run && code !== "deleted" && runButton(view, run);
  return [
    h(
      `div.verdict.${tone}`,
      { "data-key": "verdict" },
      icon(symbol),
      h("div", h("p.summary", summary), notes),
      action,
    ),
    h(
      "div.padded.evidence",
      run && [trackedWork(run), attempts(run)],
      run &&
        run.checkpoint !== null && [
          h("h3", "Checkpoint"),
          output("Checkpoint", JSON.stringify(run.checkpoint)),
        ],
      step && command(step + settings.command_flags),
      run && h("p.minor", "Run ", h("code", run.id)),
    ),
  ];
}

function command(text) {
  const copy = once(async () => {
    await navigator.clipboard.writeText(text);
    toast("Copied the command.");
  });
  const copier = button("Copy", copy, { kind: "quiet", name: "Copy the command" });
  return h("div.command", { "data-key": "command" }, h("span.minor", "Next step"), h("code", text), copier);
}
