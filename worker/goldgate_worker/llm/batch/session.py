"""One run's batched calls: each is answered from the journal, or is queued while its trial is deferred."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from goldgate_worker import telemetry
from goldgate_worker.config import Endpoint
from goldgate_worker.domain import Job, Manifest, Progress, UsageContext
from goldgate_worker.gateway import Gateway, ModelPricing, TokenEstimate, record_usage_metrics
from goldgate_worker.llm.batch.journal import FAILED_STATUS, BatchJournal, RequestRecord
from goldgate_worker.llm.batch.replay import BatchTrial, current_batch_trial
from goldgate_worker.llm.chat import ChatRequest
from goldgate_worker.llm.chat_tracing import trace_request, trace_response
from goldgate_worker.llm.model_target import ModelTarget, ParsedResponse
from goldgate_worker.llm.sdk.sender import HttpResponse
from goldgate_worker.util import (
    FatalError,
    TransientError,
    TrialDeferred,
    TrialError,
    compute_fingerprint,
    compute_sha256,
    format_count,
)
lazy from goldgate_worker.llm.batch.dispatcher import BatchDispatcher

MAX_SUBMISSIONS = 3
"""The number of batches in which one request may expire or fail transiently."""
_MIN_POLL_INTERVAL_S, _MAX_POLL_INTERVAL_S = 0.05, 60
# The poll interval as a fraction of the time waited so far.
_POLL_INTERVAL_RATIO = 0.25


class BatchSession:
    def __init__(self, journal: BatchJournal, manifest: Manifest, progress: Progress) -> None:
        self._journal, self._manifest, self._progress = journal, manifest, progress
        self._dispatchers: dict[str, BatchDispatcher] = {}
        self._failure_counts: Counter[str] = Counter()
        self._measured_ids: set[int] = set()
        self._has_reported_budget = self._has_reported_wait = False

    @contextmanager
    def enter_trial(self, job: Job, batched_types: tuple[type[Endpoint], ...]) -> Iterator[None]:
        """Batch the calls that `job` makes within the context, and suppress its deferral."""
        key = compute_fingerprint(job.case.tenant, job.case.name, job.trial_number)
        trial = BatchTrial(self, key, batched_types, self._journal.get_cache_reads(key))
        try:
            with current_batch_trial.set(trial):
                yield
        except TrialDeferred:
            self._journal.save_trial_state(key, trial.consumed_ids, trial.cache_reads)
        else:
            self._journal.save_trial_state(key, trial.consumed_ids, None)
            if job.trial.error:
                # A resumed trial would fail again on the same results.
                self._journal.retire_requests(trial.consumed_ids)

    def get_response(
        self,
        trial: BatchTrial,
        target: ModelTarget,
        request: ChatRequest,
        body: bytes,
        estimate: TokenEstimate,
        usage_context: UsageContext,
    ) -> ParsedResponse:
        """Return the response to `body` and add its usage. Raises TrialDeferred if it has none yet."""
        route = target.route
        route_id = compute_fingerprint(route.name, route.credential_id, target.connection.api)
        if not (dispatcher := self._dispatchers.get(route_id)):
            dispatcher = BatchDispatcher(target, self._journal, self._manifest, self._progress)
            self._dispatchers[route_id] = dispatcher
        key = compute_fingerprint(trial.key, route_id, compute_sha256(body))
        record = self._journal.find_request(key)
        if record and record.status is not None:
            trial.consumed_ids.append(record.id)
            if response := self._parse_result(key, target, record):
                usage_context.usage.add(usage := dispatcher.compute_usage(response))
                if record.id not in self._measured_ids:
                    self._measured_ids.add(record.id)
                    record_usage_metrics(route, usage_context.tenant, usage)
                with telemetry.start_span(f"chat {target.name}") as span:
                    if span.is_recording:
                        trace_request(span, target, request, estimate.max_output_tokens)
                        trace_response(span, response)
                return response
        if cause := dispatcher.errors.get(key):
            raise TrialError(cause)
        if record and record.status is None:
            dispatcher.await_request(key, record.token)
        else:
            dispatcher.enqueue_request(key, body, self._compute_max_cost_usd(dispatcher.pricing, estimate))
        raise TrialDeferred

    async def run_batches(self, gateway: Gateway) -> None:
        """Submit the queued requests that the budget covers, and wait until every outstanding batch has ended."""
        dispatchers = list(self._dispatchers.values())
        try:
            with telemetry.start_span("wait for batches"):
                await self._submit_within_budget(dispatchers, self.charge_budget(gateway))
                await self._wait_for_batches(dispatchers)
        finally:
            self.charge_budget(gateway)

    def charge_budget(self, gateway: Gateway) -> float:
        """Charge the run's budget with the journal's current total, and return the remainder."""
        return gateway.set_batch_charge(self._journal.get_charged_usd())

    async def aclose(self) -> None:
        dispatchers, self._dispatchers = self._dispatchers, {}
        with anyio.move_on_after(0.5, shield=True):
            for dispatcher in dispatchers.values():
                await dispatcher.aclose()

    def _parse_result(self, key: str, target: ModelTarget, record: RequestRecord) -> ParsedResponse | None:
        """Return the response, or None if the request should be submitted again."""
        if record.status is None or record.status == FAILED_STATUS:
            raise TrialError(f"{target.route.name}: {record.content.decode()}")
        try:
            return target.parse_response(HttpResponse(record.status, {}, record.content))
        except TransientError as error:
            self._failure_counts[key] += 1
            if self._failure_counts[key] >= MAX_SUBMISSIONS:
                raise TrialError(
                    f"{target.route.name}: the request failed in {MAX_SUBMISSIONS} batches: {error}"
                ) from None
            self._journal.retire_requests([record.id])
            return None
        except FatalError as error:
            # Other requests may have replies that are paid for, so this must not stop their trials.
            raise TrialError(f"{target.route.name}: {error}") from None

    def _compute_max_cost_usd(self, pricing: ModelPricing | None, estimate: TokenEstimate) -> float:
        if pricing:
            return pricing.compute_max_cost_usd(estimate.max_input_tokens or 0, estimate.max_output_tokens)
        if self._manifest.limits.budget_usd:
            raise TrialError("limits.budget_usd requires a price for this model; add one to prices")
        return 0

    async def _submit_within_budget(self, dispatchers: list[BatchDispatcher], available_usd: float) -> None:
        """Submit the requests whose maximum costs fit `available_usd`. A batch cannot be stopped at an amount."""
        queued_requests = [(dispatcher, request) for dispatcher in dispatchers for request in dispatcher.queue]
        selected_keys = set()
        for _, request in queued_requests:
            if request.max_usd <= available_usd:
                available_usd -= request.max_usd
                selected_keys.add(request.key)
        budget = f"limits.budget_usd (${self._manifest.limits.budget_usd or 0:g})"
        if not selected_keys and not any(dispatcher.is_waiting for dispatcher in dispatchers):
            for dispatcher, request in queued_requests:
                cause = f"the budget is spent: {budget} cannot cover a request's maximum cost (${request.max_usd:.2g})"
                dispatcher.fail_requests([request.key], f"{cause}; raise the limit")
        elif len(selected_keys) < len(queued_requests) and not self._has_reported_budget:
            self._has_reported_budget = True
            self._progress.notice(
                f"{budget} covers the maximum cost of {len(selected_keys):,} of"
                f" {format_count(len(queued_requests), 'request')}, so the others wait for later batches."
                " A higher budget or a lower max_reply_tokens needs fewer batches."
            )
        for dispatcher in dispatchers:
            await dispatcher.submit_requests([request for request in dispatcher.queue if request.key in selected_keys])

    async def _wait_for_batches(self, dispatchers: list[BatchDispatcher]) -> None:
        started_at = anyio.current_time()
        while any(dispatcher.is_waiting for dispatcher in dispatchers):
            if not self._has_reported_wait:
                self._has_reported_wait = True
                self._progress.notice(
                    "Waiting for batches, each of which can take 24 hours. If this process stops, they continue,"
                    " and the same command collects them."
                )
            interval_s = (anyio.current_time() - started_at) * _POLL_INTERVAL_RATIO
            await anyio.sleep(min(max(interval_s, _MIN_POLL_INTERVAL_S), _MAX_POLL_INTERVAL_S))
            for dispatcher in dispatchers:
                await dispatcher.poll_batches()
