"""goldgate ci."""

import os
import re
from pathlib import Path
from typing import Annotated, override

from typer import Argument, Exit, Option

from goldgate.cli._options import OutOption
from goldgate.cli._progress import show_progress
from goldgate.serve import check_pull_request
from goldgate_worker.domain import Progress

# GitHub Actions and Azure Pipelines execute the log lines that contain these, and one can set a job's result.
_LOGGING_COMMAND = re.compile(r"(#)(?=#(?:vso)?\[)|^([^\S\n]*:)(?=:)", re.MULTILINE | re.IGNORECASE)


def escape_logging_commands(text: str) -> str:
    return _LOGGING_COMMAND.sub(r"\g<0> ", text)


class _EscapingProgress(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @override
    def advance(self, ended: int, planned: int) -> None:
        self._progress.advance(ended, planned)

    @override
    def notice(self, message: str) -> None:
        self._progress.notice(escape_logging_commands(message))


def command(
    directory: Annotated[Path, Argument(metavar="DIRECTORY", help="The project's directory in the checkout.")] = Path(),
    out: OutOption = None,
    cache: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Keep the answer cache here, for the CI system to save.")
    ] = None,
    pull_request: Annotated[
        int | None,
        Option(
            metavar="NUMBER",
            min=1,
            envvar="GOLDGATE_PULL_REQUEST",
            help="In a manual job: test this pull request without running its code.",
        ),
    ] = None,
) -> None:
    """Gate a CI job's pull request against its target branch, and update one comment on it.

    Exits 0 on a pass, 1 on a regression, 2 on bad input or no baseline, and 3 if a change was not tested.
    """
    with show_progress("The cache has the finished trials.") as progress:
        result = check_pull_request(directory, out, cache, pull_request, _EscapingProgress(progress))
    print(escape_logging_commands(result.summary))
    if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary_path).open("a", encoding="utf-8") as file:
            file.write(result.summary)
    raise Exit(result.exit_code)
