"""Building an updated baseline from a finished run, with or without the old baseline's reference trials."""

from collections.abc import Iterator

from goldgate.project import BaselineSection
from goldgate.reports import build_baseline_section
from goldgate_worker.domain import BaselineCase, CaseReference, ReferenceState, ScoredTrial
from goldgate_worker.gate import ReferenceAction, compute_match_rates, hash_reference_reviewer
from goldgate_worker.store import RunStore


def build_updated_section(store: RunStore, tenant: str, action: ReferenceAction) -> BaselineSection:
    """Convert the tenant's results to a baseline section, whose cases have reference trials if `action` keeps them."""
    setup, cases = build_baseline_section(store, tenant)
    if not action.is_kept:
        return setup.model_copy(update={"reference": None}), cases
    # When a baseline is rescored, the run's setup is the old baseline's.
    old_setup = setup
    if baseline_sha := store.manifest.tenants[tenant].baseline:
        old_setup = store.read_setup(baseline_sha)
        update_count = old_setup.reference.update_count + 1 if old_setup.reference else 1
        setup.reference = ReferenceState(update_count=update_count, has_unaccepted_drop=action.is_worse)

    def build_cases() -> Iterator[tuple[str, BaselineCase]]:
        for record in store.read_case_records(tenant):
            case = BaselineCase.from_case(record.case, record.get_candidate_trials())
            if record.baseline and (trials := record.get_baseline_trials()) and not _gains_must_catch(case, trials):
                case.reference = CaseReference(
                    reviewer_sha=hash_reference_reviewer(old_setup, record.baseline),
                    trials=BaselineCase.from_case(record.case, trials).trials,
                )
            yield record.case.name, case

    return setup, build_cases()


def _gains_must_catch(case: BaselineCase, reference_trials: list[ScoredTrial]) -> bool:
    """Return whether every trial of `case` catches a must_catch finding that no reference trial caught.

    The gate guards only findings that the reference caught, so such a case takes its new trials as the reference. A
    weaker condition would select the lucky recordings of flaky findings, which then fail an unchanged reviewer.
    """
    if len(case.trials) < len(reference_trials):
        return False
    (old_rates, _), (new_rates, _) = compute_match_rates(reference_trials), compute_match_rates(case.trials)
    changes = [
        new_rates.get(index, 0) - old_rates.get(index, 0)
        for index, label in enumerate(case.expected)
        if label.must_catch
    ]
    return 1 in changes and min(changes) >= 0
