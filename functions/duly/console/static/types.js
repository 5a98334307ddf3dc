// @ts-check
// The API's replies, as far as the checked files read them. No page loads this file.

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} namespace
 * @property {number} version
 * @property {"active" | "paused" | "done"} state
 * @property {string} created_at
 * @property {string | null} next_due_at
 * @property {string | null} next_fire_at
 * @property {boolean} next_excluded
 * @property {{timezone: string, every?: number, end?: string, count?: number, exclude?: string}} schedule
 * @property {Document} target
 * @property {string | null} owner
 * @property {string | null} description
 * @property {string | null} managed_by
 * @property {Record<string, string>} tags
 */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} namespace
 * @property {string} job_id
 * @property {boolean} job_deleted
 * @property {string} state
 * @property {string | null} reason
 * @property {string} due_at
 * @property {number} count
 * @property {string | null} last_due_at
 * @property {string | null} next_attempt_at
 * @property {{outcome: string | null, detail: string | null}[]} attempts
 */

/** @typedef {{job_id: string, due_at: string, fire_at: string}} Occurrence */
/** @typedef {Record<string, any>} Document A JSON object. */
/** @typedef {{field: string, detail: string}} FieldError */

export {};
