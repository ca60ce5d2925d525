"""Print the summary of a run to the terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from goldgate.reports import formatting, verdicts
from goldgate.reports.explanations import describe_misses_and_noise
from goldgate.reports.headline import format_headline
from goldgate_worker.domain import Report, TenantReport
from goldgate_worker.util import format_count, to_single_line

_VERDICT_STYLES = {"regression": "red", "pass": "green"}
_GROUP_STYLES = {"gained": "green", "valid, unlabelled": "green", "missed more often": "yellow"}
_MAX_TABLE_ROWS = 40
_MAX_DETAILED_TENANTS = 20
_MAX_EXPLAINED_TENANTS = 5
_MAX_REGRESSION_FINDINGS = {"missed more often": 20, "outside diff": 3}
_MAX_FINDINGS_PER_GROUP = 50


def create_console() -> Console:
    """Return a console that prints text literally, and does not fold tables when it is redirected."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1_000
    return console


def print_summary(report: Report) -> None:
    console = create_console()
    verdict = verdicts.format_run_verdict(report)
    title = Text(verdict.upper(), f"bold {_get_verdict_style(verdict)}")
    console.print(title + Text(f": {to_single_line(format_headline(report))}", "bold"))
    if verdict == verdicts.UNCLEAR_PASS:
        console.print(f"  {verdicts.VERDICT_EXPLANATIONS[verdict]}")
    for line in formatting.list_run_notes(report):
        console.print(f"  {to_single_line(line)}")
    tenants = formatting.sort_tenants_by_severity(report)
    detailed_tenants = formatting.select_tenants_with_details(tenants)
    for name, tenant in detailed_tenants[:_MAX_DETAILED_TENANTS]:
        console.print(_render_tenant_details(report.run_id, name, tenant))
    if len(detailed_tenants) > _MAX_DETAILED_TENANTS:
        console.print(
            f"\nThe reports tell of {format_count(len(detailed_tenants) - _MAX_DETAILED_TENANTS, 'more tenant')}."
        )
    console.line()
    console.print(_build_tenant_table(tenants, is_live=report.mode == "live"), soft_wrap=False)
    _print_explanations(console, tenants)
    console.line()
    console.print(to_single_line(formatting.format_footer(report)), style="dim")


def _get_verdict_style(verdict: str) -> str:
    return _VERDICT_STYLES.get(verdict, "yellow")


def _render_verdict(tenant: TenantReport) -> Text:
    verdict = verdicts.format_verdict(tenant)
    return Text(verdict, _get_verdict_style(verdict))


def _print_explanations(console: Console, tenants: list[tuple[str, TenantReport]]) -> None:
    """Print the breakdowns of the misses and noise of the first tenants that have any."""
    explained_tenants = [(name, lines) for name, tenant in tenants if (lines := [*describe_misses_and_noise(tenant)])]
    for name, lines in explained_tenants[:_MAX_EXPLAINED_TENANTS]:
        details = (f"\n  {to_single_line(line)}" for line in lines)
        console.print(Text.assemble("\n", (name, "bold"), ": misses and noise", *details))
    if (omitted_count := len(explained_tenants) - _MAX_EXPLAINED_TENANTS) > 0:
        console.print(f"\nThe reports explain the misses and noise of {format_count(omitted_count, 'more tenant')}.")


def format_tenant_result(report: Report, name: str) -> str:
    """Return what the terminal summary says about one tenant and about the whole run, as plain text."""
    details = _render_tenant_details(report.run_id, name, report.tenants[name]).plain.lstrip()
    return "\n".join([details, *(f"  {to_single_line(line)}" for line in formatting.list_run_notes(report))])


def _render_tenant_details(run_id: str, name: str, tenant: TenantReport) -> Text:
    text = Text.assemble("\n", (name, "bold"), ": ", _render_verdict(tenant))
    for line in (*tenant.reasons, *formatting.describe_failures(tenant)):
        text.append(f"\n  {to_single_line(line)}")
    for title, group in formatting.list_finding_groups(tenant):
        max_count = (
            _MAX_REGRESSION_FINDINGS.get(title, _MAX_FINDINGS_PER_GROUP) if tenant.verdict == "regression" else 3
        )
        findings = group.items[:max_count]
        for finding in findings:
            text.append(f"\n  {title}", _GROUP_STYLES.get(title, "red"))
            text.append(f"  {to_single_line(f'{finding.case} {formatting.format_location(finding)}', 300)}")
            text.append(f"\n      {to_single_line(formatting.describe_finding(finding), 700)}")
        if group.count > len(findings):
            text.append(f"\n  {title}: {group.count - len(findings):,} more, in the reports")
    for instruction, commands in formatting.list_labelling_steps(run_id, name, tenant):
        text.append(f"\n  {instruction}")
        for command in commands:
            text.append(f"\n      {to_single_line(command)}")
    if tenant.behaviour:
        text.append("\n  the agent uses its tools differently; the reports say how")
        for line in tenant.behaviour.needs_review:
            text.append(f"\n      {to_single_line(line)}")
    for line in formatting.list_tenant_notes(tenant):
        text.append(f"\n  {to_single_line(line)}", "dim")
    return text


def _build_tenant_table(tenants: list[tuple[str, TenantReport]], *, is_live: bool) -> Table:
    ratio_columns = formatting.list_ratio_columns(tenant for _, tenant in tenants)
    numeric_headings = ("cases", "tp", "fp", "fn", *map(formatting.format_column_title, ratio_columns))
    columns = [Column("tenant", overflow="fold"), Column("verdict", overflow="fold")]
    columns += [Column(title, justify="right", overflow="fold") for title in numeric_headings]
    table = Table(*columns, *([Column("per review", overflow="fold")] if is_live else []), box=None, pad_edge=False)
    for name, tenant in tenants[:_MAX_TABLE_ROWS]:
        usage_cells = [formatting.format_per_review(tenant.per_review, tenant.baseline_per_review)] if is_live else []
        table.add_row(
            name,
            _render_verdict(tenant),
            *formatting.format_metric_cells(tenant, ratio_columns),
            *usage_cells,
        )
    if len(tenants) > _MAX_TABLE_ROWS:
        table.add_row(f"and {len(tenants) - _MAX_TABLE_ROWS:,} more")
    return table
