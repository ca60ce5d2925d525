"""Render results, rankings and reviewer diagnostics as Markdown."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

from goldgate.reports import formatting
from goldgate.reports.comparison.ranking import rank_tenants
from goldgate.reports.comparison.results import TenantResults
from goldgate.reports.templating import get_template_environment
from goldgate_worker.domain import UNCATEGORISED, CaseRecord, Diagnostics, MetricTotals, SeverityTotals, Trial
from goldgate_worker.gate import CountAccumulator
from goldgate_worker.scoring import tally_trials
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, format_count

MAX_DIAGNOSTICS_PER_TENANT = 3


class _ResultsSummary(NamedTuple):
    results: TenantResults
    case_count: int
    trial_count: int
    totals_by_category: dict[str, MetricTotals]
    severities: dict[str, SeverityTotals]


class _DiagnosticsEntry(NamedTuple):
    priority: int
    case: str
    trial_number: int
    outcome: str
    diagnostics: Diagnostics


def render_results(all_results: Iterable[TenantResults]) -> str:
    return _render_template("results.md", summaries=map(_summarize_results, all_results))


def render_ranking(all_results: Iterable[TenantResults]) -> str:
    return _render_template("ranking.md", rankings=rank_tenants(all_results))


def render_diagnostics(store: RunStore, tenants: Sequence[str] = ()) -> str:
    """Render the diagnostics of a few trials of each tenant, failed ones first. Empty `tenants` selects all."""
    sections = {}
    for tenant in tenants or store.manifest.tenants:
        reviewer = store.read_setup(store.manifest.tenants[tenant].setup).settings.reviewer
        if store.manifest.mode != "live" or not reviewer.traits.is_external:
            continue
        selected: list[_DiagnosticsEntry] = []
        entry_count = 0
        for entries in map(_list_diagnostics, store.read_case_records(tenant)):
            selected = nsmallest(MAX_DIAGNOSTICS_PER_TENANT, selected + entries)
            entry_count += len(entries)
        if selected:
            sections[tenant] = selected, entry_count - len(selected)
    return _render_template("diagnostics.md", tenants=sections)


def render_case_diagnostics(store: RunStore, reference: str) -> str:
    """Render the diagnostics of every trial of the case that `reference` names as TENANT/CASE."""
    tenant, _, name = reference.partition("/")
    if not (record := next(store.read_case_records(tenant, name), None)):
        raise InputError(f"--case must name a case of the run as TENANT/CASE, got {reference!r}")
    if not (entries := _list_diagnostics(record)):
        return "No trial of this case has diagnostics.\n"
    return _render_template("diagnostics.md", tenants={tenant: (entries, 0)})


def _list_diagnostics(record: CaseRecord) -> list[_DiagnosticsEntry]:
    entries = []
    for trial_number, trial in enumerate(record.trials, 1):
        if trial.diagnostics:
            priority, outcome = _describe_outcome(trial)
            entries.append(_DiagnosticsEntry(priority, record.case.name, trial_number, outcome, trial.diagnostics))
    return entries


def _describe_outcome(trial: Trial) -> tuple[int, str]:
    """Return the trial's display priority, lowest first, and its outcome."""
    if trial.error or not trial.answer:
        return 0, f"Errored: {trial.error}"
    if trial.answer.unusable:
        return 1, f"Unusable: {trial.answer.unusable}"
    finding_count = len(trial.answer.findings)
    return 3 if finding_count else 2, f"The reviewer reported {format_count(finding_count, 'finding')}."


def _summarize_results(results: TenantResults) -> _ResultsSummary:
    accumulator, case_count, trial_count = CountAccumulator(), 0, 0
    for _, case in results.cases:
        accumulator.add(tally_trials(case, case.trials, results.setup.settings.scoring))
        case_count, trial_count = case_count + 1, trial_count + len(case.trials)
    categories = {
        name or UNCATEGORISED: MetricTotals.from_counts(counts)
        for name, counts in sorted(accumulator.categories.items())
    }
    return _ResultsSummary(
        results,
        case_count,
        trial_count,
        {"(all)": MetricTotals.from_counts(accumulator.sum_categories())} | categories,
        accumulator.build_severity_totals(),
    )


def _render_template(name: str, **context: object) -> str:
    template = get_template_environment("goldgate.reports").get_template(name)
    return template.render(formatting=formatting, **context).lstrip()
