"""`--extend-baseline`: planning and writing only the cases and trials that a baseline lacks.

The run has every case. The baseline's trials are copied into it as finished trials, so only the missing ones are
executed, and the report describes the whole extended baseline.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median_low

from goldgate.project import BaselineSection, Project, hash_baseline_section
from goldgate.runner.baseline_plan import has_current_scores
from goldgate.runner.baseline_update import NEWER_BASELINE_REASON, get_lock_path, update_baseline
from goldgate.runner.options import RunOptions
from goldgate.runner.run_history import RunHistory, hash_request
from goldgate_worker.config import GateSettings
from goldgate_worker.domain import (
    BaselineCase,
    BaselineChange,
    Case,
    CaseEvidence,
    CaseRecord,
    CaseReference,
    ScoredTrial,
    TenantPlan,
    TenantReport,
    TenantSetup,
    Trial,
    Verdict,
)
from goldgate_worker.gate import (
    CLEAR_REGRESSION_ALPHA,
    BaselineStrength,
    describe_metric_change,
    find_significant_regressions,
    has_same_request,
    hash_case_reviewer,
    list_reviewer_changes,
)
from goldgate_worker.scoring import tally_trials
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, format_count, format_truncated_list


@dataclass(slots=True)
class _CaseSample:
    """The answers that a case has so far, and the number that it should have."""

    case_id: int
    target_count: int
    answer_ids: list[str | None] = field(default_factory=list)


def plan_extension(
    project: Project,
    options: RunOptions,
    store: RunStore,
    history: RunHistory,
    tenant: str,
    plan: TenantPlan,
    default_trial_count: int,
) -> None:
    """Add the tenant's trials to `store`: the baseline's, then reusable stored answers, then pending ones.

    Raises:
        InputError: The reviewer is not the one that the baseline recorded.
    """
    setup, baseline_file = store.read_setup(plan.setup), project.get_baseline_file(tenant)
    samples: dict[str, _CaseSample] = {}
    if section := baseline_file.read(options.mode):
        min_trial_count = options.repeats or (project.config.gate.baseline_trials if options.live else 1)
        samples, changes = _copy_baseline_trials(store, tenant, plan, section, min_trial_count)
        if changes:
            command = f"goldgate run {'--live ' if options.live else ''}--update-baseline"
            raise InputError(
                f"cannot be extended, because {format_truncated_list(changes, 3)} changed since it was recorded;"
                f" record the new reviewer with: {command}",
                baseline_file.path,
            )
    if samples and not options.repeats:
        default_trial_count = max(default_trial_count, median_low(sample.target_count for sample in samples.values()))
    for case_id, case in store.read_cases(tenant):
        samples.setdefault(hash_request(case), _CaseSample(case_id, default_trial_count))
    if options.live and options.cache and any(len(item.answer_ids) < item.target_count for item in samples.values()):
        for request_sha, answer in history.read_reusable_answers(tenant, setup):
            sample = samples.get(request_sha)
            if sample and len(sample.answer_ids) < sample.target_count and answer.id not in sample.answer_ids:
                store.put_trial(sample.case_id, len(sample.answer_ids), Trial(answer=answer, reused=True))
                sample.answer_ids.append(answer.id)
    store.add_trials((sample.case_id, number) for sample in samples.values() for number in range(sample.target_count))
    plan.min_trials = plan.max_trials = min(sample.target_count for sample in samples.values())


def _copy_baseline_trials(
    store: RunStore, tenant: str, plan: TenantPlan, section: BaselineSection, min_trial_count: int
) -> tuple[dict[str, _CaseSample], list[str]]:
    """Copy the trials of each comparable case. Return the samples by request hash, and the changes in the reviewer."""
    (baseline_setup, baseline_cases), setup = section, store.read_setup(plan.setup)
    setup.allows_weak_baseline |= baseline_setup.allows_weak_baseline
    plan.setup = store.put_blob(setup.to_json().encode())
    samples, changed_names = {}, []
    for name, baseline_case in baseline_cases:
        case_id, case = next(store.read_cases(tenant, name), (0, None))
        if case is None:
            plan.removed.append(name)
        elif case.input_sha == baseline_case.input_sha:
            if not has_same_request(baseline_case, case):
                changed_names.append(name)
            is_scored = has_current_scores(baseline_case, baseline_setup, case.hash_labels(), setup)
            missing_count = max(min_trial_count - len(baseline_case.reference_trials), 0)
            if missing_count and not _can_add_trials(baseline_case, case, setup, is_scored):
                plan.unextended.append(name)
                missing_count = 0
            # An entry that is not rewritten keeps an earlier judge's scores, unless they refer to other labels.
            keeps_scores = is_scored or (not missing_count and baseline_case.hash_labels() == case.hash_labels())
            for trial_number, trial in enumerate(baseline_case.trials):
                score = trial.score if keeps_scores else None
                store.put_trial(case_id, trial_number, Trial(answer=trial.answer, score=score, reused=True))
            answer_ids = [trial.answer.id for trial in baseline_case.trials]
            samples[hash_request(case)] = _CaseSample(case_id, len(answer_ids) + missing_count, answer_ids)
    changes = list_reviewer_changes(baseline_setup, setup)
    if changed_names and not changes:
        changes = [f"the rules, model or caps of {format_truncated_list(changed_names, 3)}"]
    return samples, changes


def _can_add_trials(baseline_case: BaselineCase, case: Case, setup: TenantSetup, is_scored: bool) -> bool:
    """Return whether new trials would be a sample of the same reviewer as the trials that the gate compares with."""
    reference = baseline_case.reference
    return reference is None or (is_scored and reference.reviewer_sha == hash_case_reviewer(setup, case))


@dataclass(slots=True)
class _Extension:
    """The difference between a finished run and the current baseline."""

    change: BaselineChange = field(default_factory=BaselineChange)
    deepened_cases: dict[str, str] = field(default_factory=dict)
    """The JSON of the extended entry of each case that gains trials, by name."""
    evidence: list[CaseEvidence] = field(default_factory=list)
    """The old and the new trials of those cases."""
    has_conflict: bool = False
    unusable_count: int = 0

    def count_trials(self, trials: list[ScoredTrial]) -> None:
        self.change.added_trials += len(trials)
        self.unusable_count += sum(trial.answer.unusable is not None for trial in trials)


def extend_baseline(project: Project, store: RunStore, tenant: str, tenant_report: TenantReport) -> None:
    """Write the cases and trials of the run that the tenant's baseline lacks, and amend `tenant_report`."""
    baseline_file, manifest, plan = project.get_baseline_file(tenant), store.manifest, store.manifest.tenants[tenant]
    setup = store.read_setup(plan.setup)
    while True:
        version = baseline_file.get_version()
        if not (section := baseline_file.read(manifest.mode)):
            _record_first_baseline(project, store, tenant, tenant_report)
            return
        is_unchanged = hash_baseline_section(baseline_file.read(manifest.mode)) == plan.replaces_sha
        extension = _find_extension(store, tenant, section, is_baseline_unchanged=is_unchanged)
        if refusal := _find_refusal(extension, setup, manifest.gate):
            tenant_report.verdict, tenant_report.reasons = refusal
            return
        additions = setup, _read_extended_cases(store, tenant, extension)
        if not extension.change.added_trials or baseline_file.extend_if_unchanged(
            manifest.mode, additions, version, get_lock_path(project)
        ):
            tenant_report.baseline_change = extension.change
            tenant_report.notes += _describe_extension(extension, plan)
            return


