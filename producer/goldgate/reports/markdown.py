"""Render report.md, which is also used as the pull request comment."""

from goldgate.reports import formatting, verdicts
from goldgate.reports.explanations import describe_misses_and_noise
from goldgate.reports.headline import format_headline
from goldgate.reports.templating import get_template_environment
from goldgate_worker.domain import Report

MAX_MARKDOWN_LENGTH = 60_000
"""GitHub limits a comment to 65,536 characters. The remainder is reserved for text that the caller adds."""


def render_markdown(report: Report) -> str:
    """Render the report at the highest level of detail that fits `MAX_MARKDOWN_LENGTH`, regressed tenants first."""
    template = get_template_environment("goldgate.reports").get_template("report.md")
    tenants = formatting.sort_tenants_by_severity(report)
    for max_rows, max_detailed_tenants, max_items in ((60, 20, 20), (40, 10, 8), (20, 4, 3), (5, 1, 1)):
        text = template.render(
            report=report,
            headline=format_headline(report),
            tenants=tenants,
            max_rows=max_rows,
            max_detailed_tenants=max_detailed_tenants,
            max_items=max_items,
            formatting=formatting,
            verdicts=verdicts,
            describe_misses_and_noise=describe_misses_and_noise,
        )
        if len(text) <= MAX_MARKDOWN_LENGTH:
            break
    return text
