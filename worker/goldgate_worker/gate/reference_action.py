"""Whether a finished baseline update keeps the old baseline's reference trials, and the reason."""

from dataclasses import dataclass, field
from typing import NamedTuple

from goldgate_worker.domain import BaselineCase, ScoredTrial, TenantReport, TenantSetup
from goldgate_worker.gate.baseline_strength import BaselineStrength
from goldgate_worker.gate.reference import UpdateEvidence, decide_reference
from goldgate_worker.gate.reviewer_identity import hash_case_reviewer
from goldgate_worker.scoring import tally_trials
from goldgate_worker.store import RunStore

_RESET_COMMAND = "goldgate rescore --baseline --live --reset-reference"
_REASONS_TO_REPLACE = {
    "improvement": "because it is significantly better",
    "regression": "which accepts the regression",
    "failed gate": "which accepts the failed gate",
    "requested": "as --reset-reference requests",
    "weak reference": "which could show no drop",
    "unknown cost": "which has no cost for gate.max_cost_ratio to test",
    "more trials": "because it has more trials of the same reviewer",
}


class ReferenceAction(NamedTuple):
    """What an update does with the reference trials of one tenant."""

    is_kept: bool = False
    is_worse: bool = False
    """Whether the recorded trials are a regression against the reference or the previous recording."""
    description: str | None = None


@dataclass(slots=True)
class _TenantEvidence:
    """The compared cases of one tenant."""

    cases: list[UpdateEvidence] = field(default_factory=list)
    reference_strength: BaselineStrength = field(default_factory=BaselineStrength)
    has_reference_cost: bool = False
    has_recorded_cost: bool = False
    has_same_reviewer: bool = True
    """Whether every case has the settings and the request with which its reference was recorded."""


def choose_reference_action(store: RunStore, tenant: str, tenant_report: TenantReport) -> ReferenceAction:
    """Decide whether the baseline that is built from `store` keeps the reference."""
    manifest, plan = store.manifest, store.manifest.tenants[tenant]
    if manifest.rescores and not manifest.resets_reference:
        return ReferenceAction(is_kept=plan.baseline_cases > 0)
    # The reasons of a tenant that passed, or whose regression is being accepted, are its regressions.
    is_worse = bool(tenant_report.reasons)
    if manifest.mode == "mock" or not tenant_report.cases.compared:
        return ReferenceAction(is_worse=is_worse)
    if manifest.resets_reference:
        return _build_replacement("requested", is_worse=is_worse)
    if plan.follows_regression or tenant_report.verdict == "regression":
        return _build_replacement("failed gate", is_worse=True)
    evidence = _collect_evidence(store, tenant)
    strength = evidence.reference_strength
    if strength.describe_weakness() or (strength.expected_count and not strength.has_matches):
        return _build_replacement("weak reference", is_worse=is_worse)
    if manifest.gate.max_cost_ratio and evidence.has_recorded_cost and not evidence.has_reference_cost:
        return _build_replacement("unknown cost", is_worse=is_worse)
    decision = decide_reference(evidence.cases, manifest.gate)
    if decision == "not worse":
        return ReferenceAction(is_worse=is_worse)
    if decision != "keep":
        return _build_replacement(decision, is_worse=is_worse or decision == "regression")
    if is_worse:
        advice = f"so later runs are likely to fail; accept the drop with: {_RESET_COMMAND}"
    elif not all(len(case.recorded) > len(case.reference) for case in evidence.cases):
        advice = "so that small drops cannot add up"
    elif evidence.has_same_reviewer:
        return _build_replacement("more trials", is_worse=False)
    else:
        advice = f"although it has fewer trials; compare later runs with this recording instead with: {_RESET_COMMAND}"
    return ReferenceAction(True, is_worse, f"the reference was kept, {advice}")


def _build_replacement(reason: str, *, is_worse: bool) -> ReferenceAction:
    return ReferenceAction(False, is_worse, f"this recording replaces the reference, {_REASONS_TO_REPLACE[reason]}")


def hash_reference_reviewer(baseline_setup: TenantSetup, case: BaselineCase) -> str:
    return case.reference.reviewer_sha if case.reference else hash_case_reviewer(baseline_setup, case)


def _has_cost(trials: list[ScoredTrial]) -> bool:
    return any(trial.answer.usage and trial.answer.usage.cost_usd is not None for trial in trials)


def _collect_evidence(store: RunStore, tenant: str) -> _TenantEvidence:
    plan, evidence = store.manifest.tenants[tenant], _TenantEvidence()
    setup, baseline_setup = store.read_setup(plan.setup), store.read_setup(plan.baseline or plan.setup)
    for record in store.read_case_records(tenant):
        if not (record.baseline and (reference_trials := record.get_baseline_trials())):
            continue
        case, previous_trials = record.case, reference_trials
        if record.baseline.reference:
            previous_trials = [] if record.rescored_trials else record.baseline.trials
        sides = reference_trials, previous_trials, record.get_candidate_trials()
        counts = (tally_trials(case, trials, setup.settings.scoring) for trials in sides)
        evidence.cases.append(UpdateEvidence(not case.expected, *counts))
        evidence.reference_strength.add(case, reference_trials)
        evidence.has_reference_cost |= _has_cost(reference_trials)
        evidence.has_recorded_cost |= _has_cost(sides[-1])
        reference_sha = hash_reference_reviewer(baseline_setup, record.baseline)
        evidence.has_same_reviewer &= reference_sha == hash_case_reviewer(setup, case)
    return evidence
