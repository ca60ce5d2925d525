"""Recording which config and corpus a run read, so that later commands edit the same corpus."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

from goldgate.project.history import find_stored_run, iterate_standalone_runs, list_stored_runs
from goldgate.project.layout import CONFIG_FILE_NAME, PathLike, Project, load_config, open_project
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, Record

_META_KEY = "project_paths"


class _RunPaths(Record):
    """Paths relative to the project's root, so that a copy of the project refers to its own files."""

    config: str | None
    corpus: str


def save_run_paths(project: Project, store: RunStore) -> None:
    config = project.config_file and os.path.relpath(project.config_file, project.root)
    paths = _RunPaths(config=config, corpus=os.path.relpath(project.corpus, project.root))
    store.set_meta(_META_KEY, paths.to_json())


def get_command_options(project: Project) -> dict[str, str]:
    """Return the options that select `project` from the working directory. Those with default values are omitted."""
    paths = {
        "--config": (project.config_file, Path.cwd().resolve() / CONFIG_FILE_NAME),
        "--corpus": (project.corpus, project.root / "corpus"),
        "--baselines": (project.baselines, project.root / "baselines"),
    }
    return {option: os.path.relpath(path) for option, (path, default) in paths.items() if path and path != default}


def format_command(project: Project, *arguments: str) -> str:
    """Format a goldgate command line that selects `project`."""
    return shlex.join(["goldgate", *arguments, *chain.from_iterable(get_command_options(project).items())])


def open_run_project(
    config: PathLike | None, corpus: PathLike | None, run_reference: str | None
) -> tuple[Project, Path | None]:
    """Open the project that a stored run read, and return it with the run's path.

    `config` and `corpus` default to the run's. With `corpus`, `latest` is the newest run of that corpus. A
    `run_reference` of None is the newest run, or no run. It prefers a run that is whole and has no overrides.

    Raises:
        InputError: If the run does not exist, or read a corpus other than `corpus`.
    """
    project = open_project(config, corpus)
    candidates: Iterable[Path]
    if run_reference is None:
        run_paths = list_stored_runs(project)
        candidates = chain(filterfalse(_is_exploratory, run_paths), run_paths)
    elif run_reference == "latest":
        candidates = iterate_standalone_runs(project)
    else:
        candidates = [find_stored_run(project, run_reference)]
    for run_path in candidates:
        if (paths := _read_run_paths(run_path)) is None:
            return project, run_path
        run_corpus = (project.root / paths.corpus).resolve()
        if corpus is None or run_corpus == project.corpus:
            project = replace(project, corpus=run_corpus)
            if config is None and paths.config and (config_file := project.root / paths.config).is_file():
                project = replace(project, config=load_config(config_file), config_file=config_file.resolve())
            return project, run_path
    if run_reference is None:
        return project, None
    cause = f"there is no stored run {run_reference!r} of the corpus {os.path.relpath(project.corpus)}"
    raise InputError(cause, project.state_directory / "runs")


def _is_exploratory(run_path: Path) -> bool:
    with RunStore.open(run_path) as store:
        return store.manifest.is_exploratory


def _read_run_paths(run_path: Path) -> _RunPaths | None:
    with RunStore.open(run_path) as store:
        paths_json = store.get_meta(_META_KEY)
    return _RunPaths.model_validate_json(paths_json) if paths_json else None
