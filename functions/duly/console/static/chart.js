// @ts-check
// A bar chart over time. Chartist draws it; links over the bars and a table make it work by keyboard and as text.

import { h } from "./dom.js";
import { DAY, HOUR, MINUTE } from "./times/periods.js";
import { barChart } from "./vendor/chartist.js";
import { table } from "./widgets.js";

/** @import {Span} from "./times/periods.js" */
/** @typedef {{name: string, tone: string}} Series */
/** @typedef {Span & {href: string, parts: {value: number, href: string}[], note?: string, partial?: boolean}} Bar One part to a series. */

// overview.css lays the links out with the same margins.
const AXES = { left: 40, bottom: 24 };
const LABEL_WIDTH = 64;
const LABEL_STEPS = [
  5000,
  15_000,
  MINUTE,
  5 * MINUTE,
  10 * MINUTE,
  30 * MINUTE,
  HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  DAY,
  2 * DAY,
];

/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
const MINUTES = format({ hour: "2-digit", minute: "2-digit" });
const SECONDS = format({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
const WEEKDAY = format({ weekday: "short", day: "numeric" });
const DAY_NAME = format({ weekday: "short" });

/** @param {number} time */
export const clockText = (time) => (time % MINUTE ? SECONDS : MINUTES).format(time);

/** @param {Span} span */
const spanText = ({ start, end }) => `${WEEKDAY.format(start)}, ${clockText(start)} to ${clockText(end)}`;

/** @param {number} value */
const figure = (value) => value.toLocaleString("en");

/**
 * @param {string} label
 * @param {Series[]} series
 * @param {Bar[]} bars
 */
export function timeChart(label, series, bars) {
  const used = bars.filter((bar) => bar.parts.some((part) => part.value));
  const column = (/** @type {Bar} */ bar) => {
    const attributes = { "data-key": bar.start, "data-partial": bar.partial };
    if (!used.includes(bar)) return h("div", attributes);
    const lines = bar.parts.flatMap(({ value }, index) => (value ? { ...series[index], value } : []));
    const figures = lines.map(({ name, value }) => `${name}: ${figure(value)}`);
    const name = [spanText(bar), ...figures, bar.note].filter(Boolean).join(". ");
    const tip = h(
      "div.tip",
      { "aria-hidden": "true" },
      h("strong", spanText(bar)),
      lines.map(({ name, tone, value }) =>
        h("div.line", h(`span.swatch.${tone}`), name, h("span.last", figure(value))),
      ),
      bar.note && h("div.minor", bar.note),
    );
    const late = bars.indexOf(bar) > bars.length / 2;
    const anchor = h("a", { href: bar.href, "aria-label": name, tabindex: bar === used[0] ? 0 : -1 });
    return h("div", { ...attributes, class: late && "late" }, anchor, tip);
  };
  const row = (/** @type {Bar} */ bar) =>
    h(
      "tr",
      h("td", spanText(bar), bar.note && h("div.minor", bar.note)),
      bar.parts.map(({ value, href }) => h("td", value ? h("a", { href }, figure(value)) : "0")),
    );
  return h(
    "figure.chart",
    { "aria-label": label },
    h(
      "div.plot",
      h(
        "div.bars",
        { role: "group", "aria-label": "Bars. The arrow keys move between them", onkeydown },
        bars.map(column),
      ),
      h("duly-bars", { "aria-hidden": "true", "data-chart": JSON.stringify({ series, bars }) }),
    ),
    h(
      "details",
      h("summary", "Show as a table"),
      table(label, ["Time", ...series.map(({ name }) => name)], used.map(row)),
    ),
  );
}

/** @param {KeyboardEvent & {target: HTMLAnchorElement, currentTarget: HTMLElement}} event */
function onkeydown(event) {
  const links = [...event.currentTarget.querySelectorAll("a")];
  const at = links.indexOf(event.target);
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  links[to]?.focus();
}

/**
 * A label for each bar that starts at a round time, as many as there is room for.
 * @param {Bar[]} bars
 * @param {number} width
 */
function axisLabels(bars, width) {
  const length = bars[0].end - bars[0].start;
  const least = (LABEL_WIDTH / (width - AXES.left)) * bars.length * length;
  const step = LABEL_STEPS.find((each) => each >= least && each % length === 0) ?? 4 * DAY;
  const offset = new Date(bars[0].start).getTimezoneOffset() * MINUTE;
  const last = bars[bars.length - 1].end - least / 3;
  return bars.map(({ start }) => {
    if ((start - offset) % step || start > last) return "";
    // Once the clocks have gone back, a day's first bar starts an hour before the day does.
    if (length > HOUR && (start - offset) % DAY === 0) return DAY_NAME.format(start + HOUR);
    return clockText(start);
  });
}

class Bars extends HTMLElement {
  static observedAttributes = ["data-chart"];
  #resizes = new ResizeObserver(() => this.#draw());
  /** @type {{destroy(): void} | undefined} */
  #chart;

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#chart?.destroy();
  }

  attributeChangedCallback() {
    this.#draw();
  }

  #draw() {
    if (!this.clientWidth) return;
    /** @type {{series: Series[], bars: Bar[]}} */
    const { series, bars } = JSON.parse(this.dataset.chart ?? "");
    const data = {
      labels: axisLabels(bars, this.clientWidth),
      series: series.map(({ tone }, index) => ({
        className: tone,
        data: bars.map((bar) => bar.parts[index].value || null),
      })),
    };
    const width = (0.72 * (this.clientWidth - AXES.left)) / bars.length;
    this.#chart?.destroy();
    const chart = barChart(this, data, {
      stackBars: true,
      labels: "svg",
      chartPadding: { top: 8, right: 0, bottom: 0, left: 0 },
      axisX: { offset: AXES.bottom, showGrid: false },
      axisY: { offset: AXES.left, onlyInteger: true, scaleMinSpace: 36, labelInterpolationFnc: figure },
      on: { mount: () => this.#finish(bars, width) },
    });
    this.#chart = chart.detach();
  }

  /**
   * Each coloured part leads to its own runs, and shows its bar's figures.
   * @param {Bar[]} bars
   * @param {number} width
   */
  #finish(bars, width) {
    // Not on this element, whose attributes each refresh of the page replaces.
    this.querySelector("svg")?.style.setProperty("--bar", `${width}px`);
    const column = (/** @type {Bar} */ bar) => this.previousElementSibling?.children[bars.indexOf(bar)];
    this.querySelectorAll(".ct-series").forEach((group, index) => {
      const drawn = bars.filter((bar) => bar.parts[index].value);
      group.querySelectorAll("line").forEach((line, position) => {
        const bar = drawn[position];
        line.onclick = () => location.assign(bar.parts[index].href);
        line.onpointerenter = () => column(bar)?.classList.add("pointed");
        line.onpointerleave = () => column(bar)?.classList.remove("pointed");
      });
    });
  }
}

customElements.define("duly-bars", Bars);
