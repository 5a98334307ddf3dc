// The form for a new job, beside a preview of when it will run.

import { ApiError, NAME, call, path } from "../api.js";
import { toast } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { jobLink, link } from "../routes.js";
import { ZONE, localText, relative } from "../time.js";
import { capitalized, heading, notice } from "../widgets.js";

// Each choice's name, then the label and an example for the field that goes with it.
const SCHEDULES = {
  cron: ["Cron", "Cron expression", "0 9 * * MON-FRI"],
  every: ["Interval", "Every", "15m"],
  at: ["Once, at a time", "Date and time", "2030-01-31 09:00"],
  delay: ["Once, after a delay", "Delay", "2h"],
};
const TARGETS = {
  http: ["HTTP", "URL", "https://example.com/hook"],
  sqs: ["SQS queue", "Queue ARN or URL", "arn:aws:sqs:…"],
  sns: ["SNS topic", "Topic ARN", "arn:aws:sns:…"],
  lambda: ["Lambda function", "Function ARN", "arn:aws:lambda:…"],
  eventbridge: ["EventBridge bus", "Bus ARN", "arn:aws:events:…"],
  stepfunctions: ["Step Functions", "State machine ARN", "arn:aws:states:…"],
};
// The options of only some targets: the label, the types, and the choices if there are few.
const TARGET_OPTIONS = {
  method: ["Method", ["http"], ["POST", "GET", "PUT", "PATCH", "DELETE"]],
  message_group_id: ["FIFO message group", ["sqs", "sns"]],
  invocation: ["Invocation", ["lambda"], ["sync", "async"]],
  source: ["Event source", ["eventbridge"]],
  detail_type: ["Detail type", ["eventbridge"]],
};
// Where the API's complaint about each field is shown, if not under a field of the same name.
const SHOWN_AT = { schedule: "when", target: "address", retry: "max_attempts" };

export function createPage(view) {
  const failure = h("div");
  const submit = h("button.button.primary", "Create job");
  const leave = h("a.button", { href: link(view.namespace, "jobs") }, "Cancel");
  const form = h(
    "form.stack",
    { novalidate: true, autocomplete: "off" },
    fields(),
    failure,
    h("div.actions", submit, leave),
  );
  const times = h("div.padded");
  const preview = previewer(view, form, times);

  form.oninput = ({ target }) => {
    adapt(form);
    complain(target, "");
    if (["kind", "when", "timezone"].includes(target.name)) preview();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const job = await create(view, valuesOf(form));
      toast(`Created ${job.id}.`);
      job.warnings?.forEach((warning) => toast(warning, "warn"));
      if (!view.signal.aborted) location.hash = jobLink(job);
    } catch (error) {
      showFailure(form, failure, error);
    } finally {
      submit.disabled = false;
    }
  };
  adapt(form);
  preview();
  const aside = h(
    "aside.card.preview",
    { "aria-label": "Preview", "aria-live": "polite" },
    h("header", h("h2", "When it will run")),
    times,
  );
  return [heading("New job", `In the namespace ${view.namespace}.`), h("div.columns", form, aside)];
}

function field(name, label, control = input()) {
  const id = `field-${name}`;
  Object.assign(control, { id, name }).setAttribute("aria-describedby", `${id}-complaint`);
  return h("div.field", h("label", { for: id }, label), control, h("p.complaint", { id: `${id}-complaint` }));
}

const input = (attributes = {}) => h("input", { spellcheck: "false", ...attributes });
const select = (choices) =>
  h(
    "select",
    choices.map((each) => (Array.isArray(each) ? new Option(each[1], each[0]) : new Option(each))),
  );
const chooser = (kinds) => select(Object.entries(kinds).map(([value, [label]]) => [value, label]));
const policy = (name, values) =>
  field(name, capitalized(name), select(values.map((value) => [value, capitalized(value)])));
const group = (title, ...content) => h("fieldset.card", h("legend", title), h("div.fields", content));

