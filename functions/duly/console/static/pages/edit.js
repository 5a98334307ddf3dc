// @ts-check
// The form that creates a job or edits one.

import { NAME, call, orMissing, path } from "../api.js";
import { managedNotice } from "../jobs/deletion.js";
import { ask, toast } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { dropDraft, keepDraft, readDraft } from "../forms/drafts.js";
import { applies } from "../forms/fields.js";
import { Form } from "../forms/form.js";
import { jobGroups } from "../forms/job-fields.js";
import { previewCard } from "../forms/preview.js";
import { check, put, readJob, refusalIn } from "../forms/saving.js";
import { stringify } from "../json.js";
import { jobLink, lastJobsLink } from "../routes.js";
import { Builder } from "../schedule/builder.js";
import { ZONE, relative } from "../time.js";
import { button, heading, notice } from "../widgets.js";

/** @import {Draft} from "../forms/drafts.js" */
/** @import {View} from "../live.js" */
/** @import {Document, FieldError, Job} from "../types.js" */

/** @param {View} view */
export function editPage(view) {
  const body = h("div", h("div.loading", { role: "status" }, h("span.unseen", "Loading")));
  const { namespace, id, signal } = view;

  async function open() {
    try {
      const job = id ? await readJob(namespace, id, signal) : undefined;
      const hadFocus = body.contains(document.activeElement);
      const editor = new Editor(view, job, open);
      body.replaceChildren(editor.element);
      if (hadFocus) editor.focus();
    } catch (error) {
      if (signal.aborted) return;
      const text = h("p", h("strong", "This could not be loaded. "), Object(error).message);
      body.replaceChildren(notice("bad", text, button("Try again", open)));
    }
  }

  open();
  return [heading(id ? `Edit ${id}` : "New job", `In the namespace ${namespace}.`), body];
}

class Editor {
  #view;
  #job;
  #reopen;
  #form;
  #key;
  #notices = h("div.stack", { tabindex: -1 });
  /** @type {{revision: string, unanswered?: string}} */
  #facts;
  /** @type {Document | undefined} An edit that got no reply. */
  #sent;
  /** The job is on its way to the API, and cannot be called back. */
  #storing = false;

