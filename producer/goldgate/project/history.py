"""Naming, listing and finding the stored runs of a project."""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from goldgate.project.layout import Project
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, format_suggestion

_INDEX_BY_ALIAS = {"latest": 0, "previous": 1}


def generate_run_id() -> str:
    """Return a unique run ID. IDs sort lexicographically by creation time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(3)}"


def ensure_runs_directory(project: Project) -> Path:
    """Return the directory of stored runs. If it is missing, create it along with a .gitignore that excludes it."""
    directory = project.state_directory / "runs"
    if not directory.is_dir():
        directory.mkdir(parents=True, exist_ok=True)
        (project.state_directory / ".gitignore").write_text("*\n", encoding="utf-8")
    return directory


def get_run_path(project: Project, run_id: str) -> Path:
    return ensure_runs_directory(project) / f"{run_id}.sqlite"


def list_stored_runs(project: Project) -> list[Path]:
    """Return the paths of the stored runs, newest first."""
    return sorted((project.state_directory / "runs").glob("*.sqlite"), reverse=True)


def iterate_standalone_runs(project: Project) -> Iterator[Path]:
    """Yield the paths of the stored runs, newest first, except those of an experiment's variants.

    An unreadable run is yielded, so that the caller reports it instead of silently using an older run.
    """
    for path in list_stored_runs(project):
        experiment_id = None
        with suppress(InputError), RunStore.open(path) as store:
            experiment_id = store.manifest.experiment_id
        if experiment_id is None:
            yield path


def open_existing_runs(paths: Iterable[Path]) -> Iterator[RunStore]:
    """Open each run in turn, and close it before the next. Skip one that was pruned after it was listed."""
    for path in paths:
        try:
            store = RunStore.open(path)
        except InputError:
            if path.exists():
                raise
            continue
        with store:
            yield store


def find_stored_run(project: Project, reference: str = "latest") -> Path:
    """Return the path of the run that `reference` identifies: a path, an ID or its prefix, a name or an alias."""
    if reference.endswith(".sqlite") and Path(reference).is_file():
        return Path(reference)
    if named_path := find_named_run(project, reference):
        return named_path
    if (index := _INDEX_BY_ALIAS.get(reference)) is not None:
        matches = list(islice(iterate_standalone_runs(project), index, index + 1))
    else:
        matches = [run for run in list_stored_runs(project) if run.stem.startswith(reference)]
    if len(matches) != 1:
        cause = "more than one run starts with" if matches else "there is no stored run"
        suggestion = "" if matches else format_suggestion(reference, (name for name, _ in _read_run_names(project)))
        raise InputError(f"{cause} {reference!r}{suggestion}", project.state_directory / "runs")
    return matches[0]


def find_named_run(project: Project, name: str) -> Path | None:
    """Return the path of the newest run with this name, or None if there is none."""
    if is_reserved_run_name(name):
        return None
    return next((path for run_name, path in _read_run_names(project) if run_name == name), None)


def is_reserved_run_name(name: str) -> bool:
    """Return whether `name` has another meaning where a command takes a run: an alias, an ID or a path."""
    return bool(re.fullmatch(r"latest|previous|(baselines|reports)(/.*)?|\d{8}(-.*)?|[./].*|.*\.(sqlite|json)", name))


def _read_run_names(project: Project) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each readable run that has a name, newest first."""
    for path in list_stored_runs(project):
        name = None
        with suppress(InputError), RunStore.open(path) as store:
            name = store.manifest.name
        if name:
            yield name, path