def _record_first_baseline(project: Project, store: RunStore, tenant: str, tenant_report: TenantReport) -> None:
    if store.manifest.tenants[tenant].replaces_sha:
        tenant_report.verdict = "no-baseline"
        tenant_report.reasons = ["its baseline was deleted after this run was planned, so it was not extended"]
        return
    update_baseline(project, store, tenant, tenant_report)
    if change := tenant_report.baseline_change:
        change.added_cases, change.added_trials = list(store.read_case_names(tenant)), tenant_report.usage.trials


def _find_refusal(
    extension: _Extension, setup: TenantSetup, settings: GateSettings
) -> tuple[Verdict, list[str]] | None:
    """Return the verdict and the reasons if `extension` must not be written."""
    if extension.has_conflict:
        return "no-baseline", [NEWER_BASELINE_REASON]
    weakness = BaselineStrength(extension.change.added_trials, extension.unusable_count).describe_weakness()
    if weakness and not setup.allows_weak_baseline:
        return "no-baseline", [
            f"the baseline was not extended, since {weakness}; repair the reviewer, or add --allow-weak-baseline"
        ]
    if regressions := find_significant_regressions(extension.evidence, settings, CLEAR_REGRESSION_ALPHA):
        reasons = [f"in the new trials, {describe_metric_change(change)}" for change in regressions]
        return "regression", [*reasons, "the reviewer has changed, so its baseline was not extended"]
    return None


