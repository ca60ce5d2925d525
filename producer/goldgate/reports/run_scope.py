"""Descriptions of what sets a run apart from a whole gate of the configured reviewer."""

from goldgate_worker.domain import CaseSelection, Report
from goldgate_worker.util import format_truncated_list


def describe_run_scope(run: Report) -> str | None:
    """Return a phrase such as `partial run (tag auth) with model M`, or None for a whole run without overrides."""
    if not (run.partial or run.variant):
        return None
    subject = f"partial run ({_format_selection(run.partial)})" if run.partial else "run"
    return f"{subject} with {run.variant}" if run.variant else subject


def _format_selection(selection: CaseSelection) -> str:
    return format_truncated_list([*(f"tag {tag}" for tag in selection.tags), *selection.cases], 3)
