"""`duly doctor --deep`: checks on a real deployment what Duly otherwise takes from AWS's documents."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Final

from duly.cli.doctor import account
from duly.cli.doctor.checks import Check, check
from duly.cli.doctor.firing import Trial
from duly.cli.options import Common
from duly.client import ConfigurationError, DulyError
from duly.client.aws import stack_output
from duly.client.transport import is_loopback
from duly.wire.doctor import DOCTOR_NAMESPACE

_NEED_AWS: Final = ("lag", "SQS delay", "table", "alarm metrics")
_IDENTIFYING: Final = {
    "<arn>": re.compile(r"arn:aws[^\s\"']*"),
    "<url>": re.compile(r"https?://[^\s\"']*|[\w.-]+\.amazonaws\.[\w.]+"),
    "<account>": re.compile(r"(?<!\d)\d{12}(?!\d)"),
}


def checks(common: Common, stack: str, patience: float) -> list[Check]:
    session, client = common.session, common.client.with_namespace(DOCTOR_NAMESPACE)
    output: Callable[[str], str] = partial(stack_output, session, stack)
    emulated = is_loopback(client.url)
    place = "an emulator" if emulated else session.region_name
    found = [Check("deployment", "ok", f"checked by duly {version('duly')} on {place}")]
    try:
        trial = Trial(client, session, output("DoctorQueueUrl"))
    except DulyError as error:
        return [*found, Check("deep", "failed", f"{error} --deep needs a stack of this version")]
    try:
        found.append(check("test jobs", lambda: trial.run(patience)))
        if found[-1].status == "ok":
            looks = {
                "lag": trial.lag,
                "SQS delay": trial.delay,
                "retry": trial.retry,
                "callback": trial.callback,
            }
            found += [check(name, look) for name, look in looks.items()]
    finally:
        found.append(check("clean-up", trial.clean_up))
    with suppress(ConfigurationError):
        found.append(check("API keys", partial(account.bad_key, output("ApiKeysUrl"))))
    found += [
        check("unsigned call", lambda: account.unsigned(client.url)),
        check("namespace grant", lambda: account.grant(client.url, session, output)),
        check("table", lambda: account.table(session, output("TableName"))),
        check("alarm metrics", lambda: account.metrics(session, output("AlarmPrefix"), wait=not emulated)),
    ]
    return [
        Check(each.name, "skipped", f"an emulator cannot show this; it gave: {each.detail}")
        if emulated and each.name in _NEED_AWS
        else each
        for each in found
    ]


def anonymous(found: Sequence[Check]) -> list[Check]:
    """AWS's errors name the account and the caller, and this report is meant to be shared."""

    def hide(text: str) -> str:
        for stand_in, pattern in _IDENTIFYING.items():
            text = pattern.sub(stand_in, text)
        return text

    return [replace(each, detail=hide(each.detail)) for each in found]
