// Questions before an action, and word of how it went.

import { h, paint } from "./dom.js";
import { button, notice } from "./widgets.js";

/** A failure stays until it is dismissed. */
export function toast(text, tone = "good") {
  const element = h(
    `div.toast.${tone}`,
    h("p", text),
    button("Dismiss", () => element.remove(), { kind: "quiet" }),
  );
  document.querySelector(".toasts").append(element);
  if (tone === "good") setTimeout(() => element.remove(), 6000);
}

/** Asks, and runs `act` on a yes. A failure is shown in place, where the reader can try again. */
export function ask({ title, content, yes, danger = false, act }) {
  const failure = h("div");
  const proceed = h("button.button", { class: danger ? "danger" : "primary", autofocus: !danger }, yes);
  const decline = button("Go back", () => dialog.close());
  decline.autofocus = danger;
  const form = h("form", { onsubmit }, h("h2", { id: "question" }, title), content, failure);
  form.append(h("div.actions", decline, proceed));
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() }, form);

  async function onsubmit(event) {
    event.preventDefault();
    proceed.disabled = decline.disabled = true;
    try {
      await act();
      dialog.close();
    } catch (error) {
      if (dialog.open) paint(failure, notice("bad", h("p", error.message)));
      else toast(error.message, "bad");
    } finally {
      proceed.disabled = decline.disabled = false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
}
