"""Records the unreleased stored format: `python -m tests.formats.sample`. A released one never changes."""

import dataclasses
import json
import sys
from contextlib import suppress
from pathlib import Path

from duly.adapters.items import to_item, to_row
from duly.core.model.audit import AuditRound, ShardCount
from duly.core.model.delivery import Result
from duly.core.model.executor_status import ExecutorStatus
from duly.core.model.flow import Flow
from duly.core.model.job import JobRef
from duly.core.model.messages import Dispatch, Tick
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.declaration import Declaration
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.namespace.named_target import NamedTarget
from duly.core.model.namespace.settings import Namespace, NamespaceCopy
from duly.core.model.namespace.subscription import Subscription, notice_row_of
from duly.core.model.spec import Payload, Retry
from duly.core.model.timer import AuditorProgress
from duly.core.schedule.times import DAY
from duly.core.storage.codec import Unreadable
from duly.core.storage.formats import FORMAT
from duly.core.storage.rows import Key
from duly.engine.operations.api_keys import ApiKeys
from duly.engine.signing import rotate_signing_key
from tests.compatibility import release, shapes
from tests.support.world import START, World

FOLDER = Path(__file__).parent


def load(format):
    """The items and messages as they were stored, and under `meaning` what the code of that day read."""
    stored, meaning = (
        json.loads((FOLDER / f"format-{format}{part}.json").read_text(encoding="utf-8"))
        for part in ("", ".meaning")
    )
    return stored | {"meaning": meaning}


def save(name, document):
    """One line for each row or class, so that a diff is short."""

    def lines(value):
        if isinstance(value, dict):
            members = (f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in value.items())
            return "{\n" + ",\n".join(members) + "\n }"
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"  {json.dumps(each)}" for each in value) + "\n ]"
        return json.dumps(value)

    body = ",\n".join(f" {json.dumps(key)}: {lines(value)}" for key, value in document.items())
    (FOLDER / name).write_text(f"{{\n{body}\n}}\n", encoding="utf-8")


def record_in(row):
    readings = []
    for kind in shapes.kinds("Record").values():
        with suppress(Unreadable):
            readings.append(kind.from_row(row))
    (record,) = readings
    return record


def meaning_of(stored):
    records = [record_in(to_row(item)) for item in stored["items"]]
    messages = [shapes.kinds("Message")[kind].from_body(body) for kind, body in stored["messages"].items()]
    return {
        name: [[type(each).__name__, shapes.values(each)] for each in decoded]
        for name, decoded in {"rows": records, "messages": messages}.items()
    }


