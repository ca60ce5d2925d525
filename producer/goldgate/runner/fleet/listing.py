"""Summaries of fleet runs and stored runs, formatted as a table."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from goldgate.project import Project, list_stored_runs, open_existing_runs
from goldgate_worker.fleet import RunSummary
from goldgate_worker.util import to_single_line


def summarize_stored_runs(project: Project) -> Iterator[RunSummary]:
    return map(RunSummary.from_store, open_existing_runs(list_stored_runs(project)))


def format_run_table(runs: Sequence[RunSummary]) -> str:
    rows = [("run", "planned", "mode", "tenants", "trials", "errored", "state", "name", "variant")]
    rows += [
        (
            run.run_id,
            f"{datetime.fromtimestamp(run.created_at):%Y-%m-%d %H:%M}",
            run.mode,
            f"{run.tenants:,}",
            f"{run.ended:,}/{run.planned:,}",
            f"{run.errored:,}",
            (run.verdict or run.state) + (" (partial)" if run.partial else ""),
            to_single_line(run.name or ""),
            to_single_line(run.variant or ""),
        )
        for run in runs
    ]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    column_widths = [max(map(len, column)) for column in columns]
    return "\n".join(
        "  ".join(map(str.ljust, row, column_widths, strict=False)).rstrip() for row in zip(*columns, strict=True)
    )
