"""Booking turns in the ledgers of a namespace's quota and of its flows."""

import math
from collections.abc import Sequence
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import TURN_TOLERANCE, Booking, Rates, first_free, is_slow
from duly.core.model.flow import Flow, Ledger
from duly.core.model.namespace.settings import Namespace
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import commit, new_draft, transact
from duly.ports import Unavailable

OFFER_LIFE: Final = 2
"""Seconds after its moment by which an offered turn has been booked by its executor, or is free again."""


def rates_for(context: Context, namespace: str, flow: str | None) -> Rates:
    rates: dict[str | None, float | None] = {None: reads.namespace(context, namespace).rate}
    if flow is not None:
        found = reads.cached(context, Flow(namespace=namespace, name=flow))
        rates[flow] = None if found.paused else found.rate
    return {name: rate for name, rate in rates.items() if rate}


class Ledgers:
    """The ledgers that one draft books turns in, ahead of time. Call `save` at the end.

    A slow rate's turn is only an offer, kept in a second ledger so that no two runs get the same one.
    """

    def __init__(self, context: Context, draft: Draft, namespace: str) -> None:
        self._context, self._draft, self._namespace = context, draft, namespace
        self._bookings: dict[str | None, Booking] = {}

    def first_free(self, rates: Rates, wake: float) -> float:
        return first_free([*self._booked(rates), *self._ahead(rates)], wake)

    def book(self, rates: Rates, wake: float, horizon: float) -> float | None:
        """The first free moment from `wake` on, unless it lies beyond `horizon`."""
        if (time := self.first_free(rates, wake)) > horizon:
            return None
        for booking in self._ahead(rates):
            booking.take(time)
        return time

    def give_back(self, rates: Rates, time: float) -> None:
        for booking in self._ahead(rates):
            booking.give_back(time)

    def book_start(self, rates: Rates, wake: float) -> bool:
        """For an attempt that starts in this draft, and was meant to start at `wake`."""
        bookings, now = self._booked(rates), self._draft.now
        # Booked at `wake` if that is still good, so that a few late milliseconds do not void the next offer.
        time = first_free(bookings, wake if 0 <= now - wake <= TURN_TOLERANCE else now)
        if round(time, 3) > now + 0.001:
            return False
        for booking in bookings:
            booking.take(time)
        return True

    def save(self) -> None:
        for booking in self._bookings.values():
            if booking.changed:
                self._draft.put(booking.ledger())

    def _booked(self, rates: Rates) -> list[Booking]:
        return [self._booking(name, rate) for name, rate in rates.items()]

    def _ahead(self, rates: Rates) -> list[Booking]:
        return [
            self._offers(name, rate) if is_slow(rate) else self._booking(name, rate)
            for name, rate in rates.items()
        ]

    def _offers(self, name: str | None, rate: float) -> Booking:
        # No flow's name has a slash.
        offers = self._booking(f"{name or ''}/offers", rate)
        offers.forget_before(self._draft.now - OFFER_LIFE)
        return offers

    def _booking(self, name: str | None, rate: float) -> Booking:
        if name not in self._bookings:
            ledger = self._context.table.refresh(Ledger(namespace=self._namespace, flow=name))
            of_a_limit = "/" not in (name or "")
            if ledger.rate not in (0, rate) and of_a_limit:
                self._confirm(name, rate)
            self._bookings[name] = Booking(ledger, rate, self._draft.now)
            if is_slow(rate) and of_a_limit:
                self._bookings[name].keep_last_start(self._draft.now)
        return self._bookings[name]

    def _confirm(self, name: str | None, rate: float) -> None:
        """Another rate starts the ledger afresh, and one from a stale cache would wipe out the true one."""
        blank = Flow(namespace=self._namespace, name=name) if name else Namespace(name=self._namespace)
        found: Flow | Namespace = self._context.table.refresh(blank)
        if found.rate != rate:
            self._context.cache.forget(blank.key)
            raise Unavailable("the rate has just changed")


def book_turns(
    context: Context, namespace: str, wanted: Sequence[tuple[Rates, float, float]]
) -> list[float | None]:
    """Takes the arguments of `Ledgers.book` for each run, and books all of the turns in one commit."""

    def decide(draft: Draft) -> list[float | None]:
        ledgers = Ledgers(context, draft, namespace)
        times = [ledgers.book(rates, max(wake, draft.now), horizon) for rates, wake, horizon in wanted]
        ledgers.save()
        return times

    return transact(context, namespace, decide)


def give_back(context: Context, namespace: str, unused: Sequence[tuple[Rates, float]]) -> None:
    """One try only: after a lost reply, a second could free a turn that has been booked again."""
    draft = new_draft(context, namespace)
    ledgers = Ledgers(context, draft, namespace)
    for rates, time in unused:
        ledgers.give_back(rates, time)
    ledgers.save()
    commit(context, draft)


def pace(context: Context, namespace: str, count: int, rate: float) -> list[float]:
    """Delays for that many redrives, behind those that the namespace has already asked for."""
    now = context.clock.now()
    times = book_turns(context, namespace, [({"/redrive": rate}, now, math.inf)] * count)
    return [time - now for time in times if time]
