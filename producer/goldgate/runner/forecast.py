"""Aggregation and formatting of the usage that a dry run predicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from math import ceil
from statistics import fmean
from typing import Literal, NamedTuple

from goldgate.reports import format_usd
from goldgate_worker.config import UNLIMITED, Caps, JudgeSettings, ReviewerSettings
from goldgate_worker.domain import Manifest, Usage
from goldgate_worker.gateway import ServiceOptions, find_model_pricing, find_token_counting
from goldgate_worker.llm import CHARACTERS_PER_TOKEN
from goldgate_worker.util import format_count, to_single_line

_ASSUMED_OUTPUT_TOKENS = 1_000
_ASSUMED_LATENCY_S = 15


class CallSource(NamedTuple):
    """The reviewer or judge that makes a call, and the tenant that it is made for."""

    role: Literal["reviewer", "judge"]
    tenant: str
    rate_limit_share: float | None
    settings: ReviewerSettings | JudgeSettings
    model: str | None
    caps: Caps | None
    is_batchable: bool
    """Whether `--batch` sends its calls through a batch API."""

    @property
    def max_reply_tokens(self) -> int:
        """The reply limit of a first request, or 0 if the reviewer makes its own calls."""
        if not self.settings.traits.uses_chat:
            return 0
        caps = (self.caps.output_token_cap, self.caps.total_token_cap) if self.caps else ()
        return min([self.settings.reply_token_limit, *(cap for cap in caps if cap != UNLIMITED)])


class RunForecast:
    """Accumulates the predicted calls of a run, and estimates their total cost and duration."""

    def __init__(self, manifest: Manifest, *, is_batch: bool) -> None:
        self._manifest, self._is_batch = manifest, is_batch
        self._batch_saving_usd = self._max_batch_cost_usd = 0.0
        self._usage_by_role_and_model: dict[tuple[str, str | None], Usage] = defaultdict(Usage)
        self._rate_limit_duration_s: dict[tuple[str | None, str | None, str], float] = defaultdict(float)
        """The duration that each rate limit imposes, by model, tenant (if it has a share) and limit kind."""
        self._find_pricing = cache(lambda model, service: find_model_pricing(model, manifest.prices, service))
        self._counted_reply_limits: dict[str | None, int] = {}
        """By model, the reply limit that its provider counts towards a configured tokens_per_minute."""
        self._max_latency_s = 0.0
        self._assumed_review_count = 0
        self._may_undercount_calls = False
        self.trial_count = self.max_additional_trial_count = self.cache_hit_count = self.agent_attempt_count = 0

    def add_review(self, source: CallSource, prompt_tokens: int, baseline_usages: Sequence[Usage | None]) -> None:
        """Add one review. `baseline_usages`, from the case's reviews in the baseline, is the best predictor."""
        traits = source.settings.traits
        usage = Usage(
            calls=1, input_tokens=prompt_tokens, output_tokens=_ASSUMED_OUTPUT_TOKENS, seconds=_ASSUMED_LATENCY_S
        )
        is_single_call = traits.uses_chat and not traits.tools
        if samples := [sample for sample in baseline_usages if sample]:
            # A review that was batched has no latency.
            usage.seconds = fmean([sample.seconds for sample in samples if sample.seconds] or [_ASSUMED_LATENCY_S])
            usage.output_tokens = round(fmean(sample.output_tokens for sample in samples))
            if traits.uses_chat and traits.tools:
                usage.calls = max(round(fmean(sample.calls for sample in samples)), 1)
            if not is_single_call:
                usage.input_tokens = max(round(fmean(sample.input_tokens for sample in samples)), prompt_tokens)
                costs = [sample.cost_usd for sample in samples if sample.cost_usd is not None]
                usage.cost_usd = fmean(costs) if costs else None
            cached_tokens = round(fmean(sample.cached_tokens for sample in samples))
            usage.cached_tokens = min(cached_tokens, usage.input_tokens)
        else:
            self._assumed_review_count += 1
            self._may_undercount_calls |= not is_single_call
        self.add_usage(source, usage)

    def add_usage(self, source: CallSource, usage: Usage) -> None:
        """Price `usage`, count it towards the rate limits and add it to the totals."""
        model, traits = source.model, source.settings.traits
        service = ServiceOptions.from_endpoint(source.settings, model)
        # The figures are per call, because some models have higher prices for larger requests.
        tokens = [count // usage.calls for count in (usage.input_tokens, usage.output_tokens, usage.cached_tokens)]
        # An agent's next turn reads from the cache all that this one writes to it.
        cache_write_tokens = tokens[0] - tokens[2] if traits.tools and usage.cached_tokens else 0
        if pricing := self._find_pricing(model, service):
            usage.cost_usd = usage.calls * pricing.compute_cost_usd(tokens[0], tokens[1], tokens[2], cache_write_tokens)
        if source.is_batchable:
            self._add_batched_call(source, service._replace(is_batch=True), usage)
        self._usage_by_role_and_model[source.role, model].add(usage)
        self._max_latency_s = max(self._max_latency_s, usage.seconds)
        counting = find_token_counting(model, service)
        amounts = counting.compute_amounts(tokens[0], tokens[1], tokens[2], source.max_reply_tokens)
        for limit_kind, rate in self._manifest.limits.get_rates_per_second(model).items():
            duration_s = usage.calls * amounts[limit_kind] / rate
            self._rate_limit_duration_s[model, None, limit_kind] += duration_s
            if source.rate_limit_share:
                self._rate_limit_duration_s[model, source.tenant, limit_kind] += duration_s / source.rate_limit_share
            if limit_kind == "tokens" and counting.max_tokens_rule != "ignored" and source.max_reply_tokens > tokens[0]:
                self._counted_reply_limits[model] = source.max_reply_tokens

    def _add_batched_call(self, source: CallSource, service: ServiceOptions, usage: Usage) -> None:
        """Record the saving of a single call, and lower `usage.cost_usd` by it if the run has `--batch`."""
        if (pricing := self._find_pricing(source.model, service)) and usage.cost_usd is not None:
            cost_usd = pricing.compute_cost_usd(usage.input_tokens, usage.output_tokens, usage.cached_tokens)
            self._batch_saving_usd += usage.cost_usd - cost_usd
            max_input_tokens = usage.input_tokens * CHARACTERS_PER_TOKEN
            self._max_batch_cost_usd += pricing.compute_max_cost_usd(max_input_tokens, source.max_reply_tokens)
            if self._is_batch:
                usage.cost_usd = cost_usd

    def format_summary(self) -> str:
        return "\n".join(self._format_lines())

    def _format_lines(self) -> Iterator[str]:
        total = Usage()
        cache_note = f", {self.cache_hit_count:,} answered from the cache" if self._manifest.mode == "live" else ""
        trials = format_count(self.trial_count, f"{self._manifest.mode} trial")
        yield f"Dry run: {trials}{cache_note}. Nothing was called."
        if self.agent_attempt_count:
            attempts = format_count(self.agent_attempt_count, "attempt")
            yield f"  agent: {attempts}, whose calls and time are not counted below"
        for (role, model), usage in self._usage_by_role_and_model.items():
            total.add(usage)
            yield f"  {role}{f' {to_single_line(model)}' if model else ''}: {_format_usage(usage)}"
        if not total.calls:
            yield "Total: 0 calls, 0 tokens, $0.00, and no time in calls."
            return
        has_unpriced_model = total.cost_usd is not None and any(
            usage.cost_usd is None for usage in self._usage_by_role_and_model.values()
        )
        pricing_note = " without the unpriced" if has_unpriced_model else ""
        duration = self._format_duration_estimate(total)
        if self._is_batch:
            yield f"Total: {_format_usage(total)}{pricing_note}. Time: up to 24 h for each batch in a sequence."
            if total.cost_usd is not None:
                yield f"Without --batch: {format_usd(total.cost_usd + self._batch_saving_usd)}, in {duration}."
        else:
            yield f"Total: {_format_usage(total)}{pricing_note}. Time: {duration}."
            if total.cost_usd and self._batch_saving_usd and not self._manifest.experiment_id:
                yield f"With --batch: {format_usd(total.cost_usd - self._batch_saving_usd)}."
        yield from self._format_caveats(total)

    def _format_duration_estimate(self, total: Usage) -> str:
        concurrency = self._manifest.limits.concurrency
        lower_bounds = [(max(total.seconds / concurrency, self._max_latency_s), f"at concurrency {concurrency:,}")]
        for (_, tenant, limit_kind), seconds in self._rate_limit_duration_s.items():
            share_note = f"the share of {to_single_line(tenant)} in " if tenant else ""
            lower_bounds.append((seconds, f"set by {share_note}{limit_kind}_per_minute"))
        seconds, bottleneck = max(lower_bounds)
        return f"about {_format_duration(seconds)}, {bottleneck}"

    def _format_caveats(self, total: Usage) -> Iterator[str]:
        if self._assumed_review_count:
            source = "recorded usage" if self._manifest.experiment_id else "live baseline"
            yield (
                f"With no {source} to go by for {format_count(self._assumed_review_count, 'review')},"
                f" each is taken to write {_ASSUMED_OUTPUT_TOKENS:,} tokens in {_ASSUMED_LATENCY_S} s."
            )
        for model, tokens in () if self._is_batch else self._counted_reply_limits.items():
            yield (
                f"The provider of {to_single_line(model or '')} counts each call's reply limit ({tokens:,} tokens)"
                " towards tokens_per_minute, so a lower max_reply_tokens makes the run faster."
            )
        if self._may_undercount_calls:
            yield "A reviewer that makes several calls for one review will take more than is counted here."
        if self.max_additional_trial_count:
            additional_trials = format_count(self.max_additional_trial_count, "more trial")
            batch_note = ", in further batches; --repeats prevents that" if self._is_batch else ""
            cause = (
                "If the reviewer's trials vary, the baseline gets"
                if self._manifest.updates_baseline
                else "If a verdict is unclear, the gate adds"
            )
            yield f"{cause} up to {additional_trials}{batch_note}."
        if (budget_usd := self._manifest.limits.budget_usd) and (total.cost_usd or 0) > budget_usd:
            yield f"That is over limits.budget_usd (${budget_usd:g}), so the run would stop incomplete."
        elif budget_usd and self._is_batch and self._max_batch_cost_usd > budget_usd:
            yield (
                f"The maximum cost of the batched calls ({format_usd(self._max_batch_cost_usd)}) is over"
                f" limits.budget_usd, so they need at least {ceil(self._max_batch_cost_usd / budget_usd):,} batches in"
                " a sequence. A higher budget or a lower max_reply_tokens needs fewer."
            )


def _format_usage(usage: Usage) -> str:
    cost = "cost unknown (add the model to prices)" if usage.cost_usd is None else format_usd(usage.cost_usd)
    return f"{format_count(usage.calls, 'call')}, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, {cost}"


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7_200 else f"{seconds / 3_600:.1f} h"
