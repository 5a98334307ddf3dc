"""What `duly dev` prints: lines for people, or JSON lines for programs."""

import json
import sys
import time
from collections.abc import Mapping
from typing import Any, Final, TextIO

from duly.core.schedule.times import format_duration

_ENVELOPE: Final = frozenset({"level", "message", "timestamp", "service", "scheduler", "event"})
# An attempt's start is not news: its end follows, and says how late it began.
_QUIET_STATES: Final = ("pending", "running")
_REPEAT_AFTER: Final = 30
"""Seconds for which a warning is not shown again: one outage would otherwise fill the screen."""


class Report:
    def __init__(self, json_lines: bool) -> None:
        self._json = json_lines
        self._warned: dict[object, float] = {}

    def ready(self, url: str, emulator_url: str, data: str | None, demo: bool) -> None:
        if self._json:
            self.event({"event": "ready", "url": url, "emulator_url": emulator_url, "data": data})
            return
        lines = [
            f"Duly is ready at {url}",
            f"  Console       {url}/",
            f"  AWS emulator  {emulator_url} (us-east-1, any credentials)",
            f"  Data          {data or 'in that emulator'}",
        ]
        if demo:
            lines.append("  Demo          four jobs named demo-*; the first fires in a moment")
        _print("\n".join([*lines, "Each run gets a line here. Ctrl-C stops Duly."]), sys.stdout)

    def event(self, fields: Mapping[str, Any]) -> None:
        if self._json:
            shown = {
                name: value
                for name, value in fields.items()
                if name not in ("message", "service", "scheduler")
            }
            _print(json.dumps(shown), sys.stdout)
        elif fields.get("event") == "run":
            if fields.get("state") not in _QUIET_STATES:
                _print(f"{time.strftime('%H:%M:%S')}  {describe_run(fields)}", sys.stdout)
        elif fields.get("event") in ("save_failed", "save_recovered"):  # Each comes once, at the change.
            warning = "warning: " if fields["event"] == "save_failed" else ""
            self.problem(f"{time.strftime('%H:%M:%S')}  {warning}{fields['detail']}")
        elif fields.get("level") in ("WARNING", "ERROR") and self._is_news(fields):
            details = " ".join(f"{name}={value}" for name, value in fields.items() if name not in _ENVELOPE)
            self.problem(f"{time.strftime('%H:%M:%S')}  warning: {fields.get('message')} {details}".rstrip())

    def problem(self, text: str) -> None:
        _print(text, sys.stderr)

    def _is_news(self, fields: Mapping[str, Any]) -> bool:
        kind, now = (fields.get("event"), fields.get("error")), time.monotonic()
        if kind in self._warned and now - self._warned[kind] < _REPEAT_AFTER:
            return False
        self._warned[kind] = now
        return True


def describe_run(run: Mapping[str, Any]) -> str:
    """Such as `succeeded  default/report  due 2027-01-04T09:00:00Z, lag 0.02s, HTTP 200 in 0.11s`."""
    facts = [f"due {run.get('due_at')}"]
    if (run.get("count") or 1) > 1:
        facts.append(f"{run['count']:,} occurrences")
    if run.get("attempt") and (run["attempt"] > 1 or run["state"] != "succeeded"):
        facts.append(f"attempt {run['attempt']}")
    if run.get("lag") is not None:
        facts.append(f"lag {_seconds(run['lag'])}")
    if outcome := run.get("outcome"):
        result = f"HTTP {run['status']}" if run.get("status") and outcome != "accepted" else outcome
        facts.append(result if run.get("duration") is None else f"{result} in {_seconds(run['duration'])}")
    if reason := run.get("reason"):
        facts.append(f"reason: {reason}")
    state = "accepted" if (run.get("state"), outcome) == ("succeeded", "accepted") else run.get("state")
    return f"{state:<9}  {run.get('namespace')}/{run.get('job_id')}  {', '.join(facts)}"


def _seconds(value: float) -> str:
    return f"{value:.2f}s" if value < 60 else format_duration(round(value))


def _print(text: str, stream: TextIO) -> None:
    print(text, file=stream, flush=True)