def _find_extension(
    store: RunStore, tenant: str, section: BaselineSection, *, is_baseline_unchanged: bool
) -> _Extension:
    """Compare the run with the baseline, which another run or a merge may have changed since the run was planned."""
    (baseline_setup, baseline_cases), setup = section, store.read_setup(store.manifest.tenants[tenant].setup)
    extension = _Extension(has_conflict=bool(list_reviewer_changes(baseline_setup, setup)))
    recorded_names = set()
    for name, baseline_case in baseline_cases:
        if (record := next(store.read_case_records(tenant, name), None)) is None:
            continue
        if record.case.input_sha != baseline_case.input_sha:
            extension.has_conflict |= not is_baseline_unchanged
            continue
        recorded_names.add(name)
        extension.has_conflict |= not has_same_request(baseline_case, record.case)
        if len(record.trials) > len(baseline_case.trials):
            _add_deepened_case(extension, record, baseline_case, setup)
    for name in store.read_case_names(tenant):
        if name not in recorded_names:
            extension.change.added_cases.append(name)
            extension.count_trials(next(store.read_case_records(tenant, name)).get_candidate_trials())
    return extension


def _add_deepened_case(
    extension: _Extension, record: CaseRecord, baseline_case: BaselineCase, setup: TenantSetup
) -> None:
    case = BaselineCase.from_case(record.case, record.get_candidate_trials())
    old_trials, new_trials = case.trials[: len(baseline_case.trials)], case.trials[len(baseline_case.trials) :]
    extension.has_conflict |= [trial.answer for trial in old_trials] != [trial.answer for trial in baseline_case.trials]
    if reference := baseline_case.reference:
        # The reference is scored against the baseline's labels, which a concurrent rescoring may have changed.
        extension.has_conflict |= baseline_case.hash_labels() != case.hash_labels()
        case.reference = CaseReference(reviewer_sha=reference.reviewer_sha, trials=[*reference.trials, *new_trials])
        old_trials = reference.trials
    if not extension.has_conflict:
        extension.deepened_cases[record.case.name] = case.to_json()
        extension.count_trials(new_trials)
        before, after = (tally_trials(case, trials, setup.settings.scoring) for trials in (old_trials, new_trials))
        extension.evidence.append(CaseEvidence(not case.expected, before, after))


def _read_extended_cases(store: RunStore, tenant: str, extension: _Extension) -> Iterator[tuple[str, BaselineCase]]:
    for name, case_json in extension.deepened_cases.items():
        yield name, BaselineCase.model_validate_json(case_json)
    for name in extension.change.added_cases:
        record = next(store.read_case_records(tenant, name))
        yield name, BaselineCase.from_case(record.case, record.get_candidate_trials())


def _describe_extension(extension: _Extension, plan: TenantPlan) -> Iterator[str]:
    if names := extension.change.added_cases:
        yield f"{format_count(len(names), 'case')} added to the baseline: {format_truncated_list(names, 10)}"
    if extension.deepened_cases:
        yield f"more trials were recorded for {format_count(len(extension.deepened_cases), 'case')}"
    if plan.unextended:
        yield (
            f"no trials were added to {format_count(len(plan.unextended), 'case')} whose reference has another reviewer"
            " or outdated scores; run `goldgate rescore --baseline --live` for the scores, or record more trials with"
            " --update-baseline --reset-reference"
        )
