// @ts-check
// The fields of a target, for a job, a named target or a subscription.

import { call, path } from "../api.js";
import { pairs } from "./fields.js";

/** @import {Field, Values} from "./fields.js" */

const TYPES = {
  http: "HTTP",
  sqs: "SQS queue",
  sns: "SNS topic",
  lambda: "Lambda function",
  eventbridge: "EventBridge bus",
  stepfunctions: "Step Functions",
  aws: "Any AWS call",
  named: "Named target",
  noop: "Nothing (a test)",
};
/** @type {Record<string, [label: string, example: string]>} */
const ARNS = {
  sqs: ["Queue ARN", "arn:aws:sqs:…"],
  sns: ["Topic ARN", "arn:aws:sns:…"],
  lambda: ["Function ARN", "arn:aws:lambda:…"],
  eventbridge: ["Bus ARN", "arn:aws:events:…"],
  stepfunctions: ["State machine ARN", "arn:aws:states:…"],
};
const METHODS = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/**
 * Suggests the names of a namespace's flows, calendars or targets.
 * @param {string} namespace
 * @param {string} plural
 */
export const namesOf = (namespace, plural) => async () =>
  (await call("GET", path(namespace, plural))).items.map((/** @type {{name: string}} */ each) => each.name);

/**
 * @param {string} namespace
 * @param {"job" | "target" | "subscription"} holder A named target's fields are at the top of its document.
 * @returns {Field[]}
 */
export function targetFields(namespace, holder) {
  const at = holder === "target" ? "" : "target.";
  const typeOf = (/** @type {Values} */ values) => values[`${at}type`];
  const is =
    (/** @type {string[]} */ ...types) =>
    (/** @type {Values} */ values) =>
      types.includes(typeOf(values));
  const http = is("http");
  const oauth = (/** @type {Values} */ values) => http(values) && values[`${at}auth.type`];
  const types = Object.entries(TYPES).filter(([type]) => type !== "named" || holder !== "target");

  /** @type {Field[]} */
  const secretUrl = [
    {
      name: "secret_url",
      label: "Or the secret that holds the URL",
      when: http,
      width: 6,
      example: "ops/slack-webhook",
    },
  ];
  /** @type {Field[]} */
  const named = [
    { name: "name", label: "Target name", when: is("named"), suggest: namesOf(namespace, "targets") },
    { name: "path", label: "Path (optional)", when: is("named"), example: "/remind" },
  ];
  /** @type {Field[]} */
  const fields = [
    { name: "type", label: "Type", choices: Object.fromEntries(types) },
    {
      name: "arn",
      label: (values) => ARNS[typeOf(values)]?.[0] ?? "ARN",
      example: (values) => ARNS[typeOf(values)]?.[1] ?? "",
      when: is(...Object.keys(ARNS)),
      width: 4,
    },
    {
      name: "url",
      label: (values) => (http(values) ? "URL" : "Or the queue's URL"),
      example: (values) => (http(values) ? "https://example.com/hook" : "https://sqs.…"),
      when: is("http", "sqs"),
      width: 4,
    },
    ...(holder === "subscription" ? secretUrl : []),
    {
      name: "method",
      label: "Method",
      when: http,
      choices: Object.fromEntries(METHODS.map((each) => [each, each])),
    },
    { name: "auth.type", label: "Authentication", when: http, choices: { "": "None", oauth2: "OAuth 2" } },
    {
      name: "auth.token_url",
      label: "Token URL",
      when: oauth,
      width: 4,
      required: "Say where tokens come from.",
    },
    { name: "auth.client_id", label: "Client id", when: oauth },
    { name: "auth.client_secret", label: "Client secret's name", when: oauth, hint: "NAME or NAME#key." },
    { name: "auth.scope", label: "Scope (optional)", when: oauth },
    { name: "auth.audience", label: "Audience (optional)", when: oauth },
    {
      name: "auth.parameters",
      label: "More form fields (optional)",
      when: oauth,
      codec: pairs("="),
      example: "resource=https://crm.example.com",
      rows: 2,
      code: true,
      secret: true,
    },
    {
      name: "auth.credentials_in",
      label: "Credentials go in",
      when: oauth,
      choices: { header: "A header", body: "The body" },
    },
    {
      name: "headers",
      label: "Headers (optional)",
      when: http,
      codec: pairs(": "),
      example: "X-Team: billing",
      hint: "One to a line. A credential is shown as [hidden]; leave that to keep it.",
      rows: 2,
      width: 3,
      code: true,
      secret: true,
    },
    {
      name: "secret_headers",
      label: "Secret headers (optional)",
      when: http,
      codec: pairs(": "),
      example: "Authorization: billing/api-token",
      hint: "Each names a secret in Secrets Manager, as NAME or NAME#key.",
      rows: 2,
      width: 3,
      code: true,
    },
    { name: "message_group_id", label: "FIFO message group", when: is("sqs", "sns") },
    {
      name: "invocation",
      label: "Invocation",
      when: is("lambda"),
      choices: { sync: "sync", async: "async" },
    },
    { name: "source", label: "Event source", when: is("eventbridge") },
    { name: "detail_type", label: "Detail type", when: is("eventbridge") },
    { name: "service", label: "Service", when: is("aws"), example: "ecs" },
    { name: "action", label: "Action", when: is("aws"), example: "RunTask" },
    { name: "region", label: "Region (optional)", when: is("aws"), example: "Duly's own" },
    ...(holder === "target" ? [] : named),
  ];
  return fields.map((field) => ({ ...field, name: at + field.name }));
}
