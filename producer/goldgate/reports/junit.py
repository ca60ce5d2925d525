"""Render junit.xml: a test suite for each tenant, with one test for its gate and one for each case."""

from collections.abc import Iterator
from typing import NamedTuple

from goldgate.reports import formatting
from goldgate.reports.comparison.results import find_skipped_cases
from goldgate.reports.run_scope import describe_run_scope
from goldgate.reports.templating import get_template_environment
from goldgate.reports.verdicts import UNCLEAR_PASS, VERDICT_EXPLANATIONS
from goldgate_worker.domain import Report, TenantReport
from goldgate_worker.gate import describe_margin, describe_metric_change
from goldgate_worker.store import RunStore

GATE_TEST_NAME = "(gate)"


class _TestFailure(NamedTuple):
    kind: str
    """The name of the XML element: `failure` or `error`."""
    message: str


class _TestSuite(NamedTuple):
    name: str
    test_count: int
    case_names: Iterator[str]
    failures: dict[str, _TestFailure]
    skipped_names: set[str]
    output_lines: list[str]


def render_junit(store: RunStore, report: Report) -> Iterator[str]:
    gate_test_name = f"(gate, {scope})" if (scope := describe_run_scope(report)) else GATE_TEST_NAME
    suites = (
        _TestSuite(
            name,
            tenant.cases.planned + 1,
            store.read_case_names(name),
            _collect_failures(tenant, gate_test_name),
            find_skipped_cases(store, name, tenant),
            _list_output_lines(report.run_id, name, tenant),
        )
        for name, tenant in report.tenants.items()
    )
    template = get_template_environment("goldgate.reports").get_template("junit.xml")
    return template.generate(suites=suites, gate_test_name=gate_test_name)


def _list_output_lines(run_id: str, tenant_name: str, tenant: TenantReport) -> list[str]:
    """Return the standard output of the tenant's suite: the results that a passing tenant can also have."""
    lines = [describe_metric_change(change) for change in (*tenant.usage_rises, *tenant.tolerated)]
    if tenant.unclear:
        lines.append(VERDICT_EXPLANATIONS[UNCLEAR_PASS])
    if tenant.margin:
        lines.append(describe_margin(tenant.margin, tenant.cases.scored, tenant.cases.planned))
    if tenant.severities:
        lines.append(formatting.describe_severities(tenant.severities))
    if "category_agreement" in formatting.list_ratio_columns([tenant]):
        lines.append(f"category agreement: {formatting.format_metric_with_delta(tenant, 'category_agreement')}")
    for field in ("known_false_positives", "unlabelled", "valid"):
        lines += (
            f"{formatting.format_group_title(field)}: {finding.case} {formatting.format_location(finding)}"
            f" {formatting.describe_finding(finding)}"
            for finding in getattr(tenant.findings, field).items
        )
    for instruction, commands in formatting.list_labelling_steps(run_id, tenant_name, tenant):
        lines += instruction, *commands
    return lines


def _collect_failures(tenant: TenantReport, gate_test_name: str) -> dict[str, _TestFailure]:
    """Return the failure or error of each test that did not pass, by test name.

    A case fails only if its tenant's gate failed: a known miss, or a miss due to sampling variance, is not a failure.
    """
    failures = {case: _TestFailure("error", cause) for cause, cases in tenant.errors.items() for case in cases}
    if tenant.verdict != "pass":
        failures[gate_test_name] = _TestFailure(
            "failure" if tenant.verdict == "regression" else "error", "; ".join(tenant.reasons)
        )
    if tenant.verdict == "regression":
        messages_by_case: dict[str, list[str]] = {}
        for title, group in formatting.list_finding_groups(tenant):
            for finding in group.items:
                messages_by_case.setdefault(finding.case, []).append(
                    f"{title}: {formatting.format_location(finding)} {formatting.describe_finding(finding)}"
                )
        for case in tenant.case_lists.worse:
            failures[case] = _TestFailure(
                "failure", "; ".join(messages_by_case.get(case, ["worse than in the baseline"]))
            )
    return failures
