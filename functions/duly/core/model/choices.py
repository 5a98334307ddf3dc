"""Values that are both stored and public. The client loads this module, so it imports nothing of Duly's."""

from typing import Literal

Missed = Literal["skip", "once", "all"]
Overlap = Literal["allow", "skip", "queue", "replace"]
Priority = Literal["high", "normal", "low"]
Completion = Literal["response", "callback", "track"]
OnUnknown = Literal["retry", "fail"]
OnFailedWork = Literal["fail", "retry"]
JobState = Literal["active", "paused", "done"]

RunState = Literal["pending", "running", "retrying", "succeeded", "failed", "skipped", "cancelled"]
Origin = Literal["schedule", "trigger", "backfill"]
Outcome = Literal["succeeded", "accepted", "unreachable", "error", "timeout", "lost"]
Reason = Literal[
    "missed",
    "maintenance",
    "overlap",
    "excluded",
    "paused",
    "edited",
    "replaced",
    "deleted",
    "requested",
    "restored",
    "attempts_exhausted",
    "rejected",
    "too_old",
    "outcome_unknown",
    "work_failed",
]
Hold = Literal["overlap", "flow", "rate", "room", "maintenance", "destination"]

EventKind = Literal[
    "failing", "recovered", "failed", "missed", "skipped", "overdue", "paused", "deleted", "succeeded"
]
NoticeFormat = Literal["json", "slack", "teams", "pagerduty"]
