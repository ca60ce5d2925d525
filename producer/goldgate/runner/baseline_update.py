"""Recording of a run's results as a baseline, without ever replacing a newer baseline."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from goldgate.project import (
    BaselineFile,
    BaselineSection,
    Project,
    ensure_runs_directory,
    hash_baseline_section,
    list_stored_runs,
    open_existing_runs,
)
from goldgate.reports import build_baseline_section
from goldgate.runner.baseline_reference import build_updated_section
from goldgate.runner.run_history import MAX_RECENT_RUNS
from goldgate_worker.domain import BaselineChange, TenantReport
from goldgate_worker.gate import ReferenceAction, choose_reference_action
from goldgate_worker.store import RunStore
from goldgate_worker.util import compute_sha256, format_count, format_truncated_list

NEWER_BASELINE_REASON = "its baseline changed after this run was planned and may be newer, so it was kept"


def update_baseline(project: Project, store: RunStore, tenant: str, tenant_report: TenantReport) -> None:
    """Write the tenant's results as its baseline, unless the current one may be newer, and amend `tenant_report`."""
    action = choose_reference_action(store, tenant, tenant_report)
    if not _write_unless_newer(project, store, tenant, action):
        tenant_report.verdict, tenant_report.reasons = "no-baseline", [NEWER_BASELINE_REASON]
        return
    tenant_report.baseline_change = BaselineChange(is_worse=action.is_worse, keeps_reference=action.is_kept)
    if action.description:
        (tenant_report.reasons if action.is_worse else tenant_report.notes).append(action.description)
    if names := store.manifest.tenants[tenant].uncompared:
        tenant_report.notes.append(
            f"{format_count(len(names), 'case')} not compared with the old baseline, whose scores are for other labels"
            f" or another judge: {format_truncated_list(names)}"
        )


def get_lock_path(project: Project) -> Path:
    return ensure_runs_directory(project).with_name("baselines.lock")


def _write_unless_newer(project: Project, store: RunStore, tenant: str, action: ReferenceAction) -> bool:
    """Write the baseline. Return False, writing nothing, if the current one may be newer.

    This is a compare-and-swap: a baseline has no timestamp, because identical results must produce identical bytes.
    """
    baseline_file, mode, lock_path = project.get_baseline_file(tenant), store.manifest.mode, get_lock_path(project)
    while True:
        version = baseline_file.get_version()
        if hash_baseline_section(baseline_file.read(mode)) not in (None, store.manifest.tenants[tenant].replaces_sha):
            results_sha = hash_baseline_section(baseline_file.read(mode), includes_reference=False)
            if results_sha == _hash_results(store, tenant):
                # This run is already recorded, and its reference may have been reset since.
                return True
            if results_sha not in _hash_earlier_results(project, store, tenant):
                return False
        # If the only difference is new cases, write only those, so that two branches that each add one can merge.
        added_names = _find_only_added_cases(baseline_file, store, build_updated_section(store, tenant, action))
        setup, cases = build_updated_section(store, tenant, action)
        if added_names is None:
            is_written = baseline_file.write_if_unchanged(tenant, mode, (setup, cases), version, lock_path)
        else:
            additions = setup, ((name, case) for name, case in cases if name in added_names)
            is_written = not added_names or baseline_file.extend_if_unchanged(mode, additions, version, lock_path)
        if is_written:
            return True


def _find_only_added_cases(baseline_file: BaselineFile, store: RunStore, section: BaselineSection) -> set[str] | None:
    """Return the cases that `section` adds to the baseline, or None if the baseline must be rewritten."""
    if not (current_section := baseline_file.read(store.manifest.mode)) or baseline_file.is_oversized():
        return None
    (old_setup, old_cases), (setup, cases) = current_section, section
    # A new case can be the first to which a rule is routed.
    extended_setup = old_setup.model_copy(
        update={"rules": setup.rules | old_setup.rules, "prompt_sha": setup.prompt_sha}
    )
    if extended_setup.to_json() != setup.to_json():
        return None
    sha_by_case = {name: compute_sha256(case.to_json()) for name, case in cases}
    if any(sha_by_case.pop(name, None) != compute_sha256(case.to_json()) for name, case in old_cases):
        return None
    return set(sha_by_case)


def _hash_results(store: RunStore, tenant: str) -> str | None:
    return hash_baseline_section(build_baseline_section(store, tenant), includes_reference=False)


def _hash_earlier_results(project: Project, store: RunStore, tenant: str) -> Iterator[str | None]:
    """Yield the hash of the results of each update that was planned before this run."""
    earlier_paths = (path for path in list_stored_runs(project) if path.stem < store.manifest.run_id)
    earlier_stores = (earlier for earlier in open_existing_runs(earlier_paths) if not earlier.manifest.experiment_id)
    for earlier_store in islice(earlier_stores, MAX_RECENT_RUNS):
        manifest = earlier_store.manifest
        if manifest.updates_baseline and manifest.mode == store.manifest.mode and tenant in manifest.tenants:
            yield _hash_results(earlier_store, tenant)
