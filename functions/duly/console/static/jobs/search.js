// @ts-check
// Finds the jobs that match every term of a search, in upper or lower case.

import { NAME, PAGE_SIZE, path, readPage } from "../api.js";
import { address } from "../specs.js";

/** @import {View} from "../live.js" */
/** @import {Job} from "../types.js" */
/** @typedef {{filter: string, value: string}} Term */

/** Only the API can match these, as it looks through named targets. */
const USES = ["destination", "flow", "calendar", "target"];
const TERM = /(?:(prefix|owner|tag|destination|flow|calendar|target):\s*)?(?:"([^"]*)"|(\S+))/gi;
const ONE_FILTER = /^(prefix|owner|tag):\s*(.*)$/;

/**
 * @param {string} text
 * @returns {Term[]}
 */
const termsOf = (text) =>
  [...text.matchAll(TERM)]
    .map(([, filter = "", quoted, word]) => ({ filter: filter.toLowerCase(), value: quoted ?? word }))
    .filter(({ filter, value }) => filter || !/^(prefix|owner|tag):$/i.test(value));

/**
 * @param {Job} job
 * @param {Term} term
 */
function matches(job, { filter, value }) {
  const wanted = value.toLowerCase();
  const same = (/** @type {string | null} */ text) => text?.toLowerCase() === wanted;
  const tags = Object.entries(job.tags).map((pair) => pair.join("="));
  if (filter === "prefix") return job.id.toLowerCase().startsWith(wanted);
  if (filter === "owner") return same(job.owner) || same(job.owner?.split("@")[0] ?? null);
  if (filter === "tag") return [...Object.entries(job.tags).flat(), ...tags].some(same);
  const text = [job.id, job.description, job.owner, address(job.target), ...tags].join("\n");
  return text.toLowerCase().includes(wanted);
}

/**
 * The API's filters take one exact value each, so terms are matched here, a few hundred jobs at a time.
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<{items: Job[], page?: string, next: string | null}>}
 */
export async function search(view, signal) {
  const { q = "", state, page } = view.query;
  const terms = termsOf(q).filter((each) => !USES.includes(each.filter));
  const uses = termsOf(q).flatMap((each) => (USES.includes(each.filter) ? [[each.filter, each.value]] : []));
  // A single filter may also have spaces in its value without quotes.
  const [, filter, value] = ONE_FILTER.exec(q) ?? [];
  const keep = (/** @type {Job} */ job) =>
    terms.every((each) => matches(job, each)) || (filter && matches(job, { filter, value }));
  const read = (/** @type {object} */ query, from = "") =>
    readPage(path(view.namespace, "jobs"), {
      query: { state, ...Object.fromEntries(uses), ...query },
      page: from,
      keep: q && keep,
      signal,
    });

  const exact = Object.fromEntries(
    terms.filter((each) => each.filter).map((each) => [each.filter, each.value]),
  );
  const { prefix, ...labels } = exact;
  // A page of a scan is marked, since its cursor means another place in the list that a prefix narrows.
  if (NAME.test(prefix ?? "") && !page?.startsWith("all")) {
    const found = await read({ prefix }, page);
    if (page || found.items.length || found.next) return found;
  }
  const found = await read({}, page?.replace(/^all/, ""));
  const shortcut = NAME.test(q) ? { prefix: q } : labels;
  if (found.next && !page && found.items.length < PAGE_SIZE && Object.keys(shortcut).length) {
    // An id or an owner pasted from an alert is found at once, however far down the list it lies.
    const { items } = await read(shortcut);
    found.items = [...new Map([...items, ...found.items].map((job) => [job.id, job])).values()];
  }
  return { ...found, page, next: found.next && (prefix ? `all${found.next}` : found.next) };
}
