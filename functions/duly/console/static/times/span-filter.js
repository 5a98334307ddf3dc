// @ts-check
// Narrowing a list to what lies between two times, which live in the address.

import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { here } from "../routes.js";
import { TimeField } from "./time-field.js";
import { button } from "../widgets.js";
import { iso } from "./zones.js";

/** @import {View} from "../live.js" */

/** @param {View} view */
export const spanButton = (view, listed = "runs") =>
  button("Choose times", () => offerSpan(view, listed), { symbol: "calendar" });

/**
 * @param {View} view
 * @param {string} listed
 */
function offerSpan(view, listed) {
  const from = new TimeField("From", Date.parse(view.query.since), { timeOfDay: "00:00", optional: true });
  const to = new TimeField("To", Date.parse(view.query.until), { timeOfDay: "23:59:59", optional: true });
  ask(view, {
    title: `Show ${listed} between two times`,
    content: [
      h("div.field", h("span", "From (optional)"), from.element),
      h("div.field", h("span", "To (optional)"), to.element),
    ],
    yes: `Show ${listed}`,
    act() {
      if (to.time < from.time) throw new Error("To is before From. Make it later.");
      const [since, until] = [from, to].map(({ time }) => (Number.isNaN(time) ? null : iso(time)));
      location.hash = here({ since, until, within: null, page: null });
    },
  });
  from.element.querySelector("input").focus();
}
