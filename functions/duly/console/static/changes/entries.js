// @ts-check
// The entries of the change log: who did what and when, and the way back from each.

import { once } from "../actions.js";
import { h } from "../dom.js";
import { link } from "../routes.js";
import { local, relative } from "../time.js";
import { button, capitalized, words } from "../widgets.js";
import { differences } from "./differences.js";
import { offerRevert, offerVersion, undeleteButton } from "./reverts.js";

/** @import {View} from "../live.js" */
/** @import {Change} from "../types.js" */

const NAMED = ["flow", "calendar", "target", "subscription"];
const NEW_VERSION = ["edited", "restarted", "reverted"];
const BEGINNINGS = ["created", "undeleted", "restored"];

/**
 * @param {View} view
 * @param {Change[]} changes Newest first.
 */
export function entries(view, changes) {
  const entry = (/** @type {Change} */ change, /** @type {number} */ index) => {
    const { at, kind, name, action, by, version, note, force, run_id: run } = change;
    const later = changes.slice(0, index).filter((each) => each.kind === kind && each.name === name);
    const href =
      kind === "job"
        ? link(view.namespace, `jobs/${name}`, { run })
        : NAMED.includes(kind) && link(view.namespace, `${kind}s`);
    const remarks = [
      kind === "job" && NEW_VERSION.includes(action) && version && `version ${version}`,
      force && "forced",
    ];
    return h(
      "li",
      { "data-key": `${at} ${kind} ${name} ${action}` },
      h(
        "div",
        h("strong", capitalized(action)),
        ` ${run ? "a run of " : ""}${words(kind).replace("api", "API")} `,
        name && (href ? h("a.name", { href }, name) : h("strong", name)),
        h(
          "div.minor",
          ["by ", h("a", { href: link(view.namespace, "changes", { by }) }, h("bdi", by))],
          [" · ", local(at), " · ", relative(at)],
          remarks.map((remark) => remark && ` · ${remark}`),
        ),
      ),
      h("div.actions", wayBack(view, change, later)),
      note && h("blockquote", note),
      differences(change),
    );
  };
  return h("ol.entries", { "aria-label": "Changes" }, changes.map(entry));
}

/**
 * @param {View} view
 * @param {Change} change
 * @param {Change[]} later What is known to have happened to the same thing since.
 */
function wayBack(view, { at, kind, name, action, version, old }, later) {
  const since = (/** @type {string[]} */ actions) => later.some((each) => actions.includes(each.action));
  // An entry may hold no old values, and a thing that was made anew has no earlier versions.
  if (!name || !old || since(action === "deleted" ? BEGINNINGS : ["created"])) return null;
  if (kind === "job") {
    if (action === "deleted") return undeleteButton(view, name);
    if (!NEW_VERSION.includes(action) || !version || version < 2) return null;
    const offer = once(() => offerVersion(view, name, version - 1));
    return button(`Revert to version ${version - 1}`, offer, {
      name: `Revert ${name} to version ${version - 1}`,
    });
  }
  if (!NAMED.includes(kind)) return null;
  const label = action === "deleted" ? "Undelete" : "Revert";
  const offer = once(() => offerRevert(view, { since: at, only: `${kind}/${name}` }));
  return button(label, offer, { name: `${label} ${kind} ${name}` });
}
