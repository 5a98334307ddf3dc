// How runs and their attempts are shown.

import { h } from "./dom.js";
import { runLink } from "./routes.js";
import { count, duration, local, localText, relative, secondsBetween } from "./time.js";
import { badge, look, output, words } from "./widgets.js";

const BAR_LEVELS = 8;

export const unfinished = (run) => ["pending", "running", "retrying"].includes(run.state);

/** A run whose target only took it is stored as succeeded, though nobody knows how the work went. */
export const stateOf = (run) =>
  run.state === "succeeded" && run.attempts.at(-1)?.outcome === "accepted" ? "accepted" : run.state;

/** Of an attempt, or of a run's last one, without the waits before it. Null until it has ended. */
export function took(each) {
  const { started_at: start, ended_at: end } = (each.attempts ? each.attempts.at(-1) : each) ?? {};
  return start && end ? secondsBetween(start, end) : null;
}
export const tookText = (each) => (took(each) === null ? "" : duration(took(each), 2));

export function answer(attempt) {
  if (Number.isInteger(attempt.exit_code)) return `exit code ${attempt.exit_code}`;
  return attempt.status ? `status ${attempt.status}` : "";
}

/** What the target said to the last attempt, if that went wrong. */
function cause(run) {
  const last = run.attempts.at(-1);
  if (!last?.outcome || run.state === "succeeded") return "";
  return [answer(last) || words(last.outcome), last.detail].filter(Boolean).join(" · ");
}

/** A run in a short list: how it stands, and what went wrong last. */
export const runItem = (run) =>
  h(
    "li",
    { "data-key": run.id },
    h(
      "div",
      h("a", { href: runLink(run) }, h("strong", run.job_id), ", due ", local(run.due_at)),
      h("div.minor.cause", cause(run)),
    ),
    h(
      "div",
      badge(stateOf(run)),
      run.next_attempt_at && h("div.minor", "next try ", relative(run.next_attempt_at)),
    ),
  );

/** What sets a run apart from one that simply ran on schedule. */
export function remarks(run) {
  const attempts = run.attempts.at(-1)?.number ?? 0;
  const parts = [
    run.count > 1 && count(run.count, "occurrence"),
    run.reason && words(run.reason),
    run.held_by && `held by ${run.held_by}`,
    attempts > 1 && count(attempts, "attempt"),
    run.origin !== "schedule" && run.origin,
    run.redrives > 0 && count(run.redrives, "redrive"),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** A mark for each run, oldest first. With `scaled`, a longer run is taller, on a scale that one outlier cannot flatten. */
export function marks(runs, { scaled = false, chosen } = {}) {
  const longest = Math.max(...runs.map(took)) || 1;
  return runs.toReversed().map((run) => {
    const label = `${localText(run.due_at)}: ${[stateOf(run), remarks(run), tookText(run)].filter(Boolean).join(" · ")}`;
    return h(`a.mark.${look(run.state).tone}`, {
      href: runLink(run),
      title: label,
      tabindex: -1, // The table of runs has the same links, once.
      "aria-label": label,
      "aria-current": run.id === chosen && "true",
      "data-key": run.id,
      "data-level": scaled && Math.max(1, Math.ceil(Math.sqrt(took(run) / longest) * BAR_LEVELS)),
    });
  });
}

/** Newest first, since the last attempt is the one that decided the run. */
export function attempts(run) {
  const item = (attempt) => {
    const notes = [answer(attempt), tookText(attempt), `job version ${attempt.job_version}`].filter(Boolean);
    return h(
      "li",
      { "data-key": attempt.number },
      h(
        "div.line",
        h("strong", `Attempt ${attempt.number}`),
        badge(attempt.outcome ?? "running"),
        h("span.minor", notes.join(" · ")),
        h("span.minor.last", local(attempt.started_at)),
      ),
      attempt.detail && output(`Reply to attempt ${attempt.number}`, attempt.detail),
    );
  };
  return (
    run.attempts.length > 0 &&
    h("ol.attempts", { "aria-label": "Attempts" }, run.attempts.toReversed().map(item))
  );
}