def busy_world():
    """Stopped with something under way of every kind."""
    world = World()
    failing = ("retrying", "dead", "queued")
    world.answer = lambda d: Result("error", 503, "busy") if d.job_id in failing else Result("succeeded", 200)
    world.named.put(Namespace(name="default", rate=100, min_interval=5, retention=40 * DAY))
    world.named.put(Calendar(namespace="default", name="holidays", dates=("2027-12-25",)))
    world.named.put(Flow(namespace="default", name="exports", rate=10, concurrency=1))
    world.put("catching-up", every=20, end=START + 600, missed="all")
    world.put("missed", every=100, end=START + 600, missed="skip")
    world.outage(698)
    rotate_signing_key(world.context, "default")
    rotate_signing_key(world.context, "default")

    soon, slowly = int(world.now), Retry(backoff=60)
    world.put(
        "one-off", at=soon + 25, payload=Payload('{"n":12345678901234567890123456789012345678901,"":"🙂"}')
    )
    world.put("large", at=soon + 300, payload=Payload("x" * 1200, is_json=False), priority="high")
    world.put("cron", cron="15 10 * * *", timezone="Europe/Berlin", exclude="holidays", tags={"team": "a"})
    world.named.put(
        Calendar(namespace="default", name="closed", dates=("2027-06-30",), weekdays=("SAT", "SUN"))
    )
    world.put(
        "moving", rrule="FREQ=DAILY;BYHOUR=8;BYMINUTE=13", count=1, exclude="closed", on_excluded="previous"
    )
    auth = {"type": "oauth2", "token_url": "https://example.com/token", "credentials_in": "header"}
    auth |= {"client_id": "duly", "client_secret": "crm/secret"}
    crm = {"type": "http", "url": "https://example.com/crm", "method": "POST"}
    world.named.put(NamedTarget(namespace="default", name="crm", target=crm))
    world.put("named", at=soon + 30, target={"type": "named", "name": "crm", "path": "/remind"})
    world.put("oauth", at=soon + 30, target=crm | {"auth": auth})
    world.put(
        "any-call",
        at=soon + 30,
        target={"type": "aws", "service": "ecs", "action": "RunTask", "region": "eu-west-1"},
        payload=Payload('{"taskDefinition":"export","startedBy":"<duly.job_id>"}'),
        template=True,
    )
    world.put("paused", every=60, paused=True)
    world.put("retrying", at=soon, retry=slowly, owner="billing@example.com")
    world.put("dead", every=5, end=soon + 10, retry=Retry(max_attempts=1))
    world.put("queued", every=5, end=soon + 10, overlap="queue", retry=slowly)
    world.put("working", at=soon, flow="exports", completion="callback", timeout=DAY, heartbeat_timeout=60)
    world.put("held", at=soon + 1, flow="exports")
    world.put("deleted", every=5)
    world.named.put(Subscription(namespace="default", name="team", target={"type": "noop"}, prefix="dead"))
    # So that the last event is still to be collected.
    world.lose = lambda m: isinstance(m, Dispatch) and m.wake >= soon + 10 and notice_row_of(m.job, m.run_id)
    world.advance(12)
    token = next(a.delivery.callback_token for a in world.arrivals if a.delivery.job_id == "working")
    world.callbacks.heartbeat(token, '{"row":7}')
    world.jobs.delete(JobRef("default", "deleted"), by="tester")
    world.runs.trigger(JobRef("default", "paused"), "key")
    status = ExecutorStatus(lane="long", id="a", started_at=soon, ends_at=soon + 900, in_flight=3, room=400)
    world.context.table.replace(status)
    listed = world.store.get(Namespace(name="default").key)
    world.context.table.replace(NamespaceCopy.of("default", listed, soon))
    world.named.spread_job_index("other", 4)
    world.context.table.replace(AuditorProgress(position=Key("job#default#cron", "job")))
    under_way = AuditRound(started_at=soon, position=Key("shards", "0000"), rows=7, occupied_shards=(0,))
    world.context.table.replace(under_way)
    world.context.table.replace(ShardCount(count=1, since=soon))
    world.context.table.replace(Declaration(namespace="default", path="flows/exports", owner="cdk:App/Flow"))
    over = Maintenance(namespace="other", since=soon - 90, until=soon - 60)
    world.context.table.replace(over.started(soon, "tester", "upgrade", soon + 60))
    ApiKeys(world.context).create("default", "shop", "manage", valid_until=soon + DAY, by="tester")
    return world, token


if __name__ == "__main__":
    if FORMAT <= release.FORMAT:
        sys.exit(
            f"Format {FORMAT} is released. Add `{FORMAT + 1}: {{}}` to UPGRADES in core/storage/formats.py."
        )
    world, token = busy_world()
    dispatch = next(message for message in world.sent if message.job.id == "one-off")
    sample = {
        "taken_at": world.now,
        "callback_token": token,
        "messages": {"Tick": Tick(shard=0, at=int(world.now)).to_body(), "Dispatch": dispatch.to_body()},
        "notice": dataclasses.asdict(world.notices[0]),
        "items": [to_item(row) for _, row in sorted(world.store.rows.items())],
    }
    save(f"format-{FORMAT}.json", sample)
    save(f"format-{FORMAT}.meaning.json", {"shape": shapes.shape()} | meaning_of(sample))
    print(f"Recorded format {FORMAT} in {FOLDER}.")
