"""Booking turns in the ledgers of a namespace's gates."""

from collections.abc import Sequence
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import TURN_TOLERANCE, Booking, Rates, first_free, is_slow
from duly.core.model.flow import Flow
from duly.core.model.gate import GateId, Ledger
from duly.core.model.namespace.settings import Namespace
from duly.engine.store.context import Context
from duly.engine.store.transactions import commit, new_draft, transact
from duly.ports import Unavailable

OFFER_LIFE: Final = 2
"""Seconds after its moment by which an offered turn has been booked by its executor, or is free again."""


class Ledgers:
    """The ledgers that one draft books turns in, ahead of time. Call `save` at the end.

    A slow rate's turn is only an offer, kept in a second ledger so that no two runs get the same one.
    """

    def __init__(self, context: Context, draft: Draft, namespace: str) -> None:
        self._context, self._draft, self._namespace = context, draft, namespace
        self._bookings: dict[tuple[GateId, bool], Booking] = {}

    def first_free(self, rates: Rates, wake: float) -> float:
        return first_free([*self._booked(rates), *self._ahead(rates)], wake)

    def first_unused(self, rates: Rates, wake: float) -> float:
        """If no turn that has been offered is taken up."""
        return first_free(self._booked(rates), wake)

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
        return [self._booking(gate, rate, offers=False) for gate, rate in rates.items()]

    def _ahead(self, rates: Rates) -> list[Booking]:
        return [self._booking(gate, rate, offers=_is_offered(gate, rate)) for gate, rate in rates.items()]

    def _booking(self, gate: GateId, rate: float, *, offers: bool) -> Booking:
        if (gate, offers) not in self._bookings:
            blank, now = (
                Ledger(namespace=self._namespace, kind=gate.kind, name=gate.name or None, offers=offers),
                self._draft.now,
            )
            ledger = self._context.table.refresh_or_reset(blank)
            if ledger.rate not in (0, rate) and gate.kind == "limit" and not offers:
                self._confirm(gate.name, rate)
            booking = self._bookings[gate, offers] = Booking(ledger, rate, now)
            if offers:
                booking.forget_before(now - OFFER_LIFE)
            elif ledger.revision and not ledger.rate and gate.kind == "limit":
                booking.take_all_in_doubt(now)
            elif _is_offered(gate, rate):
                booking.keep_last_start(now)
        return self._bookings[gate, offers]

    def _confirm(self, name: str, rate: float) -> None:
        """Another rate starts the ledger afresh, and one from a stale cache would wipe out the true one."""
        blank = Flow(namespace=self._namespace, name=name) if name else Namespace(name=self._namespace)
        found: Flow | Namespace = self._context.table.refresh(blank)
        if found.rate != rate:
            self._context.cache.forget(blank.key)
            raise Unavailable("the rate has just changed")


def _is_offered(gate: GateId, rate: float) -> bool:
    """Only a limit's turns can be booked as an attempt starts."""
    return gate.kind == "limit" and is_slow(rate)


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
