"""goldgate init."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from goldgate.authoring import init_project


def command(
    directory: Annotated[Path, Argument(metavar="DIRECTORY", help="The directory of the new project.")] = Path(),
    ci: Annotated[
        Literal["github", "gitlab", "azure", "none"] | None,
        Option(help="The CI system to write a recipe for.", show_default="by the git remote and the CI files"),
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="URL", help="What the recipe installs goldgate from.", show_default="where this copy came from"),
    ] = None,
) -> None:
    """Write a small working project, JSON Schemas and a CI recipe. Nothing is overwritten."""
    result = init_project(directory, ci, source)
    for path in result.written_paths:
        print(f"wrote {path}")
    for path in result.existing_paths:
        print(f"kept  {path} (it was there already)")
    for step in result.next_steps:
        print(step)
    print("Next: `goldgate run` gates the project, and `goldgate mine REPO --tenant NAME` adds cases from a history.")
