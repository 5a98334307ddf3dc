// What changes a job or a run in one step.

import { call, path } from "./api.js";
import { offerBackfill } from "./reruns/backfill.js";
import { offerDelete } from "./jobs/deletion.js";
import { ask, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { stringify } from "./json.js";
import { watchRedriven } from "./reruns/redriven.js";
import { stateOf, unfinished } from "./runs.js";
import { link, runLink } from "./routes.js";
import { count, localText } from "./time.js";
import { button, icon } from "./widgets.js";

const toJob = (job, verb, options) => call("POST", path(job.namespace, "jobs", job.id, verb), options);
const toRun = (run, verb, options) =>
  call("POST", path(run.namespace, "jobs", run.job_id, "runs", run.id, verb), options);
const named = (run) => `the ${localText(run.due_at)} run of ${run.job_id}`;

/** A click handler that ignores a second click until the first is answered, and shows a failure. */
export function once(work) {
  return async ({ currentTarget, detail: clicks }) => {
    // By the second half of a double click, another row's button may have moved under the pointer.
    if (currentTarget.working || clicks > 1) return;
    currentTarget.working = true;
    try {
      await work();
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      currentTarget.working = false;
    }
  };
}

export function jobButtons(view, job) {
  const [label, verb, symbol] =
    job.state === "paused" ? ["Resume", "resume", "play"] : ["Pause", "pause", "pause"];
  const recurs = !("at" in job.schedule || "delay" in job.schedule);
  return [
    h("a.button", { href: link(job.namespace, `edit/${job.id}`) }, icon("pencil"), "Edit"),
    button("Delete", () => offerDelete(view, job), { symbol: "bin" }),
    recurs && button("Backfill", once(() => offerBackfill(view, job)), { symbol: "clock" }),
    "delay" in job.schedule && button("Restart", () => restart(view, job), { symbol: "retry" }),
    job.state !== "done" && button(label, () => toggle(view, job, label, verb), { symbol, key: "toggle" }),
    button("Run now", () => trigger(view, job), { symbol: "play", kind: "primary" }),
  ];
}

export function toggle(view, job, label, verb) {
  const note = h("input", { autofocus: true, placeholder: "Kept in the job's changes" });
  const effect = {
    pause: "No run starts from its schedule until it is resumed.",
    resume:
      "A recurring job goes on from its next occurrence. A one-off that came due follows its missed policy.",
  };
  ask(view, {
    title: `${label} ${job.id}?`,
    content: [h("p", effect[verb]), h("label.field", h("span", "Note (optional)"), note)],
    yes: label,
    async act() {
      await toJob(job, verb, { body: { note: note.value.trim() || undefined } });
      toast(`${label}d ${job.id}.`);
      view.changed();
    },
  });
}

function restart(view, job) {
  const headers = { "Idempotency-Key": crypto.randomUUID() };
  const options = { query: { restart: true }, body: stringify(job), headers };
  ask(view, {
    title: `Restart ${job.id}?`,
    content: h("p", "Its delay is counted from now. A run that is waiting to start or to retry is cancelled."),
    yes: "Restart",
    async act() {
      await call("PUT", path(job.namespace, "jobs", job.id), options);
      toast(`Restarted ${job.id}.`);
      view.changed();
    },
  });
}

export function trigger(view, job) {
  // One key for the question, so that a second try after a lost reply makes no second run.
  const headers = { "Idempotency-Key": crypto.randomUUID() };
  ask(view, {
    title: `Run ${job.id} now?`,
    content: h("p", "This adds one run and leaves the schedule as it is."),
    yes: "Run now",
    async act() {
      const run = await toJob(job, "trigger", { headers });
      toast(`Triggered ${job.id}.`);
      if (!view.signal.aborted) location.hash = runLink(run);
    },
  });
}

export function runButton(view, run, name) {
  const key = `action ${run.id}`;
  const cancelling = run.count > 1 ? `Cancel ${count(run.count, "run")}` : "Cancel run";
  if (unfinished(run)) return button(cancelling, () => cancel(view, run), { symbol: "cross", key });
  if (run.job_deleted) return h("span.minor", "Job deleted");
  return button(
    "Redrive",
    once(() => offerRedrive(view, run)),
    { symbol: "retry", key, name },
  );
}

function cancel(view, run) {
  const many = run.count > 1;
  const rest = h("input", { type: "checkbox", checked: many });
  const series = run.origin === "backfill" ? "backfill" : "catch-up";
  const span = `those due from ${localText(run.due_at)} to ${localText(run.last_due_at)}`;
  ask(view, {
    title: many ? `Cancel the rest of this ${series}?` : "Cancel this run?",
    content: [
      many
        ? h("p", `This cancels each of its runs that is still waiting: ${span}, and any later ones.`)
        : h(
            "p",
            `No more attempts will start for ${named(run)}. One that was already sent may still take effect.`,
          ),
      !many && series === "backfill" && h("label.line", rest, "Cancel the rest of its backfill too"),
    ],
    yes: many ? "Cancel runs" : "Cancel run",
    danger: true,
    async act() {
      // The run that was asked about may have ended by now. The reply is the first that was cancelled.
      const first = await toRun(run, "cancel", { query: { rest: rest.checked } });
      const from = `the runs of ${run.job_id} that were waiting, from ${localText(first.due_at)} on`;
      toast(`Cancelled ${rest.checked ? from : named(first)}.`);
      follow(view, first);
    },
  });
}

async function offerRedrive(view, run) {
  if (run.count === 1) return redrive(view, run);
  ask(view, {
    title: `Redrive ${count(run.count, "run")}?`,
    content: h(
      "p",
      `Each occurrence from ${localText(run.due_at)} to ${localText(run.last_due_at)} will run.`,
    ),
    yes: "Redrive",
    act: () => redrive(view, run),
  });
}

/** Always tried without force first: the API is the judge of whether the run may have taken effect. */
async function redrive(view, run, force = false) {
  try {
    await toRun(run, "redrive", { body: { force } });
  } catch (error) {
    if (force || error.status !== 409 || !/\bforce\b/.test(error.message)) throw error;
    const doubt = { succeeded: "succeeded", accepted: "was accepted" }[stateOf(run)] ?? "may already have taken effect";
    return ask(view, {
      title: "This could do the work twice",
      content: [
        h("p", `Duly will send ${named(run)} again, although it ${doubt}.`),
        h("p", "It keeps its run id, so a target that checks for repeats can ignore it."),
      ],
      yes: "Force redrive",
      danger: true,
      act: () => redrive(view, run, true),
    });
  }
  toast(`Redriving ${named(run)}.`);
  watchRedriven(view, [{ job_id: run.job_id, run_id: run.id }]);
  follow(view, run);
}

/** On a job's page, the next occurrence would soon take the place of the run that was acted on. */
function follow(view, run) {
  if (view.id && !view.signal.aborted && view.query.run !== run.id) location.hash = runLink(run);
  else view.changed();
}
