"""The entry point for every paid call: reserve budget, acquire a rate-limit permit, call, settle and retry."""

from asyncio import get_running_loop
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from math import inf

import anyio

from goldgate_worker import telemetry
from goldgate_worker.config import Limits, Price, parse_model_name
from goldgate_worker.domain import Usage, UsageContext
from goldgate_worker.gateway.attempt import Attempt, LostReplyError, Route, TokenEstimate, has_reply, is_throttle_error
from goldgate_worker.gateway.budget import Budget, LocalBudgetStore, WorkerIdentity
from goldgate_worker.gateway.circuit_breaker import CircuitBreaker, RetryState
from goldgate_worker.gateway.pricing import ModelPricing, find_model_pricing
from goldgate_worker.gateway.quota import QuotaAmounts
from goldgate_worker.gateway.rate_limiter import CallSize
from goldgate_worker.gateway.reservations import RouteBudget
from goldgate_worker.gateway.shared_resources import SharedResources
from goldgate_worker.gateway.token_counting import TokenCounting, find_token_counting
from goldgate_worker.util import FatalError, TransientError

# Settlement is shielded from cancellation, but must not delay Ctrl-C when Redis is unreachable.
_SETTLE_TIMEOUT_S = 0.5
_LEASE_MARGIN_S = 30


@dataclass(slots=True)
class _RouteState:
    """The state of one route in one run."""

    route: Route
    rates: QuotaAmounts
    counting: TokenCounting
    pricing: ModelPricing | None
    breaker: CircuitBreaker
    budget: RouteBudget | None


class Gateway:
    """Applies the budget, rate limits, timeout and retries to the provider calls of one run.

    The rate limiters belong to `shared_resources`, so other runs share them.
    """

    def __init__(
        self,
        run_id: str,
        limits: Limits,
        prices: Mapping[str, Price],
        shared_resources: SharedResources,
        spent_usd: float = 0,
        worker_identity: WorkerIdentity | None = None,
    ) -> None:
        self._shared_resources, self.budget_usd = shared_resources, limits.budget_usd
        self._run_id, self._limits, self._prices = run_id, limits, prices
        self._route_states: dict[Route, _RouteState] = {}
        self._budget = None
        if limits.budget_usd:
            budget_store = shared_resources.create_budget_store(
                run_id, limits.budget_usd, spent_usd, limits.timeout_s + _LEASE_MARGIN_S, worker_identity
            )
            self._budget = Budget(limits.budget_usd, budget_store)

    async def call[T](
        self,
        route: Route,
        estimate: TokenEstimate,
        usage_context: UsageContext,
        make_attempt: Callable[[Attempt], Awaitable[T]],
    ) -> T:
        """Call `make_attempt` until it succeeds, retrying on TransientError, and return its result.

        Each attempt is added to `usage_context.usage`, whatever its outcome. Raises TrialError if the budget or the
        retries are exhausted, and FatalError if the route's circuit breaker is open.
        """
        route_state = self._route_states.get(route) or self._add_route(route)
        retry_state = RetryState()
        while True:
            try:
                try:
                    return await self._run_attempt(route_state, estimate, usage_context, make_attempt)
                except TransientError as error:
                    error_type = "refused" if error.is_rate_limited else "transient"
                    telemetry.record_metric("errors", 1, {"error.type": error_type})
                    if not error.is_rate_limited:
                        await anyio.sleep(route_state.breaker.record_failure(retry_state, error))
            except FatalError as error:
                raise route_state.breaker.trip(str(error)) from None

    def set_batch_charge(self, total_usd: float) -> float:
        """Set the part of a local run's spending that is in batches, and return the budget that remains."""
        store = self._budget and self._budget.store
        return store.set_batch_charge(total_usd) if isinstance(store, LocalBudgetStore) else inf

    def _add_route(self, route: Route) -> _RouteState:
        pricing, breaker = find_model_pricing(route.model, self._prices, route.service), CircuitBreaker(route)
        budget = RouteBudget(self._budget, route, pricing, breaker) if self._budget else None
        rates = self._limits.get_rates_per_second(route.model)
        counting = find_token_counting(route.model, route.service)
        route_state = self._route_states[route] = _RouteState(route, rates, counting, pricing, breaker, budget)
        return route_state

    async def _run_attempt[T](
        self,
        route_state: _RouteState,
        estimate: TokenEstimate,
        usage_context: UsageContext,
        make_attempt: Callable[[Attempt], Awaitable[T]],
    ) -> T:
        breaker, limiter = route_state.breaker, self._shared_resources.get_rate_limiter(route_state.route.name)
        breaker.raise_if_open()
        attempt, budget, reservation = Attempt(estimate.max_output_tokens, Usage()), route_state.budget, None
        if budget:
            reservation = await budget.reserve(estimate)
            attempt.max_output_tokens = budget.get_affordable_tokens(estimate, reservation)
            attempt.available_usd = reservation.available_usd
        permit, exception = None, None
        try:
            permit = await limiter.acquire(
                self._run_id,
                usage_context.tenant,
                usage_context.rate_limit_share,
                route_state.rates,
                CallSize(estimate.input_tokens, attempt.max_output_tokens, route_state.counting),
                breaker.raise_if_open,
            )
            return await self._run_with_timeout(breaker, attempt, make_attempt)
        except BaseException as error:
            exception = error
            raise
        finally:
            if permit:
                _record_usage(route_state, usage_context, attempt, exception)
            is_cancelled = exception is not None and not isinstance(exception, Exception)
            with anyio.move_on_after(_SETTLE_TIMEOUT_S, shield=True) if is_cancelled else nullcontext():
                if budget and reservation:
                    await budget.settle(reservation, estimate, attempt if permit else None, exception)
                if permit:
                    await limiter.settle(permit, attempt, exception, self._limits.timeout_s)

    async def _run_with_timeout[T](
        self, breaker: CircuitBreaker, attempt: Attempt, make_attempt: Callable[[Attempt], Awaitable[T]]
    ) -> T:
        loop = get_running_loop()
        started_at = loop.time()
        breaker.in_flight_count += 1
        # The scope has no deadline of its own: the SDKs take a slower path when they detect one, in order to plan
        # retries, although their retries are disabled.
        scope = anyio.CancelScope()
        timer = loop.call_later(self._limits.timeout_s, scope.cancel)
        try:
            with scope:
                return await make_attempt(attempt)
            raise LostReplyError(f"no reply within limits.timeout_s ({self._limits.timeout_s:g} s)")
        finally:
            timer.cancel()
            breaker.in_flight_count -= 1
            attempt.elapsed_s = loop.time() - started_at
            attempt.has_invalid_usage = attempt.usage.discard_invalid_values()


