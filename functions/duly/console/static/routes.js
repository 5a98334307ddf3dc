// Addresses are `#/namespace/section/job?query`. They say only what to show: none changes anything.

export function link(namespace, place, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${namespace}/${place}${search.size ? `?${search}` : ""}`;
}

export const jobLink = (job, query) => link(job.namespace, `jobs/${job.id}`, query);
/** A waiting span hands its id to each run that it starts, so it is found by its last occurrence. */
export const runQuery = (run) =>
  run.state === "pending" && run.count > 1 ? { run: null, at: run.last_due_at } : { run: run.id, at: null };
export const runLink = (run) => link(run.namespace, `jobs/${run.job_id}`, runQuery(run));

const jobLists = new Map();
/** The list of jobs as the reader last left it, with its search and its page. */
export const lastJobsLink = (namespace) => jobLists.get(namespace) ?? link(namespace, "jobs");
export const rememberJobsLink = (namespace) => jobLists.set(namespace, here({}));

export function current() {
  const [, place, search] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  const [namespace, section, ...rest] = place.split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  return { namespace, section: section || "jobs", id: rest.join("/"), query };
}

/** This page's address, with some of its query changed. */
export function here(changes) {
  const { namespace, section, id, query } = current();
  return link(namespace, id ? `${section}/${id}` : section, { ...query, ...changes });
}
