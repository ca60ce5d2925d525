"""Generate the page's data as JSON blocks, which are written one at a time and parsed by the browser on demand."""

from collections.abc import Iterator
from itertools import chain
from typing import TypedDict

from goldgate.reports import formatting
from goldgate.reports.html.budget import ByteBudget, serialize_for_script
from goldgate.reports.html.case_index import CaseIndex
from goldgate.reports.html.edits import EditCollector
from goldgate.reports.html.explanations import BreakdownTable, build_cause_table
from goldgate.reports.html.selection import CaseSelector
from goldgate.reports.html.tenants import MetricView, TenantRow, build_metric_view, build_tenant_row, build_tenant_view
from goldgate.reports.html.trend import TrendPoint, build_trend_points, load_recent_summaries
from goldgate.reports.verdicts import VERDICT_EXPLANATIONS
from goldgate_worker.domain import Report
from goldgate_worker.store import RunStore
from goldgate_worker.util import MB, format_count

MAX_LISTED_TENANTS = 5_000
MAX_DETAILED_PASSING_TENANTS = 300
MAX_TENANT_DETAIL_BYTES = 4 * MB
MAX_CASE_ROW_BYTES = 2 * MB
MAX_DATA_BYTES = 19 * MB
"""The limit on all the data blocks together. The case index gets what the others leave."""


class RunView(TypedDict):
    run_id: str
    created_at: float
    is_live: bool
    ratio_titles: list[str]
    """The titles of the tenant table's columns after the counts."""
    tenants: list[TenantRow]
    edits: list[tuple[str, list[int]]]
    """The block id of each edit, and the indexes in `tenants` of the tenants that it affects."""
    omitted_edit_count: int
    pooled_metrics: list[MetricView]
    miss_causes: BreakdownTable
    verdict_explanations: dict[str, str]
    index_block_ids: list[str]
    trend: list[TrendPoint]
    omissions: list[str]


def generate_data_blocks(store: RunStore, report: Report) -> Iterator[tuple[str, str]]:
    """Yield the element id and the JSON of each data block."""
    remaining_bytes = MAX_DATA_BYTES
    tenants = formatting.sort_tenants_by_severity(report)[:MAX_LISTED_TENANTS]
    summaries = load_recent_summaries(store, report)
    budget = ByteBudget(MAX_TENANT_DETAIL_BYTES)
    ratio_columns = formatting.list_ratio_columns(report.tenants.values())
    tenant_rows = []
    detailed_tenant_count = 0
    for index, (name, tenant) in enumerate(tenants):
        includes_detail = detailed_tenant_count == index and (
            index < MAX_DETAILED_PASSING_TENANTS or tenant.verdict != "pass" or tenant.unclear
        )
        view_json = (
            budget.serialize_if_fits(
                build_tenant_view(report.run_id, name, tenant, build_trend_points(summaries, [name]))
            )
            if includes_detail
            else None
        )
        tenant_rows.append(
            build_tenant_row(
                name, tenant, store.manifest.tenants[name], ratio_columns, f"tenant-{index}" if view_json else None
            )
        )
        if view_json:
            detailed_tenant_count += 1
            yield f"tenant-{index}", view_json
    remaining_bytes -= (
        MAX_TENANT_DETAIL_BYTES - budget.remaining_bytes + len(serialize_for_script(tenant_rows).encode())
    )

    edit_collector = EditCollector(store, [name for name, _ in tenants])
    case_selector = CaseSelector(store, report)
    for block_id, block_json in chain(edit_collector.generate_blocks(), case_selector.generate_blocks()):
        remaining_bytes -= len(block_json.encode())
        yield block_id, block_json
    row_budget = ByteBudget(MAX_CASE_ROW_BYTES)
    rows_json = {key: text for key, row in case_selector.rows.items() if (text := row_budget.serialize_if_fits(row))}
    yield "cases", f"[{','.join(rows_json.values())}]"

    undetailed_count = sum(tenant.cases.planned for tenant in report.tenants.values()) - len(rows_json)
    case_index = CaseIndex(store, report, rows_json, undetailed_count)
    yield from case_index.generate_blocks(remaining_bytes - MAX_CASE_ROW_BYTES + row_budget.remaining_bytes)

    skipped_count = sum(tenant.cases.skipped for tenant in report.tenants.values())
    omitted_counts = [
        ("{} altogether", undetailed_count - case_index.indexed_count, "case"),
        ("the diffs and findings of {} that it lists", case_index.indexed_count - skipped_count, "case"),
        ("{} altogether", len(report.tenants) - len(tenant_rows), "tenant"),
        ("the categories and reasons of {}", len(tenant_rows) - detailed_tenant_count, "tenant"),
    ]
    pooled_changes = report.pooled.changes if report.pooled else []
    totals = formatting.sum_totals(report.tenants.values())
    run_view = RunView(
        run_id=report.run_id,
        created_at=report.created_at,
        is_live=report.mode == "live",
        ratio_titles=[formatting.format_column_title(metric) for metric in ratio_columns],
        tenants=tenant_rows,
        edits=list(edit_collector.tenant_indexes_by_block.items()),
        omitted_edit_count=len(edit_collector.omitted_block_ids),
        pooled_metrics=[build_metric_view(change, totals) for change in pooled_changes if change.category is None],
        miss_causes=build_cause_table(tenant.misses for tenant in report.tenants.values()),
        verdict_explanations=VERDICT_EXPLANATIONS,
        index_block_ids=case_index.block_ids,
        trend=build_trend_points(summaries, report.tenants, is_whole_run=True),
        omissions=[
            format_string.format(format_count(count, noun))
            for format_string, count, noun in omitted_counts
            if count > 0
        ],
    )
    yield "run", serialize_for_script(run_view)
