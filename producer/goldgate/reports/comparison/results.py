"""Read runs and baselines into a common representation for display, ranking and comparison."""

from collections.abc import Iterator
from dataclasses import dataclass

from goldgate.project import BASELINE_MODES, BaselineFile, BaselineSection
from goldgate_worker.domain import (
    BaselineCase,
    Report,
    RunMode,
    TenantReport,
    TenantSetup,
)
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError
lazy from goldgate_worker.gate import AgentFlowLearner


@dataclass(frozen=True, slots=True)
class TenantResults:
    """The results of one tenant in one mode. `cases` is a single-use iterator."""

    tenant: str
    mode: RunMode
    setup: TenantSetup
    cases: Iterator[tuple[str, BaselineCase]]
    errored_cases: frozenset[str] = frozenset()
    """The cases without a result, including those that the run skipped."""
    is_baseline: bool = False
    is_partial: bool = False
    """Whether the run has only selected cases, so that a missing case or tenant was not removed."""


def read_baseline_results(file: BaselineFile) -> Iterator[TenantResults]:
    for mode in BASELINE_MODES:
        if section := file.read(mode):
            yield TenantResults(file.read_tenant_name(), mode, section[0], iter(section[1]), is_baseline=True)


def require_report(store: RunStore) -> Report:
    """Return the run's report. Raise `InputError` if the run is unfinished."""
    if (report := store.get_report()) is None:
        raise InputError("this run is not finished; complete it with `goldgate run --resume`", store.path)
    return report


def find_skipped_cases(store: RunStore, tenant: str, tenant_report: TenantReport) -> set[str]:
    """Return the names of the cases that a run which stopped early, or a variant in an experiment, did not review."""
    if not (tenant_report.cases.skipped or store.manifest.experiment_id):
        return set()
    return {name for _, name, trial_count in store.read_trial_counts(tenant) if not trial_count}


def read_run_results(store: RunStore) -> Iterator[TenantResults]:
    report = require_report(store)
    for tenant, tenant_report in report.tenants.items():
        setup, cases = build_baseline_section(store, tenant)
        errored_cases = frozenset(case for case_names in tenant_report.errors.values() for case in case_names)
        errored_cases |= find_skipped_cases(store, tenant, tenant_report)
        yield TenantResults(tenant, report.mode, setup, iter(cases), errored_cases, is_partial=bool(report.partial))


def build_baseline_section(store: RunStore, tenant: str) -> BaselineSection:
    """Convert the setup and the scored cases of `tenant` to the form that a baseline stores."""
    setup = store.read_setup(store.manifest.tenants[tenant].setup)
    if store.manifest.mode == "live" and setup.settings.reviewer.traits.tools and setup.flow is None:
        learner = AgentFlowLearner()
        # Extra trials run only for cases that appear worse, so only the trials that every case has are unbiased.
        unbiased_trial_count = store.manifest.repeats or (None if store.manifest.updates_baseline else 1)
        for record in store.read_case_records(tenant):
            for trial in record.get_candidate_trials()[:unbiased_trial_count]:
                learner.add(trial.answer)
        setup.flow = learner.build_flow()
    scored_records = (record for record in store.read_case_records(tenant) if record.error is None)
    return setup, (
        (record.case.name, BaselineCase.from_case(record.case, record.get_candidate_trials()))
        for record in scored_records
    )
