// Starts the console: the frame around every page, and the page that the address names.

import { NAME, NAMESPACE, call, settings, signIn } from "./api.js";
import { toast } from "./dialogs.js";
import { h, paint } from "./dom.js";
import { KINDS } from "./forms/named-kinds.js";
import { View } from "./live.js";
import { showMaintenance } from "./maintenance.js";
import { keepNextRunsCurrent } from "./times/next-run.js";
import { runsPage } from "./pages/all-runs.js";
import { changesPage, jobChangesPage } from "./pages/changes.js";
import { editPage } from "./pages/edit.js";
import { failedPage } from "./pages/failed.js";
import { healthPage, readHealth } from "./pages/health.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { namedPage } from "./pages/named.js";
import { overviewPage } from "./pages/overview.js";
import { upcomingPage } from "./pages/upcoming.js";
import { current, link } from "./routes.js";
import { ZONE, keepRelativeTimesCurrent } from "./time.js";
import { badge, button, capitalized, empty, notice } from "./widgets.js";

// Each section's title and page, and the tab that it is under if it has none of its own.
const SECTIONS = new Map([
  ["overview", ["Overview", overviewPage]],
  ["jobs", ["Jobs", jobsPage]],
  ["runs", ["Runs", runsPage]],
  ["upcoming", ["Upcoming runs", upcomingPage, "runs"]],
  ["failed", ["Failed runs", failedPage]],
  ["changes", ["Changes", changesPage]],
  ["health", ["Health", healthPage]],
  ["new", ["New job", editPage, "jobs"]],
  ...Object.keys(KINDS).map((kind) => [kind, [capitalized(kind), (view) => namedPage(view, kind), "flows"]]),
]);
const TABS = {
  overview: "Overview",
  jobs: "Jobs",
  runs: "Runs",
  failed: "Failed runs",
  flows: "Resources",
  changes: "Changes",
  health: "Health",
};

const main = document.querySelector("main");
const tabs = h("nav.tabs", { "aria-label": "Sections" });
const pulse = h("a.pulse");
const namespaceField = h("input", {
  list: "namespaces",
  required: true,
  pattern: "[a-z0-9\\-]{1,32}",
  spellcheck: "false",
});
let view, place;

function choose({ namespace, section, id }) {
  if (NAMESPACE.test(namespace)) {
    if (section === "jobs" && NAME.test(id)) return [id, jobPage];
    if (section === "edit" && NAME.test(id)) return [`Edit ${id}`, editPage, "jobs"];
    if (section === "changes" && NAME.test(id)) return [`Changes to ${id}`, jobChangesPage];
    if (!id && SECTIONS.has(section)) return SECTIONS.get(section);
  }
  const home = h("a.button", { href: "#/" }, "Go to the overview");
  return [
    "No such page",
    () => h("section.card", empty("No such page", h("p", "The link may have been cut short."), home)),
  ];
}

function show() {
  const route = current();
  if (!route.namespace) return location.replace(link(settings.namespace, "overview"));
  const arriving = [route.namespace, route.section, route.id].join("/");
  if (arriving === place) return view.changed();

  const [title, page, under = route.section] = choose(route);
  const namespace = NAMESPACE.test(route.namespace) ? route.namespace : settings.namespace;
  const tab = (section) => {
    const attributes = {
      href: link(namespace, section),
      "aria-current": section === under && "page",
    };
    return h("a", attributes, TABS[section]);
  };
  paint(tabs, Object.keys(TABS).map(tab));
  showMaintenance(document.querySelector(".banner"), namespace);
  namespaceField.value = namespaceField.defaultValue = namespace;
  pulse.href = link(namespace, "health");
  document.title = `${title} · ${namespace} · Duly`;
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

  view?.close();
  view = new View(route);
  main.replaceChildren(h("div", page(view)));
  if (place) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  place = arriving;
}

function namespaceForm() {
  const known = h("datalist", { id: "namespaces" });
  const onsubmit = (event) => {
    event.preventDefault();
    const { section } = current();
    if (namespaceField.value === view.namespace) return;
    // At once, or the tap that took the focus from the field would still reach the old namespace's page.
    history.pushState(null, "", link(namespaceField.value, SECTIONS.has(section) ? section : "jobs"));
    show();
  };
  // Only administrators may list the namespaces. Anyone can type one.
  const suggest = async () => {
    const reply = await call("GET", "/v1/admin/namespaces", { query: { limit: 100 } }).catch(() => null);
    paint(
      known,
      reply?.items.map(({ name }) => new Option(name)),
    );
  };
  namespaceField.title = "Lower-case letters, digits and hyphens. Enter switches to it.";
  namespaceField.addEventListener("focus", suggest, { once: true });
  namespaceField.onchange = () => namespaceField.validity.valid && namespaceField.form.requestSubmit();
  namespaceField.onblur = () => {
    const { value, defaultValue: shown, validity } = namespaceField;
    if (validity.patternMismatch)
      toast(`This is still ${shown}, not “${value}”. Use lower-case letters, digits and hyphens.`, "warn");
    if (!validity.valid) namespaceField.value = shown;
  };
  return h("form", { onsubmit }, h("label.line", h("span.minor", "Namespace"), namespaceField), known);
}

async function watchHealth() {
  if (!document.hidden) {
    const status = (await readHealth().catch(() => null))?.status;
    const label = { ok: "Healthy", degraded: "Degraded" }[status];
    paint(pulse, label ? badge(status, label) : badge("expired", "Health unknown"));
  }
  setTimeout(watchHealth, 30_000);
}

function focusSearch(event) {
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  search.focus();
}

async function start() {
  await signIn();
  const skip = button("Skip to the content", () => main.focus(), { kind: "skip" });
  const brand = h("span.brand", h("img", { src: "/icon.svg", alt: "", width: 24, height: 24 }), "Duly");
  paint(document.querySelector(".top"), h("div", skip, brand, tabs, pulse, namespaceForm()));
  paint(
    document.querySelector("footer"),
    h("span", `Times are in ${ZONE} unless another zone is named.`),
    h("span", settings.api_url),
  );
  addEventListener("hashchange", show);
  addEventListener("keydown", focusSearch);
  keepRelativeTimesCurrent();
  keepNextRunsCurrent();
  watchHealth();
  show();
}

start().catch((error) =>
  paint(
    main,
    notice(
      "bad",
      h("p", error.message),
      button("Try again", () => location.reload()),
    ),
  ),
);
