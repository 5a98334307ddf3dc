// @ts-check
// A form's controls: it shows those that apply, and puts each complaint at its field.

import { h, paint } from "../dom.js";
import { TimeInput } from "../times/time-input.js";
import { capitalized, notice } from "../widgets.js";
import { applies, edited, valuesOf } from "./fields.js";

/** @import {Document, FieldError} from "../types.js" */
/** @import {Field, Group, Values} from "./fields.js" */

const MOST_LINES_NAMED = 10;

export class Form {
  /** @type {Map<string, Control>} */
  #controls = new Map();
  #general = h("div.stack");
  #base;
  /** @type {Values} What a save that got no reply may have stored. */
  #sent = {};

  /**
   * @param {Group[]} groups
   * @param {Document} base
   */
  constructor(groups, base) {
    this.#base = base;
    this.fields = groups.flatMap((group) => group.fields);
    for (const field of this.fields) this.#controls.set(field.name, new Control(field));
    this.sections = groups.map(({ title, fields, folded }) => {
      const content = h(
        "div.fields",
        fields.map(({ name }) => this.#controls.get(name)?.element),
      );
      const section = folded
        ? h("details.card", h("summary", title), content)
        : h("fieldset.card", title && h("legend", title), content);
      section.addEventListener("input", (/** @type {Event} */ event) => this.#edited(event));
      return section;
    });
    this.fill(valuesOf(this.fields, base));
    // Read back, since a control changes some text: a text area turns each line break into \n.
    this.initial = this.values;
  }

  /** Where a complaint that belongs to no field is shown. */
  get failure() {
    return this.#general;
  }

  /** @returns {Values} */
  get values() {
    return Object.fromEntries([...this.#controls].map(([name, control]) => [name, control.text]));
  }

  /** @returns {Values} */
  get changes() {
    return Object.fromEntries(
      Object.entries(this.values).filter(([name, text]) => text !== this.initial[name] || name in this.#sent),
    );
  }

  /** A save got no reply. Its fields now count as changed, even if they are changed back. */
  mayBeStored() {
    this.#sent = this.changes;
  }

  /** @param {Values} values */
  fill(values) {
    for (const [name, control] of this.#controls) {
      if (!(name in values)) continue;
      control.text = values[name];
      if (this.initial) control.unfold();
    }
    this.#adapt();
  }

  /**
   * Changes fields as the reader would, so that whatever listens to the form hears of it.
   * @param {Values} values
   */
  enter(values) {
    const changed = [...this.#controls].filter(([name, { text }]) => name in values && text !== values[name]);
    for (const [name, control] of changed) control.text = values[name];
    for (const [, { element }] of changed) element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** The document with the reader's changes, and what is wrong with them at first sight. */
  read(base = this.#base) {
    return edited(this.fields, base, this.initial, this.values, this.changes);
  }

  /**
   * A complaint for each field that both the reader and someone else have changed, in different ways.
   * @param {Document} seen The document as the reader knows it.
   * @param {Document} stored
   * @returns {FieldError[]}
   */
  clashes(seen, stored) {
    const [before, theirs] = [seen, stored].map((each) => valuesOf(this.fields, each));
    return Object.entries(this.changes).flatMap(([field, mine]) => {
      if ([before[field], mine, this.#sent[field]].includes(theirs[field])) return [];
      const [added, removed] = [
        linesOnlyIn(theirs[field], before[field]),
        linesOnlyIn(before[field], theirs[field]),
      ];
      const change = [removed && `removed ${removed}`, added && `entered ${added}`].filter(Boolean);
      const detail = `Someone else has just ${change.join(" and ") || "changed something"} here.`;
      return { field, detail: `${detail} Saving again replaces theirs with what you have typed.` };
    });
  }

  /** @param {string} name */
  labelOf(name) {
    return this.#controls.get(name)?.label.textContent.replace(" (optional)", "") ?? name;
  }

  /**
   * Puts each complaint at its field, and leaves the focus where it is.
   * @param {(FieldError & {link?: Node})[]} errors
   */
  point(errors) {
    this.#controls.forEach((control) => control.complain(""));
    const elsewhere = [];
    for (const { field, detail, link } of errors) {
      const control = this.#controlFor(field);
      if (control) control.complain(detail, link);
      else elsewhere.push(notice("bad", h("p", field ? `${field}: ${detail}` : detail)));
    }
    paint(this.#general, elsewhere);
  }

  /** @param {(FieldError & {link?: Node})[]} errors */
  complain(errors) {
    this.point(errors);
    const faulty = [...this.#controls.values()].filter((control) => control.faulty);
    faulty.forEach((control) => control.unfold());
    faulty[0]?.focus();
  }

  /**
   * The field itself, the one that holds it, or else the first that is typed into in the same part.
   * @param {string} name
   */
  #controlFor(name) {
    const shown = [...this.#controls.values()].filter((control) => !control.element.hidden);
    return (
      shown.find(({ field }) => `${name}.`.startsWith(`${field.name}.`)) ??
      shown.find(({ field }) => !field.choices && field.name.startsWith(`${name.split(".")[0]}.`))
    );
  }

  /** @param {Event} event */
  #edited({ target }) {
    const control = [...this.#controls.values()].find(({ element }) => element.contains(target));
    control?.complain("");
    for (const each of this.#controls.values())
      if (each.field.follows === control?.field.name) each.complain("");
    this.#adapt();
  }

  #adapt() {
    const { values } = this;
    this.#controls.forEach((control) => control.adapt(values));
  }
}

/**
 * @param {string} text
 * @param {string} other
 */
function linesOnlyIn(text, other) {
  const known = new Set(["", ...other.split("\n")]);
  const lines = text.split("\n").filter((line) => !known.has(line));
  const rest = lines.length > MOST_LINES_NAMED ? ` and ${lines.length - MOST_LINES_NAMED} more` : "";
  return lines.slice(0, MOST_LINES_NAMED).join(", ") + rest;
}

class Control {
  #complaint;
  #input;
  #time;
  #zone;

  /** @param {Field} field */
  constructor(field) {
    const { name, hint, suggest, width = 2 } = field;
    const id = `field-${name}`;
    this.field = field;
    this.label = h(field.several ? "span" : "label", { id: `${id}-label`, for: !field.several && id });
    this.#complaint = h("p.complaint", { id: `${id}-complaint` });
    const about = [`${id}-complaint`, hint && `${id}-hint`, field.zone && `${id}-zone`];
    const attributes = { id, "aria-describedby": about.filter(Boolean).join(" ") };
    this.#time = field.type === "datetime" ? new TimeInput(attributes, field.timeOfDay) : undefined;
    this.#input = this.#time?.box ?? inputFor(field, attributes);
    this.#zone = field.zone && h("span.minor", { id: `${id}-zone` });
    this.element = h(
      "div.field",
      { "data-width": width },
      this.#zone ? h("div.zoned", this.label, this.#zone) : this.label,
      this.#time ? [this.#time.element, this.#time.remark] : this.#input,
      this.#complaint,
      hint && h("p.minor", { id: `${id}-hint` }, hint),
    );
    if (suggest) {
      const list = h("datalist", { id: `${id}-list` });
      const fill = async () =>
        paint(
          list,
          (await suggest().catch(() => [])).map((each) => new Option(each)),
        );
      this.#input.setAttribute("list", list.id);
      this.#input.addEventListener("focus", fill, { once: true });
      this.element.append(list);
    }
  }

  /** @returns {string} */
  get text() {
    if (!this.field.several) return this.#input.value;
    return [...this.#input.querySelectorAll(":checked")].map((box) => box.value).join(" ");
  }

  set text(text) {
    if (this.field.several) {
      for (const box of this.#input.querySelectorAll("input"))
        box.checked = text.split(" ").includes(box.value);
      return;
    }
    // A value that a later release added must not turn into another.
    if (this.field.choices && !(text in this.field.choices)) this.#input.append(new Option(text));
    this.#input.value = text;
  }

  get faulty() {
    return this.#input.ariaInvalid === "true";
  }

  /** @param {Values} values */
  adapt(values) {
    const { label, example, zone } = this.field;
    this.element.hidden = !applies(this.field, values);
    this.label.textContent = typeof label === "function" ? label(values) : label;
    if (example) this.#input.placeholder = typeof example === "function" ? example(values) : example;
    if (zone) this.#zone.textContent = zone(values);
    if (zone) this.#time?.readIn(zone(values));
    if (this.element.hidden) this.complain("");
  }

  /**
   * @param {string} text
   * @param {Node} [link]
   */
  complain(text, link) {
    this.#input.ariaInvalid = text ? "true" : null;
    this.#complaint.replaceChildren(...(text ? [capitalized(text)] : []), ...(link ? [" ", link] : []));
  }

  unfold() {
    this.element.closest("details")?.setAttribute("open", "");
  }

  focus() {
    (this.#input.querySelector("input") ?? this.#input).focus();
  }
}

/**
 * @param {Field} field
 * @param {{id: string, "aria-describedby": string}} attributes
 */
function inputFor({ choices, several, rows, code, required, type }, attributes) {
  const options = Object.entries(choices ?? {});
  if (several) {
    const boxes = options.map(([value, label]) =>
      h("label.line", h("input", { type: "checkbox", value }), label),
    );
    return h(
      "div.ticks",
      { ...attributes, role: "group", "aria-labelledby": `${attributes.id}-label` },
      boxes,
    );
  }
  if (choices)
    return h(
      "select",
      attributes,
      options.map(([value, label]) => new Option(label, value)),
    );
  const typing = { type, min: type === "number" && 1, rows, class: code && "code", spellcheck: "false", autocomplete: "off" };
  return h(rows ? "textarea" : "input", { ...attributes, ...typing, "aria-required": required && "true" });
}
