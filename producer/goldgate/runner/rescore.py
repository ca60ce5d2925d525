"""Rescoring of stored answers with the current labels and judge, without calling a reviewer."""

from collections.abc import Sequence

from goldgate.project import Project, find_stored_run, list_case_names, list_gated_tenants
from goldgate.runner.options import RunOptions
from goldgate.runner.plan import plan_run
from goldgate.runner.run import execute_run
from goldgate_worker.domain import BaselineCase, Case, CaseMetadata, Progress, Report, RunMode, TenantSetup, Trial
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError


def rescore_run(project: Project, reference: str, tenants: Sequence[str], progress: Progress) -> Report:
    """Rescore and gate the answers of the stored run `reference`, as a new run."""
    with RunStore.open(find_stored_run(project, reference)) as source_store:
        manifest = source_store.manifest
        live = manifest.mode == "live"
        project_tenants = list_gated_tenants(project, live=live)
        if unknown_tenants := sorted(set(tenants) - manifest.tenants.keys()):
            raise InputError(f"run {manifest.run_id} has no tenant {unknown_tenants[0]!r}")
        selected_tenants = _require_tenants(
            tenants or [name for name in manifest.tenants if name in project_tenants], f"run {manifest.run_id}"
        )
        cases = _list_remaining_cases(project, source_store, selected_tenants) if manifest.selection else ()
        options = RunOptions(tenants=selected_tenants, cases=cases, live=live, repeats=manifest.repeats)
        path = plan_run(project, options, answers=_RunAnswerSource(source_store))
    with RunStore.open(path) as store:
        store.set_manifest(store.manifest.model_copy(update={"variant": manifest.variant}))
        return execute_run(project, store, progress)


def _list_remaining_cases(project: Project, store: RunStore, tenants: Sequence[str]) -> list[str]:
    """Return, as TENANT/CASE, the cases of `tenants` in `store` that the project still has."""
    references = [
        f"{tenant}/{name}"
        for tenant, directory in list_gated_tenants(project, tenants, live=store.manifest.mode == "live").items()
        for name in list_case_names(project, tenant, directory).intersection(store.read_case_names(tenant))
    ]
    if not references:
        raise InputError(f"the project no longer has any case of run {store.manifest.run_id}")
    return references


def rescore_baselines(
    project: Project, mode: RunMode, tenants: Sequence[str], progress: Progress, *, reset_reference: bool = False
) -> Report:
    """Rescore the answers in the tenants' baselines, and replace the baselines with the results."""
    live = mode == "live"
    baseline_tenants = [
        name for name in list_gated_tenants(project, tenants, live=live) if project.get_baseline_file(name).read(mode)
    ]
    options = RunOptions(
        tenants=_require_tenants(baseline_tenants, f"a {mode} baseline"),
        live=live,
        update_baseline=True,
        reset_reference=reset_reference,
    )
    with RunStore.open(plan_run(project, options, answers=_BaselineAnswerSource(project, mode))) as store:
        return execute_run(project, store, progress)


class _RunAnswerSource:
    """An `AnswerSource` that reads a stored run."""

    def __init__(self, source_store: RunStore) -> None:
        self._source_store = source_store

    def get_trials(self, case: Case) -> list[Trial]:
        record = next(self._source_store.read_case_records(case.tenant, case.name), None)
        if record is None or not _adopt_answer_metadata(case, record.case):
            return []
        default_error = "the stored run has no answer for this trial"
        return [
            Trial(answer=trial.answer) if trial.answer else Trial(error=trial.error or default_error)
            for trial in record.trials
        ]

    def adapt_setup(self, tenant: str, planned_setup: TenantSetup) -> TenantSetup:
        return _replace_scoring_settings(
            self._source_store.read_setup(self._source_store.manifest.tenants[tenant].setup), planned_setup
        )


class _BaselineAnswerSource:
    """An `AnswerSource` that reads baselines. It caches one tenant, because the planner goes tenant by tenant."""

    def __init__(self, project: Project, mode: RunMode) -> None:
        self._project, self._mode = project, mode
        self._cached_section: dict[str, tuple[TenantSetup, dict[str, str]]] = {}

    def get_trials(self, case: Case) -> list[Trial]:
        case_json = self._load_section(case.tenant)[1].get(case.name)
        baseline_case = BaselineCase.model_validate_json(case_json) if case_json else None
        return (
            [Trial(answer=trial.answer) for trial in baseline_case.trials]
            if baseline_case and _adopt_answer_metadata(case, baseline_case)
            else []
        )

    def adapt_setup(self, tenant: str, planned_setup: TenantSetup) -> TenantSetup:
        return _replace_scoring_settings(self._load_section(tenant)[0], planned_setup)

    def _load_section(self, tenant: str) -> tuple[TenantSetup, dict[str, str]]:
        if tenant not in self._cached_section and (section := self._project.get_baseline_file(tenant).read(self._mode)):
            self._cached_section = {tenant: (section[0], {name: case.to_json() for name, case in section[1]})}
        return self._cached_section[tenant]


def _adopt_answer_metadata(case: Case, answered_case: CaseMetadata) -> bool:
    """Copy the wording hash, model and caps of `answered_case` to `case`, and return whether their inputs match."""
    case.wording_sha, case.model, case.caps = answered_case.wording_sha, answered_case.model, answered_case.caps
    return case.input_sha == answered_case.input_sha


def _replace_scoring_settings(answered_setup: TenantSetup, planned_setup: TenantSetup) -> TenantSetup:
    scoring_fields = {"judge": planned_setup.settings.judge, "scoring": planned_setup.settings.scoring}
    settings = answered_setup.settings.model_copy(update=scoring_fields)
    return answered_setup.model_copy(update={"settings": settings, "scorer_sha": planned_setup.scorer_sha})


def _require_tenants(tenants: Sequence[str], source_description: str) -> Sequence[str]:
    if not tenants:
        raise InputError(f"no tenant of this project has answers in {source_description}")
    return tenants
