"""Building an experiment's result from its race and its trials."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from goldgate.experiments.evaluator import Evaluator
from goldgate.experiments.tournament.harm import CountsByCase, TenantComparison, find_harms, pair_trials
from goldgate.experiments.tournament.preparation import ExperimentSetup, find_common_value
from goldgate.experiments.tournament.racing import RaceResult, find_leader, list_no_worse_variants
from goldgate.experiments.tournament.results import (
    Estimate,
    ExperimentResult,
    VariantResult,
    VariantStatus,
)
from goldgate.experiments.tournament.trial_log import VariantTrials
from goldgate_worker.domain import FindingCounts, Usage
from goldgate_worker.util import format_count, format_truncated_list

_MIN_SAVING = 0.02
"""A variant that saves a smaller fraction of the best one's cost does not count as cheaper."""


def summarize_experiment(
    setup: ExperimentSetup, race: RaceResult, trials: list[VariantTrials], evaluator: Evaluator, margin: float | None
) -> ExperimentResult:
    """Build the result. `margin` is the deficit, from 0 to 1, that the cheapest variant must be shown not to have."""
    summarizer, design = _Summarizer(setup, race, trials, evaluator), setup.design
    variants = [summarizer.summarize_variant(index) for index in range(design.variant_count)]
    best = variants[race.winner]
    no_worse = [variants[index] for index in list_no_worse_variants(race, margin)]
    return ExperimentResult(
        experiment_id=evaluator.experiment_id,
        outcome=race.outcome,
        metric=f"F{design.beta:g}",
        best=None if race.outcome == "incomplete" else best,
        cheapest=min(
            (variant for variant in no_worse if variant.cost_usd is not None),
            key=lambda variant: (variant.cost_usd or 0) * (1 - _MIN_SAVING if variant is best else 1),
            default=None,
        ),
        variants=sorted(
            variants,
            key=lambda variant: (
                variant is not best,
                variant.status in ("worse", "errored"),
                -variant.difference.value if variant.difference else 2,
            ),
        ),
        selection_cases=design.selection_case_count,
        holdout_cases=design.holdout_case_count,
        rounds=race.round_count,
        max_reviews=design.max_reviews,
        usage=evaluator.compute_usage(),
        notes=list(_list_notes(setup, variants)),
    )


