"""The preconditions of a verdict: a run covers this request, this reviewer and every planned trial."""

from collections.abc import Iterator, Mapping
from hashlib import sha256 as create_hash
from pathlib import Path

from goldgate_worker.domain import Manifest, TenantSetup
from goldgate_worker.scoring import compute_scorer_sha
from goldgate_worker.store import RunStore
from goldgate_worker.util import FatalError, format_truncated_list
lazy from goldgate_worker.repository import find_differing_files

GATE_REVISION = 3
"""Increment this when the same trials would get a different verdict."""

DATA_LOST_MESSAGE = "Redis lost part of the run, as happens when it evicts keys; set maxmemory-policy noeviction"

_UPGRADE_ADVICE = "run the same version of goldgate on the producer and on every worker"


# Checks that a stored run matches the request.


def find_differing_flags(stored: Manifest, requested: Manifest) -> Iterator[str]:
    """Yield each command-line flag in which `requested` differs from `stored`."""
    if stored.extends_baseline != requested.extends_baseline:
        yield "--extend-baseline"
    elif stored.updates_baseline != requested.updates_baseline:
        yield "--update-baseline"
    if stored.resets_reference != requested.resets_reference:
        yield "--reset-reference"
    if stored.records_mocks != requested.records_mocks:
        yield "--record"
    if stored.repeats != requested.repeats:
        yield "--repeats"
    if stored.gate.margin != requested.gate.margin:
        yield "--margin"
    if stored.variant != requested.variant:
        yield "--model or --prompt"
    if requested.name not in (None, stored.name):
        yield "--name"
    if stored.selection != requested.selection:
        yield "--case or --tag"
    elif stored.tenants.keys() != requested.tenants.keys():
        yield "--tenant"
    if stored.reads_cache and not requested.reads_cache and not requested.updates_baseline:
        yield "--no-cache"


def find_differing_inputs(stored: RunStore, requested: RunStore) -> Iterator[str]:
    """Yield each input that differs between two plans of the same tenants. Limits and prices may differ."""
    if stored.manifest.gate != requested.manifest.gate:
        yield "the gate's settings"
    for tenant, plan in requested.manifest.tenants.items():
        stored_plan = stored.manifest.tenants[tenant]
        if stored_plan.setup != plan.setup:
            yield f"the reviewer, prompt, rules or judge of {tenant}"
        elif _hash_cases(stored, tenant) != _hash_cases(requested, tenant):
            yield f"the cases or the baseline of {tenant}"
        elif stored_plan.baseline != plan.baseline and not stored.manifest.updates_baseline:
            yield f"the baseline of {tenant}"


def _hash_cases(store: RunStore, tenant: str) -> bytes:
    digest = create_hash()
    for case, baseline in store.read_case_rows(tenant):
        # An unfinished update may already have replaced the baselines of its complete tenants.
        digest.update(f"{case}{None if store.manifest.updates_baseline else baseline}".encode())
    return digest.digest()


# Checks that this process has the run's reviewer, scorer and gate.


def check_scorer(setup: TenantSetup, verdicts: str) -> None:
    """Raise FatalError unless this process has the scorer and judge revisions that the run was planned with."""
    if setup.settings.agent is None and compute_scorer_sha(setup.settings, verdicts) != setup.scorer_sha:
        raise FatalError(f"this process has another scorer or judge revision than the run; {_UPGRADE_ADVICE}")


def check_reviewer_sources(planned_hashes: Mapping[str, str], root: Path) -> None:
    """Raise FatalError unless the reviewer's source files under `root` have the hashes that the producer computed."""
    if differing_paths := find_differing_files(planned_hashes, root):
        path_list = format_truncated_list(differing_paths)
        raise FatalError(f"this worker's copy of the reviewer differs from the run's in {path_list}; update it")


def check_gate_revision(manifest: Manifest) -> None:
    """Raise FatalError unless this process has the gate revision that the run was planned with."""
    if manifest.gate_revision != GATE_REVISION:
        raise FatalError(
            f"this worker has gate revision {GATE_REVISION} and the run has {manifest.gate_revision}; {_UPGRADE_ADVICE}"
        )


# Checks that the store has every planned trial.


def find_missing_trials(store: RunStore) -> dict[str, list[tuple[int, int]]]:
    """Return, by tenant, the case id and number of each planned trial that the store has no row for."""
    missing_trials: dict[str, list[tuple[int, int]]] = {}
    if store.manifest.experiment_id:
        # The producer chooses an experiment's trials, and checks each of them itself.
        return missing_trials
    for tenant, plan in store.manifest.tenants.items():
        first_batch = None if plan.first_batch is None else set(plan.first_batch)
        for case_id, trial_numbers in store.find_cases_with_gaps(tenant, plan.min_trials):
            if first_batch is not None and case_id not in first_batch and max(trial_numbers, default=-1) < 0:
                continue
            expected_numbers = range(max(plan.min_trials, max(trial_numbers, default=0) + 1))
            missing_trials.setdefault(tenant, []).extend(
                (case_id, number) for number in expected_numbers if number not in trial_numbers
            )
    return missing_trials


def find_incomplete_tenants(store: RunStore) -> set[str]:
    """Return the tenants for which the store lacks a planned case, baseline entry or trial."""
    incomplete_tenants = set(find_missing_trials(store))
    for tenant, plan in store.manifest.tenants.items():
        planned_counts = plan.cases, plan.baseline_cases, plan.rescored_trials
        if any(count < planned for count, planned in zip(store.count_rows(tenant), planned_counts, strict=True)):
            incomplete_tenants.add(tenant)
    return incomplete_tenants
