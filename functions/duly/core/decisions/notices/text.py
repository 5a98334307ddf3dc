"""The body of a notice, in each format."""

import hashlib
import html
import json
import re
from typing import Any, Final

from duly.core.model.delivery import Result
from duly.core.model.messages import Notice
from duly.core.model.namespace.subscription import Report, Subscription
from duly.core.model.run import Attempt
from duly.core.model.spec import Payload, Target
from duly.core.schedule.times import format_time

NOTICE_PLACEHOLDER: Final = "<duly.notice>"
COUNTED_JOBS: Final = "*"
"""In the place of a job's id, for the incident that they share."""
_HEADLINES: Final = {
    "failing": ("{job} is failing", "Jobs{calling} began to fail {count} more times"),
    "recovered": ("{job} has recovered", "Jobs{calling} recovered {count} more times"),
    "failed": ("A run of {job} failed", "{count} runs{calling} failed"),
    "missed": ("A run of {job} was missed", "{count} runs{calling} were missed"),
    "skipped": ("A run of {job} was skipped", "{count} runs{calling} were skipped"),
    "overdue": ("{job} is overdue", "{count} runs{calling} are overdue"),
    "paused": ("{job} was paused for its failures", "{count} jobs{calling} were paused for their failures"),
    "deleted": ("{job} was deleted", "{count} jobs{calling} were deleted"),
    "succeeded": ("A run of {job} succeeded", "{count} runs{calling} succeeded"),
    "test": ("This is a test", ""),
}
_GOOD_NEWS: Final = ("recovered", "succeeded")
ENDED_BY_RECOVERY: Final = ("failing", "failed", "overdue", "paused")
_LONGEST_SUMMARY: Final = 1024
"""PagerDuty's limit."""
_MENTION: Final = re.compile(r"(?<![A-Za-z0-9])@")


def notice_id(subscription: Subscription, report_id: str) -> str:
    """The same for each try, and different for two subscriptions that share a target."""
    return "notice-" + hashlib.sha256(f"{subscription.name}/{report_id}".encode()).hexdigest()[:32]


def describe(failure: Result | Attempt) -> str:
    what = f"the target answered {failure.status}" if (failure.status or 0) >= 300 else str(failure.outcome)
    return f"{what}: {failure.detail[:200]}" if failure.detail else what


def is_wanted(subscription: Subscription, report: Report) -> bool:
    """A count adds nothing to an open incident, and could reopen one that has been resolved since."""
    is_repeat = report.standing == "repeat" and report.event in ENDED_BY_RECOVERY
    return not (subscription.format == "pagerduty" and is_repeat)


def with_routing_key(subscription: Subscription, target: Target) -> Target:
    """Only the target may read secrets, so it is left to put this one into the body."""
    secret = subscription.secret_routing_key
    return target | {"secret_routing_key": secret} if secret else target


def _fields_of(subscription: Subscription, report: Report) -> dict[str, Any]:
    return {
        "id": notice_id(subscription, report.id),
        "event": report.event,
        "at": format_time(int(report.at)),
        "subscription": subscription.name,
        "namespace": subscription.namespace,
        "job_id": report.job_id or None,
        "run_id": report.run_id or None,
        "owner": report.owner,
        "destination": report.destination or None,
        "count": report.count,
        "summary": report.summary,
        "next_step": report.next_step,
    }


def payload_of(subscription: Subscription, report: Report) -> Payload:
    text = json.dumps(_FORMATS[subscription.format](subscription, report))
    if subscription.parameters is None:
        return Payload(text)
    # In JSON only a string can hold a <, so the notice is escaped as part of one.
    return Payload(subscription.parameters.replace(NOTICE_PLACEHOLDER, json.dumps(text)[1:-1]))


def message_for_topic(namespace: str, report: Report) -> Notice:
    assert report.ending is not None
    return Notice(
        namespace=namespace,
        job_id=report.job_id,
        run_id=report.run_id,
        due_at=format_time(report.ending.due_at),
        owner=report.owner,
        state=report.ending.state,
        reason="missed" if report.ending.reason == "maintenance" else report.ending.reason,
        summary=report.summary,
        next_step=report.next_step,
        others=report.count - report.ending.count,
    )


def _lines(subscription: Subscription, report: Report) -> tuple[str, str, str]:
    one, many = _HEADLINES[report.event]
    headline = (one if report.count == 1 else many + ", most recently {job}").format(
        job=report.job_id,
        count=f"{report.count:,}",
        calling=f" calling {report.destination}" if report.destination else "",
    )
    owner = f", owner {report.owner}" if report.owner else ""
    return (
        f"{headline} (namespace {subscription.namespace}{owner})",
        report.summary,
        f"Next: {report.next_step}",
    )


def _for_slack(subscription: Subscription, report: Report) -> dict[str, Any]:
    text = html.escape("\n".join(_lines(subscription, report)), quote=False)
    # Slack needs a < for a mention. Services that copy its format also take a bare @channel.
    text = _MENTION.sub("@\N{ZERO WIDTH SPACE}", text)
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _for_teams(subscription: Subscription, report: Report) -> dict[str, Any]:
    # A TextRun takes no Markdown, unlike a TextBlock. It does expand {{DATE(...)}}.
    lines = [line.replace("{{", "{\N{ZERO WIDTH SPACE}{") for line in _lines(subscription, report)]
    runs = [{"type": "TextRun", "text": line} for line in lines]
    runs[0] |= {"weight": "bolder", "color": "good" if report.event in (*_GOOD_NEWS, "test") else "attention"}
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
    }
    kind = "application/vnd.microsoft.card.adaptive"
    return {"type": "message", "attachments": [{"contentType": kind, "contentUrl": None, "content": card}]}


def _for_pagerduty(subscription: Subscription, report: Report) -> dict[str, Any]:
    """A job has one incident, and all that were only counted share one."""
    is_counted = report.standing == "group" and report.event not in _GOOD_NEWS
    incident = f"duly/{subscription.namespace}/{COUNTED_JOBS if is_counted else report.job_id}"
    if report.event in _GOOD_NEWS:
        return {"routing_key": subscription.routing_key, "event_action": "resolve", "dedup_key": incident}
    headline, summary, _ = _lines(subscription, report)
    severity = (
        "error" if report.event in ENDED_BY_RECOVERY else "info" if report.event == "test" else "warning"
    )
    return {
        "routing_key": subscription.routing_key,
        "event_action": "trigger",
        # An incident that only a person resolves must not swallow the job's next failure.
        "dedup_key": incident if report.event in ENDED_BY_RECOVERY else f"{incident}/{report.event}",
        "client": "Duly",
        "payload": {
            "summary": f"{headline}. {summary}"[:_LONGEST_SUMMARY],
            "source": report.destination or "duly",
            "severity": severity,
            "timestamp": format_time(int(report.at)),
            "group": subscription.namespace,
            "class": report.event,
            "custom_details": _fields_of(subscription, report),
        },
    }


_FORMATS: Final = {"json": _fields_of, "slack": _for_slack, "teams": _for_teams, "pagerduty": _for_pagerduty}
