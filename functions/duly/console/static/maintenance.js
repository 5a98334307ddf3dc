// @ts-check
// Starting and ending a namespace's maintenance, and the banner that every page shows meanwhile.

import { once } from "./actions.js";
import { call, ifStill, path } from "./api.js";
import { ask, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { View, live } from "./live.js";
import { HOUR } from "./times/periods.js";
import { TimeField } from "./times/time-field.js";
import { local, relative } from "./time.js";
import { button, icon, notice } from "./widgets.js";
import { iso } from "./times/zones.js";

/** @typedef {{on: boolean, started_at?: string, started_by?: string, until?: string, note?: string}} Maintenance */

const HOURS = {
  "When someone ends it": 0,
  "In 15 minutes": 0.25,
  "In 1 hour": 1,
  "In 4 hours": 4,
  "In 24 hours": 24,
};

/** @type {View | undefined} It outlasts a page, and ends when the namespace changes. */
let watch;
/** @type {Maintenance} */
let known = { on: false };

/**
 * Whether maintenance keeps a run that is due then from starting.
 * @param {number} time
 */
export const heldUp = (time) => known.on && (!known.until || time < Date.parse(known.until));

/**
 * @param {Element} holder
 * @param {string} namespace
 */
export function showMaintenance(holder, namespace) {
  if (watch?.namespace === namespace) return;
  watch?.close();
  const view = (watch = new View({ namespace, id: "" }));
  known = { on: false };
  const { element } = live(view, h("div"), {
    every: (/** @type {{failed: boolean} | null} */ found) => (found?.failed ? 10 : 30),
    async load(/** @type {AbortSignal} */ signal) {
      try {
        known = await call("GET", path(namespace, "maintenance"), { signal });
        return { failed: false };
      } catch (error) {
        // A reader who may not ask gets the page without a complaint.
        return { failed: Object(error).status !== 403 };
      }
    },
    draw: (/** @type {{failed: boolean}} */ { failed }) => [
      known.on && banner(view, known),
      failed &&
        h("p.unsure.warn", `Could not check whether maintenance is on in ${namespace}. Trying again.`),
    ],
  });
  holder.replaceChildren(element);
}

/**
 * @param {View} view
 * @param {Maintenance} maintenance
 */
function banner(view, maintenance) {
  const [{ namespace }, { started_at: since, started_by: by, until, note }] = [view, maintenance];
  const text = h(
    "div",
    h("p", h("strong", `Maintenance is on, so no attempt starts in ${namespace}. `), note && h("bdi", note)),
    h(
      "p.minor",
      "Started ",
      relative(since),
      " by ",
      h("bdi", by),
      ".",
      until && [" Ends ", local(until), "."],
    ),
  );
  const end = button("End maintenance", () => offerEnd(view, maintenance));
  return h("section.maintenance.warn", { "aria-label": "Maintenance" }, h("div", icon("pause"), text, end));
}

/** @param {View} view */
export const maintenanceButton = (view) =>
  button(
    "Start maintenance",
    once(() => offerStart(view)),
    { symbol: "pause", kind: "start-maintenance" },
  );

/** @param {View} view */
async function offerStart(view) {
  const { namespace } = view;
  const found = await call("GET", path(namespace, "maintenance")).catch(() => ({}));
  const note = h("input", { maxlength: 1000, placeholder: "Shown to everyone in the banner" });
  const [time, timeHolder] = [new TimeField("Until", new Date(Date.now() + HOUR).setSeconds(0, 0)), h("div")];
  const ends = h(
    "select",
    { onchange: () => timeHolder.replaceChildren(...(ends.value ? [] : [time.element])) },
    Object.entries(HOURS).map(([label, hours]) => new Option(label, String(hours))),
    new Option("At a time", ""),
  );
  ask(view, {
    title: `Start maintenance in ${namespace}?`,
    content: [
      found.namespace_known === false &&
        notice(
          "warn",
          h("p", `The namespace ${namespace} is unknown, as it has never been used. Check its name.`),
        ),
      h("p", "No attempt of any job will start until it ends. Attempts that are in flight go on."),
      h("label.field", h("span", "Note (optional)"), note),
      h("label.field", h("span", "Ends"), ends),
      timeHolder,
    ],
    yes: "Start maintenance",
    danger: true,
    async act() {
      const end = ends.value ? Date.now() + ends.value * HOUR : time.time;
      const until = ends.value === "0" ? undefined : iso(end);
      const body = { note: note.value.trim() || undefined, until };
      await change("PUT", view, { body, headers: { "If-None-Match": "*" } });
    },
  });
}

/**
 * @param {View} view
 * @param {Maintenance} shown
 */
function offerEnd(view, shown) {
  ask(view, {
    title: `End maintenance in ${view.namespace}?`,
    content: [
      h(
        "p",
        h("bdi", shown.started_by),
        " started it ",
        relative(shown.started_at),
        ". ",
        h("bdi", shown.note),
      ),
      h("p", "Jobs start again at a steady pace. Each job's missed policy decides what it catches up on."),
    ],
    yes: "End maintenance",
    async act() {
      await change("DELETE", view, { headers: ifStill(shown) });
      toast("Ended maintenance.");
    },
  });
}

/**
 * The banner may be behind, so each request has a condition, and a refusal brings the banner up to date too.
 * @param {string} method
 * @param {View} view
 * @param {{body?: object, headers: object}} options
 */
const change = (method, view, options) =>
  call(method, path(view.namespace, "maintenance"), options).finally(() => watch?.changed());