def _record_usage(
    route_state: _RouteState, usage_context: UsageContext, attempt: Attempt, exception: BaseException | None
) -> None:
    """Price an attempt, add it to `usage_context.usage` and the metrics, and report a success to the breaker."""
    usage = attempt.usage
    # A throttled review still counts if some of its own calls were already billed.
    if is_throttle_error(exception) and usage == Usage():
        return
    usage.calls = 1
    if has_reply(exception):
        route_state.breaker.record_success()
        # Only attempts with a reply count towards the reviewer's latency.
        usage.seconds = attempt.elapsed_s
    if usage.cost_usd is None and route_state.pricing and (usage.input_tokens or usage.output_tokens):
        token_counts = usage.input_tokens, usage.output_tokens, usage.cached_tokens, attempt.cache_write_tokens
        usage.cost_usd = route_state.pricing.compute_cost_usd(*token_counts)
    usage_context.usage.add(usage)
    record_usage_metrics(route_state.route, usage_context.tenant, usage)


def record_usage_metrics(route: Route, tenant: str, usage: Usage) -> None:
    if not telemetry.is_enabled():
        return
    provider, model_name = parse_model_name(route.model or "")
    attributes = {
        "goldgate.tenant": tenant,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model_name or route.model,
    }
    telemetry.record_metric("tokens", usage.input_tokens, attributes | {"gen_ai.token.type": "input"})
    telemetry.record_metric("tokens", usage.output_tokens, attributes | {"gen_ai.token.type": "output"})
    if usage.cost_usd is not None:
        telemetry.record_metric("cost_usd", usage.cost_usd, attributes)
