"""Deleting a project's old stored runs, the content that no run refers to, and abandoned temporary files."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple

from pydantic import Field, ValidationError

from goldgate.project.history import list_stored_runs
from goldgate.project.layout import Project
from goldgate_worker.store import BLOB_STORE_NAME, RunStore, collect_garbage, delete_run_unless_open, lock_blob_store
from goldgate_worker.util import InputError, Record, format_count, remove_abandoned_files, remove_path

PLANNER_TIMEOUT_S = 60
MIN_UNFINISHED_AGE_S = 60
"""A younger unfinished run counts as in use, because its process closes it briefly after planning."""
MIN_LEFTOVER_AGE_S = 3600

_LEFTOVER_PATTERNS = ("*.planning", "*.fetching", "[!.]*.estimate*", ".resume-????????", "*.lock", "*-wal", "*-shm")
"""The temporary files that accompany a run's file, or that format 1 used."""


class PrunePolicy(NamedTuple):
    """Selects the runs to delete. A run must satisfy every condition that is set, and without any none is selected."""

    keep_count: int | None = None
    min_age_s: float | None = None
    includes_unfinished: bool = False


class PruneResult(Record):
    """The field names are the keys of `runs prune --json`."""

    is_dry_run: bool
    deleted: list[str] = Field(default_factory=list, description="Run ids, newest first")
    skipped: dict[str, str] = Field(default_factory=dict, description="Why each of these old runs was kept")
    kept_count: int = 0
    temporary_file_count: int = 0
    freed_bytes: int = 0

    def format_summary(self) -> str:
        lines = [f"{'Would delete' if self.is_dry_run else 'Deleted'} {run_id}." for run_id in self.deleted]
        lines += [f"Kept {run_id}: {reason}." for run_id, reason in self.skipped.items()]
        deleted_runs, kept_runs = format_count(len(self.deleted), "run"), f"{self.kept_count:,}"
        if self.is_dry_run:
            return "\n".join([*lines, f"Would delete {deleted_runs} and keep {kept_runs}."])
        temporary_files = format_count(self.temporary_file_count, "abandoned temporary file")
        totals = f"Deleted {deleted_runs} and kept {kept_runs}, which freed {self.freed_bytes / 1e6:,.1f} MB."
        return "\n".join([*lines, totals + (f" Removed {temporary_files}." if self.temporary_file_count else "")])


def prune_project(project: Project, policy: PrunePolicy, *, is_dry_run: bool = False) -> PruneResult:
    """Delete the runs that `policy` selects, unless they are in use, and then whatever no run needs.

    Raises:
        InputError: If another process plans a run for longer than `PLANNER_TIMEOUT_S`.
    """
    result, state_directory = PruneResult(is_dry_run=is_dry_run), project.state_directory
    selected_paths = list(_select_runs(project, policy, result.skipped))
    if is_dry_run:
        result.deleted = [path.stem for path in selected_paths]
        result.kept_count = len(list_stored_runs(project)) - len(selected_paths)
        return result
    initial_bytes = _measure_runs_bytes(state_directory)
    try:
        if selected_paths:
            # A planner reads earlier runs, and holds this lock meanwhile.
            with lock_blob_store(state_directory, is_exclusive=True, timeout_s=PLANNER_TIMEOUT_S):
                for path in selected_paths:
                    if delete_run_unless_open(path):
                        result.deleted.append(path.stem)
                    else:
                        result.skipped[path.stem] = "another process is using it"
        result.temporary_file_count = _remove_temporary_files(project)
        collect_garbage(state_directory, PLANNER_TIMEOUT_S)
    except TimeoutError:
        cause = f"another process has been planning or fetching a run for {PLANNER_TIMEOUT_S} s; prune again later"
        raise InputError(cause, state_directory) from None
    result.kept_count = len(list_stored_runs(project))
    result.freed_bytes = max(initial_bytes - _measure_runs_bytes(state_directory), 0)
    return result


def _select_runs(project: Project, policy: PrunePolicy, skipped: dict[str, str]) -> Iterator[Path]:
    """Yield the runs to delete, newest first. Add to `skipped` those that are old enough, but must be kept."""
    if policy.keep_count is None and policy.min_age_s is None:
        return
    newer_count = 0
    for path in list_stored_runs(project):
        try:
            with RunStore.open(path) as store:
                age_s, is_finished = time.time() - store.manifest.created_at, store.get_verdict() is not None
                is_experiment = store.manifest.experiment_id is not None
        except InputError, ValidationError, sqlite3.Error:
            skipped[path.stem] = "it cannot be read, so delete its file yourself if you do not need it"
            continue
        is_old = newer_count >= (policy.keep_count or 0) and age_s >= (policy.min_age_s or 0)
        # Neither an unfinished run nor an experiment's many runs may displace a gate from the newest `keep_count`.
        newer_count += is_finished and not is_experiment
        if not is_old:
            continue
        if not (is_finished or policy.includes_unfinished):
            skipped[path.stem] = "it is unfinished, and only --unfinished deletes such a run"
        elif not is_finished and age_s < MIN_UNFINISHED_AGE_S:
            skipped[path.stem] = "it has just started"
        else:
            yield path


def _remove_temporary_files(project: Project) -> int:
    runs_directory = project.state_directory / "runs"
    directories = (
        *(runs_directory, project.state_directory / "repositories", Path(gettempdir())),
        *(project.baselines, project.output_directory, project.corpus),
    )
    removed_count = sum(map(remove_abandoned_files, directories))
    for path in (path for pattern in _LEFTOVER_PATTERNS for path in list(runs_directory.glob(pattern))):
        with suppress(FileNotFoundError):
            is_old = time.time() - path.lstat().st_mtime > MIN_LEFTOVER_AGE_S
            # A run's write-ahead log holds its latest trials, and its lock file may be held.
            if is_old and not (path.suffix.startswith((".lock", ".sqlite")) and path.with_suffix(".sqlite").exists()):
                remove_path(path)
                removed_count += 1
    return removed_count


def _measure_runs_bytes(state_directory: Path) -> int:
    total_bytes = 0
    for path in (state_directory / BLOB_STORE_NAME, *state_directory.glob("runs/**/*")):
        with suppress(FileNotFoundError):
            total_bytes += path.lstat().st_size
    return total_bytes
