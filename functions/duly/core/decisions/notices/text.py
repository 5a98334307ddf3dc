"""The body of a notice, in each format."""

import hashlib
import html
import json
import re
from collections.abc import Mapping
from typing import Any, Final

from duly.core.model.messages import Notice
from duly.core.model.namespace.subscription import Report, Subscription
from duly.core.model.spec import Payload
from duly.core.schedule.times import format_time

NOTICE_PLACEHOLDER: Final = "<duly.notice>"
_HEADLINES: Final = {
    "failing": ("{job} is failing", "Jobs{calling} began to fail {count} more times"),
    "recovered": ("{job} has recovered", "Jobs{calling} recovered {count} more times"),
    "failed": ("A run of {job} failed", "{count} runs{calling} failed"),
    "missed": ("A run of {job} was missed", "{count} runs{calling} were missed"),
    "skipped": ("A run of {job} was skipped", "{count} runs{calling} were skipped"),
    "test": ("This is a test", ""),
}
_MENTION: Final = re.compile(r"(?<![A-Za-z0-9])@")


def notice_id(subscription: Subscription, report_id: str) -> str:
    """The same for each try, and different for two subscriptions that share a target."""
    return "notice-" + hashlib.sha256(f"{subscription.name}/{report_id}".encode()).hexdigest()[:32]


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
    fields = _fields_of(subscription, report)
    text = json.dumps(_for_slack(fields) if subscription.format == "slack" else fields)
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
        reason=report.ending.reason,
        summary=report.summary,
        next_step=report.next_step,
        others=report.count - report.ending.count,
    )


def _for_slack(fields: Mapping[str, Any]) -> dict[str, Any]:
    one, many = _HEADLINES[fields["event"]]
    headline = (one if fields["count"] == 1 else many + ", most recently {job}").format(
        job=fields["job_id"],
        count=f"{fields['count']:,}",
        calling=f" calling {fields['destination']}" if fields["destination"] else "",
    )
    owner = f", owner {fields['owner']}" if fields["owner"] else ""
    lines = (
        f"{headline} (namespace {fields['namespace']}{owner})",
        fields["summary"],
        f"Next: {fields['next_step']}",
    )
    # Slack needs a < for a mention. Services that copy its format also take a bare @channel.
    text = _MENTION.sub("@\N{ZERO WIDTH SPACE}", html.escape("\n".join(lines), quote=False))
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
