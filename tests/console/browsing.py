"""What the browser tests do to a page, and the schedules that they share."""

import re

ONCE = {"delay": 5}
YEARLY = {"cron": "0 0 1 1 *"}
WATCH_REQUESTS = """{
  const inFlight = new Set();
  for (const [owner, name] of [[window, "fetch"], [Response.prototype, "text"]]) {
    const original = owner[name];
    owner[name] = function (...given) {
      const call = original.apply(this, given);
      const ended = call.catch(() => {}).then(() => inFlight.delete(ended));
      inFlight.add(ended);
      return call;
    };
  }
  window.untilAtRest = async () => {
    do {
      await Promise.all(inFlight);
      // What follows a reply, such as the next request, is done before another task starts.
      await scheduler.postTask(() => {});
    } while (inFlight.size);
  };
}"""


def jump(page, seconds):
    """A page sets its next timer only when a reply has come, so a jump before that would pass it by."""
    page.evaluate("untilAtRest()")
    page.clock.fast_forward(seconds * 1000)


def leave(page, origin):
    """Closes the console. Going to about:blank would also end the process that holds its compiled code."""
    page.goto(f"{origin}/icon.svg")


def rows(page, table):
    return page.get_by_role("table", name=table).locator("tbody tr")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def why(page):
    return page.get_by_role("region", name="Why")


def field(scope, label):
    """The one that is shown: a form also holds the fields of other kinds of schedule and target."""
    name = re.compile(f"^{re.escape(label)}( \\(optional\\))?$")
    return scope.get_by_label(name).filter(visible=True)


def fill(scope, texts):
    for label, text in texts.items():
        control = field(scope, label)
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(text)
        else:
            control.fill(text)


def title(page):
    return page.get_by_role("heading", level=1)


def names(page):
    return page.locator("a.name")
