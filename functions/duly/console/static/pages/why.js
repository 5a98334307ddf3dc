// The answer to "why did it not run?", for the latest occurrence, a chosen run or any time.

import { once, runButton } from "../actions.js";
import { call, path, settings } from "../api.js";
import { toast } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { live } from "../live.js";
import { here } from "../routes.js";
import { attempts, unfinished } from "../runs.js";
import { ZONE, local, relative } from "../time.js";
import { badge, button, icon, look, output } from "../widgets.js";

export function whyCard(view) {
  const title = h("div.line");
  const field = h("input", {
    type: "datetime-local",
    required: true,
    "aria-label": `Time to explain, in ${ZONE}`,
  });
  field.max = "9999-12-31T23:59"; // Or the year takes six digits.
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = here({ at: new Date(field.value).toISOString().replace(".000", ""), run: null });
  };
  const answer = live(view, h("div"), {
    reads: ["run", "at"],
    every: (why) => (why?.run && unfinished(why.run) ? 3 : 10),
    load: (signal) => explain(view, signal),
    draw: (why) => explanation(view, why),
  });
  const form = h("form.line", { onsubmit }, field, h("button.button", "Explain"));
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
    asked = run ?? at ?? null;
  }
  view.onChange(follow);
  follow();
  return card;
}

function explain(view, signal) {
  const { run, at } = view.query;
  return call("GET", path(view.namespace, "jobs", view.id, "why"), { query: run ? { run } : { at }, signal });
}

function explanation(view, { code, summary, rerun_safe: safe, next_step: step, run }) {
  const { tone, symbol } = look(run?.state ?? code);
  const over = run && !unfinished(run);
  const safety = over && typeof safe === "boolean" && run.state !== "succeeded";
  const notes = h(
    "div.line",
    badge(run?.state ?? code),
    safety && (safe ? badge("ok", "Safe to run again") : badge("lost", "A rerun could do the work twice")),
    run && h("span.minor", "Due ", local(run.due_at), " · ", relative(run.due_at)),
    run?.next_attempt_at && h("span.minor", "Next attempt ", relative(run.next_attempt_at)),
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
      run && attempts(run),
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
