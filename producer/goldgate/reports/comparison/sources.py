"""Resolve a command-line reference to a stored run or to baseline files, and read its results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from goldgate.project import BaselineFile, Project, find_named_run, find_stored_run
from goldgate.reports.comparison.compare import ResultsComparison, compare_results
from goldgate.reports.comparison.results import TenantResults, read_baseline_results, read_run_results, require_report
from goldgate.reports.comparison.show import render_ranking, render_results
from goldgate.reports.markdown import render_markdown
from goldgate.reports.run_scope import describe_run_scope
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, escape_markdown, format_inline_code, format_suggestion


def resolve_run_path(project: Project, reference: str) -> Path | None:
    """Return the path of the stored run that `reference` identifies, or None if it identifies baselines.

    A report.json file, or a directory that contains one, identifies the run that wrote it.
    """
    path = Path(reference)
    if path.exists() and (named_path := find_named_run(project, reference)):
        return named_path
    if path.suffix == ".json" and not path.exists():
        raise InputError("there is no such file", path)
    if not path.exists() or path.suffix == ".sqlite":
        return find_stored_run(project, reference)
    report_path = path / "report.json" if path.is_dir() else path
    run_id = BaselineFile(report_path).read_value("run_id") if report_path.is_file() else None
    if run_id is None:
        return None
    adjacent_run_path = report_path.resolve().parent.parent / ".goldgate" / "runs" / Path(f"{run_id}.sqlite").name
    return adjacent_run_path if adjacent_run_path.is_file() else find_stored_run(project, str(run_id))


@contextmanager
def open_results(project: Project, reference: str, tenants: Sequence[str] = ()) -> Iterator[list[TenantResults]]:
    """Open the results in a run, a baseline file or a directory of baseline files. Empty `tenants` selects all."""
    if run_path := resolve_run_path(project, reference):
        with RunStore.open(run_path) as store:
            yield _select_tenants(list(read_run_results(store)), tenants, reference)
    else:
        path = Path(reference)
        files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        yield _select_tenants(
            [results for file in files for results in read_baseline_results(BaselineFile(file))], tenants, reference
        )


def compare_references(project: Project, old: str, new: str, tenants: Sequence[str]) -> ResultsComparison:
    """Compare the results that the references `old` and `new` identify."""
    with open_results(project, old, tenants) as old_results, open_results(project, new, tenants) as new_results:
        return compare_results(old_results, new_results, f"From {format_inline_code(old)} to {format_inline_code(new)}")


def render_stored_results(project: Project, reference: str, tenants: Sequence[str], *, rank: bool) -> str:
    """Render the results that `reference` identifies as Markdown.

    With `rank`, render the ranking. Otherwise render each tenant's metrics, preceded by the run's report if `reference`
    is a run and `tenants` is empty.
    """
    with open_results(project, reference, tenants) as results:
        metrics_markdown = (render_ranking if rank else render_results)(results)
    if not (run_path := resolve_run_path(project, reference)):
        return metrics_markdown
    with RunStore.open(run_path) as store:
        if tenants or rank:
            scope = describe_run_scope(require_report(store))
            return f"This is a {escape_markdown(scope)}.\n\n{metrics_markdown}" if scope else metrics_markdown
        return f"{render_markdown(require_report(store))}\n{metrics_markdown}"


def _select_tenants(all_results: list[TenantResults], tenants: Sequence[str], reference: str) -> list[TenantResults]:
    available_tenants = {results.tenant for results in all_results}
    if not available_tenants:
        raise InputError("contains no results", reference)
    for tenant in tenants:
        if tenant not in available_tenants:
            raise InputError(f"has no tenant {tenant!r}{format_suggestion(tenant, available_tenants)}", reference)
    return [results for results in all_results if results.tenant in tenants or not tenants]