function fields() {
  const zones = h(
    "datalist",
    { id: "zones" },
    ["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone)),
  );
  const options = Object.entries(TARGET_OPTIONS).map(([name, [label, , choices]]) =>
    field(name, label, choices && select(choices)),
  );
  const policies = [
    field("timeout", "Timeout", input({ placeholder: "30s" })),
    field("max_attempts", "Most attempts", input({ placeholder: "10", inputmode: "numeric" })),
    policy("priority", ["normal", "high", "low"]),
    policy("overlap", ["allow", "skip", "queue", "replace"]),
    policy("missed", ["once", "skip", "all"]),
    field(
      "paused",
      "Starts",
      select([
        ["", "Active"],
        ["yes", "Paused"],
      ]),
    ),
  ];
  return [
    group(
      "Job",
      field("job", "Id", input({ placeholder: "nightly-report", required: true })),
      field("owner", "Owner (optional)"),
      field("description", "Description (optional)"),
    ),
    group(
      "Schedule",
      field("kind", "Kind", chooser(SCHEDULES)),
      field("when", "When", input({ required: true })),
      field("timezone", "Time zone", input({ value: ZONE, list: "zones", placeholder: "UTC" })),
      zones,
    ),
    group(
      "Target",
      field("type", "Type", chooser(TARGETS)),
      field("address", "Address", input({ required: true })),
      options,
      field("format", "Payload format", select(["JSON", "Text"])),
      field("payload", "Payload (optional)", h("textarea", { rows: 3, spellcheck: "false" })),
    ),
    h("details.card", h("summary", "Retries and policies"), h("div.fields", policies)),
  ];
}

/** Fits labels and options to the chosen kinds of schedule and target. */
function adapt({ elements }) {
  const { kind, when, type, address } = elements;
  for (const [control, [, label, example]] of [
    [when, SCHEDULES[kind.value]],
    [address, TARGETS[type.value]],
  ]) {
    paint(control.previousElementSibling, label);
    control.placeholder = example;
  }
  for (const [name, [, types]] of Object.entries(TARGET_OPTIONS)) {
    elements[name].disabled = elements[name].parentNode.hidden = !types.includes(type.value);
  }
}

/** An empty field is undefined, which JSON leaves out. */
function valuesOf(form) {
  const tidy = ([name, value]) => [name, (name === "payload" ? value : value.trim()) || undefined];
  return Object.fromEntries([...new FormData(form)].map(tidy));
}

const numberOrText = (text) => (/^\d{1,15}$/.test(text) ? Number(text) : text);

function scheduleOf({ kind, when, timezone }) {
  return { [kind]: kind === "every" || kind === "delay" ? numberOrText(when) : when, timezone };
}

function previewer(view, form, element) {
  let timer, request;
  async function load(signal) {
    const values = valuesOf(form);
    if (!values.when) return h("p.minor", "Enter a schedule to see its next runs.");
    const reply = await call("POST", "/v1/preview", {
      body: { schedule: scheduleOf(values), count: 5 },
      signal,
    });
    // The API's own reading of the zone is shown, since the browser's rules may be older.
    const item = (time, index) =>
      h(
        "li",
        h(
          "div.line",
          h(
            "strong",
            `${reply.weekdays[index].slice(0, 3)} ${reply.local_times[index].slice(0, 19).replace("T", " ")}`,
          ),
          h("span.minor.last", relative(time)),
        ),
        reply.timezone !== ZONE && h("div.minor", `${localText(time)} your time`),
      );
    const warnings = reply.warnings.map((warning) => notice("warn", h("p", warning)));
    return [h("p.summary", reply.description), warnings, h("ol.changes", reply.times.map(item))];
  }
  return () => {
    clearTimeout(timer);
    request?.abort();
    request = new AbortController();
    const signal = AbortSignal.any([view.signal, request.signal]);
    timer = setTimeout(async () => {
      const content = await load(signal).catch((error) =>
        notice("warn", h("p", capitalized(error.errors?.[0]?.detail ?? error.message))),
      );
      if (!signal.aborted) paint(element, content);
    }, 200);
  };
}

const refusal = (errors) => new ApiError(422, errors[0].detail, errors);

async function create(view, values) {
  const { job, type, address, payload, format, owner, description, priority, overlap, missed } = values;
  const errors = [
    !NAME.test(job ?? "") && {
      field: "job",
      detail: "Use 1 to 128 letters, digits and . _ -, starting with a letter or digit.",
    },
    !values.when && { field: "when", detail: "Say when the job should run." },
    !address && { field: "address", detail: "Say where the job should be sent." },
    format === "JSON" && payload?.trim() && jsonError(payload),
  ].filter(Boolean);
  if (errors.length) throw refusal(errors);

  const options = Object.fromEntries(Object.keys(TARGET_OPTIONS).map((name) => [name, values[name]]));
  const spec = JSON.stringify({
    schedule: scheduleOf(values),
    target: { type, [type === "http" ? "url" : "arn"]: address, ...options },
    timeout: numberOrText(values.timeout),
    retry: { max_attempts: numberOrText(values.max_attempts) },
    paused: Boolean(values.paused),
    ...{ owner, description, priority, overlap, missed },
  });
  // JSON goes in as it was typed: parsing it here would round its long numbers.
  const text = format === "JSON" ? payload?.trim() : JSON.stringify(payload);
  const body = text ? `${spec.slice(0, -1)},"payload":${text}}` : spec;
  try {
    return await call("PUT", path(view.namespace, "jobs", job), { body, headers: { "If-None-Match": "*" } });
  } catch (error) {
    throw error.status === 412
      ? refusal([{ field: "job", detail: `A job named ${job} already exists. Choose another id.` }])
      : error;
  }
}

function jsonError(text) {
  try {
    JSON.parse(text);
    return null;
  } catch (error) {
    return {
      field: "payload",
      detail: `This is not JSON (${error.message}). Correct it, or choose the format Text.`,
    };
  }
}

function complain(control, text) {
  control.ariaInvalid = text ? "true" : null;
  paint(control.nextElementSibling, capitalized(text));
}

function showFailure(form, general, error) {
  form.querySelectorAll("[aria-invalid]").forEach((control) => complain(control, ""));
  const elsewhere = error.errors?.length ? [] : [error.message];
  for (const { field: name, detail } of error.errors ?? []) {
    const parts = name.split(".");
    const control =
      form.elements.namedItem(parts.at(-1)) ?? form.elements.namedItem(SHOWN_AT[parts[0]] ?? parts[0]);
    if (control && !control.disabled) complain(control, detail);
    else elsewhere.push(`${name}: ${detail}`);
  }
  paint(
    general,
    elsewhere.map((text) => notice("bad", h("p", text))),
  );
  form.querySelector("details:has([aria-invalid])")?.setAttribute("open", "");
  form.querySelector("[aria-invalid]")?.focus();
}
