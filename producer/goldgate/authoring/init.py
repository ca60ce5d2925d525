"""Initializing a project from the template files in starter/."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from goldgate.api import run
from goldgate.authoring.case_writer import write_new_file
from goldgate.authoring.ci_recipes import build_ci_recipe
from goldgate.project import CONFIG_FILE_NAME
from goldgate_worker.config import ForgeName
from goldgate_worker.util import ScratchDirectory, ensure_within_roots

_STARTER_DIRECTORY = Path(__file__).with_name("starter")
# This is stored under another name, or it would apply to goldgate's own repository.
_RENAMED_FILES = {"gitignore": ".gitignore"}
_EXAMPLE_BASELINE_PATH = "baselines/example.json"


class InitResult(NamedTuple):
    written_paths: list[str]
    existing_paths: list[str]
    next_steps: list[str]


def init_project(
    directory: Path, ci_system: ForgeName | Literal["none"] | None = None, source: str | None = None
) -> InitResult:
    """Write each starter file that is missing, and a CI recipe. An existing corpus receives no example cases.

    `ci_system` and `source` are as in `build_ci_recipe`. The returned paths are relative to `directory`.
    """
    directory = directory.resolve()
    recipe = None if ci_system == "none" else build_ci_recipe(directory, ci_system, source)
    sources = {
        file.relative_to(_STARTER_DIRECTORY).as_posix(): file
        for file in sorted(_STARTER_DIRECTORY.rglob("*"))
        if file.is_file()
    }
    files = {_RENAMED_FILES.get(path, path): file for path, file in sources.items()}
    existing_paths = [path for path in files if not path.startswith("corpus/") and os.path.lexists(directory / path)]
    if any((directory / "corpus").glob("[!.]*")):
        existing_paths.append("corpus/")
    written_paths = [path for path in files if not path.startswith(tuple(existing_paths))]
    destinations = [ensure_within_roots(directory / path, directory) for path in written_paths]
    recipe_paths, next_steps = [], []
    if recipe:
        recipe_path = Path(os.path.relpath(recipe.root / recipe.path, directory)).as_posix()
        if os.path.lexists(recipe.root / recipe.path):
            existing_paths.append(recipe_path)
        else:
            write_new_file(ensure_within_roots(recipe.root / recipe.path, recipe.root), recipe.text.encode())
            recipe_paths, next_steps = [recipe_path], recipe.next_steps
    for path, destination in zip(written_paths, destinations, strict=True):
        write_new_file(destination, files[path].read_bytes())
    if not {CONFIG_FILE_NAME, "corpus/"}.intersection(existing_paths) and not os.path.lexists(
        directory / _EXAMPLE_BASELINE_PATH
    ):
        # Record the baseline now, since a packaged one would become stale whenever the scorer changed.
        with ScratchDirectory("init-") as output_directory:
            run(config=directory / CONFIG_FILE_NAME, out=output_directory, update_baseline=True)
        written_paths.append(_EXAMPLE_BASELINE_PATH)
    return InitResult(written_paths + recipe_paths, existing_paths, next_steps)
