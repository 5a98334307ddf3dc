"""What callers do to subscriptions, beyond what they do to any named thing."""

from contextlib import nullcontext, suppress
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import outbox as outboxes
from duly.core.decisions.notices.text import NOTICE_PLACEHOLDER, payload_of, with_routing_key
from duly.core.decisions.why.voice import command_line
from duly.core.errors import BareSecret, Invalid
from duly.core.model.credentials import kept_key, with_kept
from duly.core.model.namespace.change import DULY
from duly.core.model.namespace.named_target import NamedTarget, name_in
from duly.core.model.namespace.subscription import (
    MOST_SUBSCRIPTIONS,
    NOTICE_TIMEOUT,
    Outbox,
    Report,
    Subscription,
)
from duly.core.model.spec import JobSpec
from duly.core.schedule.definition import Schedule
from duly.core.storage.frozen import replace
from duly.engine.operations.namespace.named import NamedThings, note_in_use, record_named, record_put
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Targets

_EXAMPLE: Final = f'{{"Message": "{NOTICE_PLACEHOLDER}"}}'


class Subscriptions:
    def __init__(self, context: Context, targets: Targets) -> None:
        self._context, self._targets = context, targets

    def put(
        self,
        wanted: Subscription,
        *,
        by: str = DULY,
        reverting: str | None = None,
        dry_run: bool = False,
        restoring: bool = False,
    ) -> tuple[Subscription, bool]:
        """Creates or replaces it, and says whether it is new. Notices that wait go to the new target."""
        context, everything = self._context, Subscription.all_in(wanted.namespace)
        with suppress(BareSecret) if restoring else nullcontext():
            self._check(wanted, may_be_missing=dry_run)

        def decide(draft: Draft) -> tuple[Subscription, bool]:
            old = context.table.refresh_or_reset(replace(wanted, created_at=draft.now))
            if not old.revision and len(list(context.table.each_row(everything))) >= MOST_SUBSCRIPTIONS:
                raise Invalid(
                    f"the namespace has {MOST_SUBSCRIPTIONS} subscriptions, which is the limit; delete one, "
                    "or send to a topic that has many subscribers",
                    "name",
                )
            target = with_kept(wanted.target, old.target if old.revision else None)
            key = kept_key(wanted.routing_key, target, old.routing_key if old.revision else None, old.target)
            stored = draft.put(
                replace(
                    wanted, target=target, routing_key=key, revision=old.revision, created_at=old.created_at
                )
            )
            record_put(context, draft, old, stored, by, reverting)
            if replace(stored, revision=old.revision) != old and (outbox := self.outbox(stored)).down_since:
                # That failure was the old settings', and the new ones need not wait out its backoff.
                outbox = replace(outbox, failures=0, down_since=None, last_error=None)
                draft.put(outbox) if outbox.sending else outboxes.settle(draft, outbox)
            return stored, not old.revision

        if not dry_run:
            note_in_use(context, wanted.namespace)
        result = transact(context, wanted.namespace, decide, dry_run=dry_run)
        context.cache.forget(everything)
        return result

    def get(self, namespace: str, name: str) -> Subscription:
        return NamedThings(self._context).get(Subscription, namespace, name)

    def delete(self, namespace: str, name: str, *, by: str = DULY) -> Subscription:
        """What it had yet to be told goes with it."""
        context, subscription = self._context, self.get(namespace, name)

        def decide(draft: Draft) -> None:
            if found := context.table.get(Subscription, subscription.key):
                record_named(context, draft, "deleted", by, found, None)
            for key in (subscription.key, Outbox(namespace=namespace, name=name).key):
                if row := context.table.row(key):
                    draft.delete(key, row.revision)

        transact(context, namespace, decide)
        context.cache.forget(Subscription.all_in(namespace))
        return subscription

    def outbox(self, subscription: Subscription) -> Outbox:
        blank = Outbox(namespace=subscription.namespace, name=subscription.name)
        return self._context.table.refresh_or_reset(blank)

    def test(self, subscription: Subscription) -> Outbox:
        """Queues a notice, since only an executor may call targets, and ends any wait for a retry."""
        id = self._context.ids.new()

        def decide(draft: Draft) -> Outbox:
            outbox = self.outbox(subscription)
            if not outbox.testing:
                outbox = replace(outbox, queue=(*outbox.queue, _test_report(subscription, id, draft.now)))
            return draft.put(outbox) if outbox.sending else outboxes.settle(draft, outbox)

        return transact(self._context, subscription.namespace, decide)

    def _check(self, subscription: Subscription, *, may_be_missing: bool) -> None:
        _check_routing_key(subscription)
        target = subscription.target
        if name := name_in(target):
            named = self._context.table.refresh(NamedTarget(namespace=subscription.namespace, name=name))
            if may_be_missing and not named.target:
                return  # A jobs file may be about to create it.
            target = named.resolve(target.get("path"))
        is_call, parameters = target.get("type") == "aws", subscription.parameters
        if is_call and NOTICE_PLACEHOLDER not in (parameters or ""):
            raise Invalid(
                f"an aws target needs the call's parameters, with the notice in one, as in {_EXAMPLE}",
                "parameters",
            )
        if parameters is not None and not is_call:
            raise Invalid("is only for an aws target; remove it", "parameters")
        if subscription.secret_routing_key and target.get("type") != "http":
            raise Invalid("is only for an http target; give routing_key", "secret_routing_key")
        target = with_routing_key(subscription, target)
        payload = payload_of(subscription, _test_report(subscription, "", 0))
        spec = JobSpec(schedule=Schedule(), target=target, payload=payload, timeout=NOTICE_TIMEOUT)
        try:
            self._targets.check(subscription.namespace, spec)
        except Invalid as error:
            if not error.field.startswith("payload"):
                raise
            if is_call:
                raise Invalid(error.cause, error.field.replace("payload", "parameters", 1)) from None
            raise Invalid(f"a notice {error.cause}", "target") from None


def _check_routing_key(subscription: Subscription) -> None:
    given = [name for name in ("routing_key", "secret_routing_key") if getattr(subscription, name)]
    if subscription.format != "pagerduty":
        if given:
            raise Invalid('is only for "format": "pagerduty"; set that, or remove it', given[0])
    elif len(given) != 1:
        raise Invalid(
            "pagerduty needs the integration's key; give either this or secret_routing_key", "routing_key"
        )


def _test_report(subscription: Subscription, id: str, now: float) -> Report:
    return Report(
        id=id,
        event="test",
        at=now,
        summary=f"The subscription {subscription.name} works.",
        next_step=command_line(subscription.namespace, "subscription", "show", subscription.name),
    )
