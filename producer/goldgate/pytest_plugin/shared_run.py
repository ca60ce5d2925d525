"""One run for all the tests of a pytest session, including those in other pytest-xdist workers."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from goldgate_worker.domain import Report
from goldgate_worker.util import InputError, Record, describe_error, write_atomically


class RunOutcome(Record):
    report: Report | None = None
    error: str | None = None
    """Why there is no report."""


def run_once(directory: Path, execute_run: Callable[[], Report]) -> RunOutcome:
    """Return the outcome that is stored in `directory`. The first process to ask for it calls `execute_run`."""
    path = directory / "outcome.json"
    with FileLock(directory / "outcome.lock"):
        if not path.exists():
            # If this process is killed, as by a test timeout, the next test must not pay for a second run.
            _write_outcome(path, RunOutcome(error="the run was interrupted; continue it with `goldgate run --resume`"))
            try:
                _write_outcome(path, RunOutcome(report=execute_run()))
            except InputError as error:
                _write_outcome(path, RunOutcome(error=str(error)))
            except Exception as error:
                _write_outcome(path, RunOutcome(error=describe_error(error)))
                raise
        return RunOutcome.model_validate_json(path.read_bytes())


def _write_outcome(path: Path, outcome: RunOutcome) -> None:
    with write_atomically(path) as file:
        file.write(outcome.to_json())
