// @ts-check
// Starting and ending a namespace's maintenance, and the banner that every page shows meanwhile.

import { once } from "./actions.js";
import { call, path } from "./api.js";
import { ask, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { View, live } from "./live.js";
import { local, relative } from "./time.js";
import { button, icon, notice } from "./widgets.js";
import { iso } from "./zones.js";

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

/**
 * @param {Element} holder
 * @param {string} namespace
 */
export function showMaintenance(holder, namespace) {
  if (watch?.namespace === namespace) return;
  watch?.close();
  watch = new View({ namespace, id: "" });
  /** @type {Maintenance} */
  let known = { on: false };
  const { element } = live(watch, h("div"), {
    every: () => 30,
    // A reader who may not ask still gets the page, and the page itself reports an API that is down.
    load: async (/** @type {AbortSignal} */ signal) =>
      (known = await call("GET", path(namespace, "maintenance"), { signal }).catch(() => known)),
    draw: (/** @type {Maintenance} */ found) => found.on && banner(namespace, found),
  });
  holder.replaceChildren(element);
}

/**
 * @param {string} namespace
 * @param {Maintenance} maintenance
 */
function banner(namespace, { started_at: since, started_by: by, until, note }) {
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
  const end = button("End maintenance", () => offerEnd(namespace));
  return h("section.maintenance.warn", { "aria-label": "Maintenance" }, h("div", icon("pause"), text, end));
}

/** @param {string} namespace */
export const maintenanceButton = (namespace) =>
  button("Start maintenance", once(() => offerStart(namespace)), { symbol: "pause", kind: "start-maintenance" });

/** @param {string} namespace */
async function offerStart(namespace) {
  const found = await call("GET", path(namespace, "maintenance")).catch(() => ({}));
  const note = h("input", { maxlength: 1000, placeholder: "Shown to everyone in the banner" });
  const ends = h(
    "select",
    Object.entries(HOURS).map(([label, hours]) => new Option(label, String(hours))),
  );
  ask({
    title: `Start maintenance in ${namespace}?`,
    content: [
      found.namespace_known === false &&
        notice("warn", h("p", `The namespace ${namespace} is unknown, as it has never been used. Check its name.`)),
      h("p", "No attempt of any job will start until it ends. Attempts that are in flight go on."),
      h("label.field", h("span", "Note (optional)"), note),
      h("label.field", h("span", "Ends"), ends),
    ],
    yes: "Start maintenance",
    danger: true,
    async act() {
      // The banner may be behind, and starting again would change when another's maintenance ends.
      if ((await call("GET", path(namespace, "maintenance"))).on) {
        watch?.changed();
        throw new Error("Maintenance is already on, so it was left as it is.");
      }
      const until = Number(ends.value) ? iso(Date.now() + ends.value * 3_600_000) : undefined;
      await call("PUT", path(namespace, "maintenance"), {
        body: { note: note.value.trim() || undefined, until },
      });
      watch?.changed();
    },
  });
}

/** @param {string} namespace */
function offerEnd(namespace) {
  ask({
    title: `End maintenance in ${namespace}?`,
    content: h(
      "p",
      "Jobs start again at a steady pace. Each job's missed policy decides what it catches up on.",
    ),
    yes: "End maintenance",
    async act() {
      await call("DELETE", path(namespace, "maintenance"));
      toast("Ended maintenance.");
      watch?.changed();
    },
  });
}
