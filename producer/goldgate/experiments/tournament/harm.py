"""The tenants that a variant would hurt: those whose live gate its trials fail."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from goldgate.experiments.tournament.results import TenantHarm
from goldgate.experiments.variant_run import CaseKey, VariantRun
from goldgate.project import Project
from goldgate.runner import has_current_scores
from goldgate_worker.config import GateSettings, ScoringSettings
from goldgate_worker.domain import CaseEvidence, MetricChange, TrialCounts
from goldgate_worker.gate import (
    compute_degradation,
    compute_paired_changes,
    find_significant_regressions,
    is_category_required,
)
from goldgate_worker.scoring import tally_trials

type CountsByCase = Mapping[CaseKey, list[TrialCounts]]

_POOLED_ALPHA_WEIGHT = 0.25


class TenantComparison(NamedTuple):
    """One variant's trials on one tenant, paired with those of a reference."""

    tenant: str
    reference_name: str | None
    """A variant's name, or None for the tenant's baseline."""
    evidence: list[CaseEvidence]
    choice_count: int = 1
    """The number of variants from which the reference was chosen by its score. It divides the test's alpha."""


def read_baseline_counts(project: Project, run: VariantRun) -> dict[CaseKey, list[TrialCounts]]:
    """Return the counts of the live baselines, for those cases of `run` whose input, labels and judge are unchanged."""
    counts = {}
    for tenant, setup in run.setups.items():
        if section := project.get_baseline_file(tenant).read("live"):
            hashes = {case.name: (case.input_sha, case.hash_labels()) for _, case in run.store.read_cases(tenant)}
            for name, case in section[1]:
                input_sha, labels_hash = hashes.get(name, (None, 0))
                if case.input_sha == input_sha and has_current_scores(case, section[0], labels_hash, setup):
                    counts[CaseKey(tenant, name)] = tally_trials(case, case.reference_trials, setup.settings.scoring)
    return counts


def pair_trials(
    cases: Collection[CaseKey], reference: CountsByCase, candidate: CountsByCase, scoring: ScoringSettings
) -> list[CaseEvidence]:
    """Return the gate's evidence for those of `cases` that both sides have."""
    return [
        CaseEvidence(_is_clean(reference[key][0]), reference[key], candidate[key], is_category_required(scoring))
        for key in cases
        if reference.get(key) and candidate.get(key)
    ]


def find_harms(comparisons: Sequence[TenantComparison], gate: GateSettings) -> list[TenantHarm]:
    """Return the tenants that fail the gate alone, and those that take part in a drop of the others pooled.

    A variant that stopped early has few cases of each tenant, so a general drop may show only in the pool.
    """
    gate, harms = gate.override_margin(0), []
    pooled_alpha = gate.false_alarm_rate * _POOLED_ALPHA_WEIGHT * (len(comparisons) > 1)
    pool: list[TenantComparison] = []
    for comparison in comparisons:
        tenant, reference_name, evidence, choice_count = comparison
        alpha = (gate.false_alarm_rate - pooled_alpha) / len(comparisons) / choice_count
        if changes := find_significant_regressions(evidence, gate, alpha):
            harms.append(TenantHarm(tenant=tenant, compared_with=reference_name, changes=changes))
        elif evidence and choice_count == 1:
            pool.append(comparison)
    pooled_evidence = [case for comparison in pool for case in comparison.evidence] if len(pool) > 1 else []
    if pooled_changes := find_significant_regressions(pooled_evidence, gate, pooled_alpha):
        for tenant, reference_name, evidence, _ in pool:
            if changes := _find_shared_changes(evidence, pooled_changes):
                harms.append(TenantHarm(tenant=tenant, compared_with=reference_name, changes=changes, is_pooled=True))
    return sorted(harms, key=lambda harm: harm.tenant)


def _find_shared_changes(evidence: list[CaseEvidence], pooled_changes: list[MetricChange]) -> list[MetricChange]:
    """Return the changes in `evidence` that are at least half as large as one of `pooled_changes`."""
    pooled_degradations: dict[tuple[str, str | None], float] = {
        ("f1" if change.metric == "f_beta" else change.metric, change.category): _get_degradation(change)
        for change in pooled_changes
    }
    return [
        change
        for change in compute_paired_changes(evidence)
        if _get_degradation(change) >= pooled_degradations.get((change.metric, change.category), float("inf")) / 2
    ]


def _get_degradation(change: MetricChange) -> float:
    return compute_degradation(change.metric, change.before, change.after)


def _is_clean(counts: TrialCounts) -> bool:
    return not any(category.tp + category.fn for category in counts.categories.values())
