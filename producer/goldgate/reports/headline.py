"""The one-line summary of a run, which follows the verdict in every report format."""

from collections.abc import Iterator

from goldgate.reports.baseline_headline import format_baseline_headline
from goldgate.reports.run_scope import describe_run_scope
from goldgate.reports.verdicts import is_pooled_test_unclear
from goldgate_worker.domain import USAGE_METRICS, MetricChange, Report, TenantReport
from goldgate_worker.gate import describe_trade_off, format_metric_name, format_metric_value
from goldgate_worker.util import format_count, format_truncated_list


def format_headline(report: Report) -> str:
    """Format the result, followed by any large rise in cost or latency."""
    headline = "; ".join([_describe_result(report), *_describe_usage_rises(report)])
    return f"{scope}: {headline}" if (scope := describe_run_scope(report)) else headline


def _describe_result(report: Report) -> str:
    tenants = {name: tenant for name, tenant in report.tenants.items() if tenant.verdict == report.verdict}
    tenant_count_text = f"{len(tenants):,} of {format_count(len(report.tenants), 'tenant')}"
    tenant_list = format_truncated_list(list(tenants))
    if report.verdict == "regression":
        trade_offs = {name: tenant.trade_off for name, tenant in tenants.items() if tenant.trade_off}
        parts = [f"{tenant_count_text} got worse: {tenant_list}"]
        if trade_offs:
            name, trade_off = next(iter(trade_offs.items()))
            example = f", such as {name}" if len(trade_offs) > 1 else ""
            summary = (
                f"a trade-off in {format_truncated_list(list(trade_offs))}{example}: {describe_trade_off(trade_off)}"
            )
            parts = [summary] if len(trade_offs) == len(tenants) else [*parts, summary]
        return "; ".join(parts)
    if report.verdict == "incomplete":
        errored_count = sum(tenant.cases.errored for tenant in report.tenants.values())
        case_count = sum(tenant.cases.planned for tenant in report.tenants.values())
        return f"{errored_count:,} of {format_count(case_count, 'case')} ended without a result"
    if report.verdict == "no-baseline":
        if report.updates_baseline:
            return f"no baseline was recorded for {tenant_count_text}: {tenant_list}"
        if all(tenant.needs_live_run for tenant in tenants.values()):
            return f"the reviewer changed, so a replay cannot judge {tenant_count_text}: {tenant_list}"
        return f"{tenant_count_text} cannot be judged: {tenant_list}"
    if report.updates_baseline:
        return format_baseline_headline(report)
    return "; ".join(_describe_pass(tenants, is_pooled_test_unclear(report)))


def _describe_pass(tenants: dict[str, TenantReport], is_pooled_unclear: bool) -> Iterator[str]:
    """Yield the cases that the run reviewed, what its margin ruled out, and the unclear tenants."""
    planned_count = sum(tenant.cases.planned for tenant in tenants.values())
    skipped_count = sum(tenant.cases.skipped for tenant in tenants.values())
    reviewed_prefix = f"{planned_count - skipped_count:,} of " if skipped_count else ""
    scope = f"{reviewed_prefix}{format_count(planned_count, 'case')} of {format_count(len(tenants), 'tenant')}"
    yield f"no regression in {scope}"
    if margins := {name: tenant.margin for name, tenant in tenants.items() if tenant.margin}:
        drop = f"a drop of {next(iter(margins.values())).points:g} points"
        open_names = [name for name, margin in margins.items() if not margin.is_ruled_out]
        if len(open_names) == len(margins):
            yield f"{drop} is not ruled out"
        else:
            exceptions = f", except in {format_truncated_list(open_names)}" if open_names else ""
            yield f"{drop} is ruled out{exceptions}"
    if tolerated_names := [name for name, tenant in tenants.items() if tenant.tolerated]:
        yield f"worse within the tolerance: {format_truncated_list(tolerated_names)}"
    if unclear_names := [name for name, tenant in tenants.items() if tenant.unclear]:
        yield f"unclear: {format_truncated_list(unclear_names)}"
    elif is_pooled_unclear:
        yield "unclear: all tenants together"


def _describe_usage_rises(report: Report) -> Iterator[str]:
    """Yield the largest rise in each of cost, latency and tokens."""
    for metric in USAGE_METRICS:
        rises = {
            name: change
            for name, tenant in report.tenants.items()
            for change in tenant.usage_rises
            if change.metric == metric
        }
        if rises:
            name = max(rises, key=lambda name: _compute_ratio(rises[name]))
            change, other_count = rises[name], len(rises) - 1
            before, after = (format_metric_value(value, metric) for value in (change.before, change.after))
            factor = f" {_compute_ratio(change):.1f}x," if change.before else ""
            scope = f" in {name}" if len(report.tenants) > 1 else ""
            others = f", and also in {format_count(other_count, 'other tenant')}" if other_count else ""
            yield f"{format_metric_name(change)} rose{factor} from {before} to {after}{scope}{others}"


def _compute_ratio(change: MetricChange) -> float:
    return (change.after or 0) / change.before if change.before else float("inf")