  /**
   * @param {View} view
   * @param {(Job & Document) | undefined} job
   * @param {() => Promise<void>} reopen Reads the job again, and puts the draft on top of it.
   */
  constructor(view, job, reopen) {
    this.#view = view;
    this.#job = job;
    this.#reopen = reopen;
    this.#key = `draft ${view.namespace}/${view.id}`;
    const blank = { schedule: { cron: "0 9 * * *", timezone: ZONE }, target: { type: "http" } };
    const form = (this.#form = new Form(jobGroups(view.namespace, !job), job ?? blank));
    const draft = readDraft(this.#key);
    this.#facts = { revision: revisionOf(job), unanswered: draft?.unanswered };
    if (draft) form.fill(draft.changes);
    // The job may already have these changes, if the reply to a save was lost.
    if (draft && !draft.withheld?.length && !Object.keys(form.changes).length) dropDraft(this.#key);
    this.#tell(readDraft(this.#key));

    const preview = previewCard(view, form, job?.id);
    const submit = h("button.button.primary", job ? "Save changes" : "Create job");
    const leave = h("a.button", { href: job ? jobLink(job) : lastJobsLink(view.namespace) }, "Cancel");
    leave.onclick = (/** @type {Event} */ event) => {
      if (!this.#storing) return dropDraft(this.#key);
      event.preventDefault();
      this.#form.complain([
        { field: "", detail: "It is too late to cancel: the job has been sent to be saved." },
      ]);
    };
    const oninput = () => {
      keepDraft(this.#key, form, this.#facts);
      preview.update();
    };
    const onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      if (submit.ariaDisabled) return;
      submit.ariaDisabled = "true";
      await this.#reporting(() => this.#submit());
      submit.ariaDisabled = null;
    };
    // The preview comes straight after the schedule, which is where a narrow screen shows it.
    const [about, schedule, ...rest] = form.sections;
    schedule.querySelector(".fields").before(new Builder(form, schedule).element);
    this.element = h(
      "form.editor",
      { novalidate: true, oninput, onsubmit },
      h("div.stack", this.#notices, about, schedule),
      preview.element,
      h("div.stack", rest, form.failure, h("div.actions", submit, leave)),
    );
  }

  focus() {
    (this.#notices.hasChildNodes() ? this.#notices : this.element.querySelector("input")).focus();
  }

  /** @param {Draft | null} draft */
  async #tell(draft) {
    const job = this.#job;
    const discard = () => {
      dropDraft(this.#key);
      this.#reopen();
    };
    const lost = draft?.withheld?.map((label) => ` “${label}” may hold a credential, so it was not kept.`);
    const show = (/** @type {string} */ tone, /** @type {unknown} */ text) =>
      paint(
        this.#notices,
        job && managedNotice([job]),
        draft && notice(tone, h("div", text), button("Discard my changes", discard)),
      );
    if (!job || !draft || draft.revision === revisionOf(job))
      return show("busy", h("p", "What you typed earlier is still here, and is not saved yet.", lost));

    const { initial, fields, values } = this.#form;
    const both = fields.flatMap((field) => {
      const [label, mine, theirs] = [
        this.#form.labelOf(field.name),
        draft.changes[field.name],
        initial[field.name],
      ];
      if (mine === undefined || theirs === mine || theirs === draft.before[field.name]) return [];
      if (!applies(field, values))
        return h("p", `“${label}” no longer applies, so this is left out: `, h("code", mine));
      return h("p", `You both changed “${label}”. Saving replaces theirs: `, h("code", theirs || "empty"));
    });
    const conflict = [
      h(
        "p",
        h("strong", "Someone changed this job while you were editing it. "),
        "Nothing of yours has been saved.",
      ),
      h("p", "The form now holds their version with your changes on top. Check it, and save again.", lost),
      both,
    ];
    show("bad", conflict);
    const url = path(job.namespace, "jobs", job.id, "changes");
    const changes = await call("GET", url, { query: { limit: 10 }, signal: this.#view.signal }).catch(
      () => null,
    );
    const last = changes?.items.find((/** @type {Document} */ each) => each.fields?.length);
    if (last)
      show("bad", [
        conflict,
        h("p.minor", h("bdi", last.by), ` changed ${last.fields.join(", ")} `, relative(last.at), "."),
      ]);
  }

  async #submit() {
    const { namespace } = this.#view;
    const { document, errors: typed } = this.#form.read();
    // A pause raises no version, so one made meanwhile is kept by not mentioning it.
    const paused = "paused" in this.#form.changes ? document.paused : undefined;
    const job = { ...document, paused, version: this.#job?.version };
    const named = !this.#job && NAME.test(document.id ?? "");
    const [{ errors, item }, existing] = await Promise.all([
      check(namespace, job, typed, this.#job),
      named && readJob(namespace, document.id).catch(orMissing),
    ]);
    if (this.#view.signal.aborted) return toast(`Nothing was saved, as you left the form.`);
    // A dry run only warns of a missing flow, calendar or target, which the real one would refuse.
    for (const warning of item.warnings) {
      const [, field, detail] = /^([\w.]+): (there is no .*)/.exec(warning) ?? [];
      if (field in this.#form.changes) errors.push({ field, detail });
    }
    const isOwn =
      existing && this.#facts.unanswered === existing.id && !errors.length && !item.error && !item.changed;
    if (isOwn && existing.state === (document.paused ? "paused" : "active"))
      return this.#finish(existing, `${existing.id} has already been created, exactly like this.`);
    this.#form.complain(existing ? [this.#taken(existing), ...errors] : errors);
    if (existing || errors.length) return;
    if (!item.warnings.length) return this.#save(job);
    ask(this.#view, {
      title: "Before you save",
      content: item.warnings.map((warning) => notice("warn", h("p", warning))),
      yes: this.#job ? "Save anyway" : "Create anyway",
      // Not awaited: a refusal belongs at its field, which cannot take the focus behind a dialog.
      act: () => void this.#reporting(() => this.#save(job)),
    });
  }

  /** @param {Document} job */
  async #save(job) {
    this.#storing = true;
    try {
      await (this.#job ? this.#replace(this.#job, job) : this.#create(job));
    } catch (error) {
      if (Object(error).unanswered) {
        [this.#facts.unanswered, this.#sent] = [job.id, job];
        this.#form.mayBeStored();
        keepDraft(this.#key, this.#form, this.#facts);
      }
      throw error;
    } finally {
      this.#storing = false;
    }
  }

  /**
   * @param {Job} stored
   * @param {Document} job
   */
  async #replace(stored, job) {
    const item = await put(stored.namespace, job, { if_version: { [job.id]: stored.version } });
    if (item.error) throw refusalIn(item);
    this.#finish(stored, item.changed ? `Saved ${job.id}.` : "Nothing had changed.");
  }

  /** @param {Document} job */
  async #create(job) {
    const { namespace } = this.#view;
    const options = { body: stringify(job), headers: { "If-None-Match": "*" } };
    try {
      this.#finish(await call("PUT", path(namespace, "jobs", job.id), options), `Created ${job.id}.`);
    } catch (error) {
      if (Object(error).status !== 412) throw error;
      this.#form.complain([this.#taken({ namespace, id: job.id })]);
    }
  }

  /** @param {{namespace: string, id: string, state?: string}} job */
  #taken(job) {
    const idle =
      job.state && job.state !== "active" ? ` It is ${job.state}, so it will not run as it is.` : "";
    const detail =
      this.#facts.unanswered === job.id
        ? `${job.id} exists, so your earlier try seems to have created it. Make any further change there.`
        : `A job named ${job.id} already exists.`;
    return { field: "id", detail: detail + idle, link: h("a", { href: jobLink(job) }, `Open ${job.id}`) };
  }

  /**
   * Shows a failure in the form.
   * @param {() => Promise<unknown>} work
   */
  async #reporting(work) {
    try {
      await work().catch((error) => (error.status === 412 ? this.#conflict() : Promise.reject(error)));
    } catch (error) {
      /** @type {{errors?: FieldError[], message: string}} */
      const { errors, message } = Object(error);
      if (this.#view.signal.aborted) return toast(message, "bad");
      this.#form.complain(errors?.length ? errors : [{ field: "", detail: message }]);
    }
  }

  /** @returns {Promise<unknown>} */
  async #conflict() {
    const { namespace, id } = this.#view;
    const latest = await readJob(namespace, id).catch(orMissing);
    if (!latest) throw new Error("Someone deleted this job while you were editing it, so nothing was saved.");
    // The edit in the way may be the reader's own, if the reply to an earlier try was lost.
    const has = async (/** @type {Document} */ job) => {
      const item = await put(namespace, { ...job, version: latest.version }, { dry_run: true });
      return !item.error && !item.changed;
    };
    const { document, errors } = this.#form.read(latest);
    if (!errors.length && (await has(document)))
      return this.#finish(latest, `${id} already has your changes.`);
    if (this.#sent && latest.created_at === this.#job?.created_at && (await has(this.#sent))) {
      [this.#job, this.#sent] = [latest, undefined];
      return this.#reporting(() => this.#submit());
    }
    await this.#reopen();
  }

  /**
   * @param {Job} job
   * @param {string} message
   */
  #finish(job, message) {
    dropDraft(this.#key);
    toast(message);
    if (!this.#view.signal.aborted) location.hash = jobLink(job);
  }
}

/**
 * A job that is deleted and created again starts at version 1.
 * @param {Job} [job]
 */
const revisionOf = (job) => (job ? `${job.created_at} ${job.version}` : "");
