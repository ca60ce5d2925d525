"""A run's budget: money is reserved before each call, and what the call did not cost is released."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple, Protocol
from uuid import uuid4

import anyio

from goldgate_worker import telemetry
from goldgate_worker.gateway.budget_ledger import BudgetLedger, RouteCosts
from goldgate_worker.util import TrialError

_POLL_INTERVAL_S = 0.02


class ReservationRequest(NamedTuple):
    route_id: str
    max_usd: float
    min_usd: float
    """The smallest reservation that the call can start with. Both amounts are raised to the route's highest cost."""
    is_estimate: bool = False
    """Whether `max_usd` is an estimate and not an upper bound."""
    max_in_flight: int | None = None
    """The limit on the route's concurrent calls, over all processes."""


class Settlement(NamedTuple):
    """The outcome of one call. The default is a call that was not billed."""

    charged_usd: float = 0
    reported_usd: float = 0
    """The cost that the call reported, which can raise the route's highest cost."""
    is_cost_unknown: bool = False
    """The call is charged at least the route's highest cost, and the difference whenever that cost rises."""
    is_sample: bool = False
    """The call counts as a completed one in the route's slow start."""
    input_tokens: int = 0


class Reservation(NamedTuple):
    id: str
    route_id: str
    amount_usd: float
    available_usd: float
    """`amount_usd` plus the part of the budget that was neither spent nor reserved."""


class ReservationResult(NamedTuple):
    reserved_usd: float | None
    """None if nothing was reserved."""
    has_other_reservations: bool
    """Whether other calls are in flight. They may release part of their reservations."""
    available_usd: float


class WorkerIdentity(NamedTuple):
    """Identifies a fleet worker to the budget, so that its reservations end when its lease does."""

    workers_key: str
    """The Redis sorted set of the workers that have a lease."""
    worker_id: str


class BudgetStore(Protocol):
    """Atomic storage for one run's reservations and charges."""

    async def try_reserve(self, reservation_id: str, request: ReservationRequest) -> ReservationResult:
        """Reserve `max_usd` if available. With no call in flight, reserve the remainder if it covers `min_usd`."""

    async def settle(self, reservation_id: str, route_id: str, settlement: Settlement) -> None:
        """Replace a reservation with its charge."""

    async def get_route_costs(self, route_id: str) -> RouteCosts:
        """Return what all processes have observed of the route's costs in this run."""


class LocalBudgetStore:
    """A `BudgetStore` for a single process, persisted in a `BudgetLedger`."""

    def __init__(self, ledger: BudgetLedger, run_id: str, budget_usd: float, spent_usd: float) -> None:
        self._ledger, self._run_id = ledger, run_id
        self._budget_usd, self._spent_usd = budget_usd, max(spent_usd, ledger.get_charged_usd(run_id))
        self._route_costs = defaultdict(RouteCosts, ledger.get_route_costs(run_id))
        self._reservations: dict[str, ReservationRequest] = {}
        self._batch_usd = ledger.get_batch_usd(run_id)

    def set_batch_charge(self, total_usd: float) -> float:
        """Replace the charge for all of the run's batches, which is idempotent, and return the unspent budget."""
        self._spent_usd += total_usd - self._batch_usd
        self._batch_usd = total_usd
        self._save_charges()
        return self._budget_usd - self._spent_usd

    async def try_reserve(self, reservation_id: str, request: ReservationRequest) -> ReservationResult:
        reservations, max_observed_usd = self._reservations.values(), self._route_costs[request.route_id].max_usd
        total_reserved_usd = sum(
            max(reservation.max_usd, self._route_costs[reservation.route_id].max_usd) for reservation in reservations
        )
        available_usd = self._budget_usd - self._spent_usd - total_reserved_usd
        has_other_reservations = bool(reservations)
        required_usd = max(request.max_usd if has_other_reservations else request.min_usd, max_observed_usd)
        in_flight_count = sum(reservation.route_id == request.route_id for reservation in reservations)
        if available_usd < required_usd or (request.max_in_flight and in_flight_count >= request.max_in_flight):
            return ReservationResult(None, has_other_reservations, available_usd)
        reserved_usd = min(max(request.max_usd, max_observed_usd), available_usd)
        self._reservations[reservation_id] = request._replace(max_usd=reserved_usd)
        self._save_charges()
        return ReservationResult(reserved_usd, has_other_reservations, available_usd)

    async def settle(self, reservation_id: str, route_id: str, settlement: Settlement) -> None:
        del self._reservations[reservation_id]
        costs = self._route_costs[route_id]
        increase_usd = max(settlement.reported_usd - costs.max_usd, 0)
        self._spent_usd += increase_usd * costs.unknown_count
        costs.max_usd = max(costs.max_usd, settlement.reported_usd)
        self._spent_usd += max(settlement.charged_usd, costs.max_usd if settlement.is_cost_unknown else 0)
        costs.unknown_count += settlement.is_cost_unknown
        if settlement.is_sample:
            costs.sample_count += 1
            costs.max_input_tokens = max(costs.max_input_tokens, settlement.input_tokens)
        self._save_charges()

    async def get_route_costs(self, route_id: str) -> RouteCosts:
        return replace(self._route_costs[route_id])

    def _save_charges(self) -> None:
        """Store the state that a resumed run starts from if this process dies now, with its calls in flight lost."""
        charged_usd = self._spent_usd
        route_costs = {route_id: replace(costs) for route_id, costs in self._route_costs.items()}
        for reservation in self._reservations.values():
            costs = route_costs[reservation.route_id]
            charged_usd += max(0 if reservation.is_estimate else reservation.max_usd, costs.max_usd)
            costs.unknown_count += reservation.is_estimate
        self._ledger.save_charges(self._run_id, charged_usd, route_costs, self._batch_usd)


class Budget:
    """Enforces a run's `limits.budget_usd` by queueing calls until their cost can be reserved."""

    def __init__(self, budget_usd: float, store: BudgetStore) -> None:
        self.limit_usd, self.store = budget_usd, store
        # One FIFO lock per route, so that a reviewer's slow start does not block the judge's calls.
        self._route_locks: dict[str, anyio.Lock] = defaultdict(lambda: anyio.Lock(fast_acquire=True))

    async def reserve(self, route_id: str, build_request: Callable[[], Awaitable[ReservationRequest]]) -> Reservation:
        """Reserve money for one call, waiting for other calls to settle. Raises TrialError if the budget is spent."""
        reservation_id, route_lock = uuid4().hex, self._route_locks[route_id]
        if not route_lock.locked():
            result = await self.store.try_reserve(reservation_id, await build_request())
            if result.reserved_usd is not None:
                return Reservation(reservation_id, route_id, result.reserved_usd, result.available_usd)
        with telemetry.start_span("wait for budget"):
            async with route_lock:
                while True:
                    result = await self.store.try_reserve(reservation_id, await build_request())
                    if result.reserved_usd is not None:
                        return Reservation(reservation_id, route_id, result.reserved_usd, result.available_usd)
                    if not result.has_other_reservations:
                        raise TrialError(
                            f"the budget is spent: limits.budget_usd (${self.limit_usd:g}) cannot cover another call;"
                            " a call whose cost is unknown is charged its maximum cost; raise the limit"
                        )
                    await anyio.sleep(_POLL_INTERVAL_S)

    async def settle(self, reservation: Reservation, settlement: Settlement) -> None:
        await self.store.settle(reservation.id, reservation.route_id, settlement)