class _Summarizer:
    def __init__(
        self, setup: ExperimentSetup, race: RaceResult, trials: list[VariantTrials], evaluator: Evaluator
    ) -> None:
        self._setup, self._race, self._trials, self._evaluator = setup, race, trials, evaluator
        self._combined = race.combined
        self._case_indices: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(setup.cases):
            self._case_indices[key.tenant].append(index)
        self._tenant_tables = {
            tenant: self._combined.select_cases(indices) for tenant, indices in sorted(self._case_indices.items())
        }
        self._tenant_z_scores = {tenant: table.compute_z_scores() for tenant, table in self._tenant_tables.items()}
        self._baseline_tenants = {key.tenant for key in setup.baseline_counts}

    def summarize_variant(self, index: int) -> VariantResult:
        race, run, trials = self._race, self._setup.runs[index], self._trials[index]
        confirmation = race.confirmation.estimate_score(index)
        table = race.confirmation if confirmation else race.selection
        totals = FindingCounts(*table.compute_mean_counts()[index].sum(axis=0).tolist())
        reviewers, overrides = [setup.settings.reviewer for setup in run.setups.values()], run.variant.overrides
        prompt = overrides.prompt_file or find_common_value(reviewer.prompt for reviewer in reviewers)
        comparisons = (self._compare_with_reference(index, tenant) for tenant in self._tenant_tables)
        return VariantResult(
            name=run.variant.name,
            model=find_common_value(reviewer.model for reviewer in reviewers),
            prompt=str(prompt) if prompt and overrides.prompt_text is None else None,
            status=self._get_status(index),
            is_configured=index == self._setup.configured_variant,
            f1=totals.f1,
            precision=totals.precision,
            recall=totals.recall,
            cost_usd=self._estimate_usage(index, lambda usage: usage.cost_usd),
            latency_s=self._estimate_usage(index, lambda usage: usage.seconds),
            tokens=self._estimate_usage(index, lambda usage: usage.input_tokens + usage.output_tokens),
            selection=race.selection.estimate_score(index),
            confirmation=confirmation,
            difference=None if index == race.winner else self._combined.estimate_difference(index, race.winner),
            tenants=dict(self._estimate_tenant_scores(index)),
            hurts=find_harms(list(filter(None, comparisons)), run.project.config.gate),
            unusable_trials=sum(counts.is_unusable for case in trials.counts.values() for counts in case),
            errors=dict(trials.errors.most_common()),
            usage=self._evaluator.compute_usage([run]),
            run_id=run.store.manifest.run_id,
        )

    def _get_status(self, index: int) -> VariantStatus:
        race = self._race
        if index in race.errored:
            return "errored"
        if index in race.worse:
            return "worse"
        if race.outcome == "incomplete":
            return "undecided"
        if index in race.contradicting:
            return "better on holdout"
        if index == race.winner and race.outcome != "tie":
            return "best" if race.outcome == "winner" else "contradicted"
        return "tied"

    def _estimate_usage(self, index: int, get_value: Callable[[Usage], float | None]) -> float | None:
        """Return the variant's mean per review over the whole corpus, or None if no review has the value.

        A variant that stopped early may have had unusually small or large cases. A ratio estimator corrects for that,
        with the winner's usage as the auxiliary variable.
        """
        values, winner_values = (
            {key: value for key, usage in trials.first_usages.items() if (value := get_value(usage)) is not None}
            for trials in (self._trials[index], self._trials[self._race.winner])
        )
        if not values:
            return None
        if values.keys() <= winner_values.keys() and (shared_total := sum(map(winner_values.__getitem__, values))):
            return round(sum(values.values()) / shared_total * sum(winner_values.values()) / len(winner_values), 9)
        return round(sum(values.values()) / len(values), 9)

    def _estimate_tenant_scores(self, index: int) -> Iterator[tuple[str, Estimate]]:
        for tenant, table in self._tenant_tables.items():
            if estimate := table.estimate_score(index):
                yield tenant, estimate

    def _compare_with_reference(self, index: int, tenant: str) -> TenantComparison | None:
        """Pair the variant with the tenant's baseline, or else the configured variant, or else its best rival there."""
        setup, reference, choice_count = self._setup, self._setup.configured_variant, 1
        reference_counts: CountsByCase
        if tenant in self._baseline_tenants:
            reference_name, reference_counts = None, setup.baseline_counts
        elif reference == index:
            return None
        else:
            if reference is None:
                has_trials = self._tenant_tables[tenant].trial_counts.any(axis=1)
                if not (rivals := [rival for rival in range(len(setup.runs)) if rival != index and has_trials[rival]]):
                    return None
                reference, choice_count = find_leader(self._tenant_z_scores[tenant], rivals), len(rivals)
            reference_name, reference_counts = setup.runs[reference].variant.name, self._trials[reference].counts
        cases = [setup.cases[case_index] for case_index in self._case_indices[tenant]]
        scoring = setup.runs[index].setups[tenant].settings.scoring
        evidence = pair_trials(cases, reference_counts, self._trials[index].counts, scoring)
        return TenantComparison(tenant, reference_name, evidence, choice_count)


def _list_notes(setup: ExperimentSetup, variants: list[VariantResult]) -> Iterator[str]:
    for index, run in enumerate(setup.runs):
        if original := next(
            (other for other in setup.runs[:index] if other.request_hashes == run.request_hashes), None
        ):
            yield f"{run.variant.name} sends the same requests as {original.variant.name}"
    for variant in variants:
        if variant.unusable_trials:
            replies = format_count(variant.unusable_trials, "unusable reply", "unusable replies")
            yield f"{variant.name} gave {replies}, scored as finding nothing"
    if unpriced_names := [variant.name for variant in variants if variant.selection and variant.cost_usd is None]:
        yield f"no cost is known for {format_truncated_list(unpriced_names)}; add the model to prices"
