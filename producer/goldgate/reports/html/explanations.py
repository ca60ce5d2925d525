"""Build the view models of the tables that explain a tenant's misses and its noise."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypedDict

from goldgate.reports.explanations import (
    CAUSE_TITLES,
    describe_noise_frequency,
    format_mean_count,
    list_informative_dimensions,
)
from goldgate.reports.html.comments import RichText, parse_comment
from goldgate_worker.domain import NO_VALUE_KEY, MissBreakdown, NoiseBreakdown


class BreakdownRow(TypedDict):
    name: str
    count_text: str
    fraction: float
    """The count as a fraction of the table's largest."""


class BreakdownTable(TypedDict):
    dimension: str
    rows: list[BreakdownRow]


class NoiseGroupView(TypedDict):
    detail: RichText
    rule: str | None
    frequency_text: str
    cases: list[str]
    omitted_case_count: int


class ExplanationView(TypedDict):
    miss_count_text: str
    miss_tables: list[BreakdownTable]
    noise_count_text: str
    noise_tables: list[BreakdownTable]
    noise_groups: list[NoiseGroupView]


def build_explanation_view(misses: MissBreakdown, noise: NoiseBreakdown) -> ExplanationView:
    dimension_tables = [
        _build_table(name, misses.get_counts(name), misses.expected[name])
        for name in list_informative_dimensions(misses)
    ]
    return ExplanationView(
        miss_count_text=format_mean_count(misses.count),
        miss_tables=[build_cause_table([misses]), *dimension_tables] if misses.count else [],
        noise_count_text=format_mean_count(noise.count),
        noise_tables=[_build_table("rule", noise.by_rule)] if noise.by_rule.keys() - {NO_VALUE_KEY} else [],
        noise_groups=[
            NoiseGroupView(
                detail=parse_comment(group.detail, is_inline=True),
                rule=group.rule,
                frequency_text=describe_noise_frequency(group, noise.is_exact),
                cases=group.cases,
                omitted_case_count=group.case_count - len(group.cases),
            )
            for group in noise.groups
        ],
    )


def build_cause_table(breakdowns: Iterable[MissBreakdown]) -> BreakdownTable:
    """Build the table of the causes of misses, summed over `breakdowns`."""
    counts: Counter[str] = Counter()
    for misses in breakdowns:
        counts.update({CAUSE_TITLES[cause]: count for cause, count in misses.by_cause.items()})
    return _build_table("cause", dict(counts.most_common()))


def _build_table(
    dimension: str, counts: Mapping[str, float], totals: Mapping[str, int] | None = None
) -> BreakdownTable:
    max_count = max(counts.values(), default=0) or 1
    rows = [
        BreakdownRow(
            name=name,
            count_text=format_mean_count(count) + (f" of {totals[name]:,}" if totals else ""),
            fraction=round(count / max_count, 3),
        )
        for name, count in counts.items()
    ]
    return BreakdownTable(dimension=dimension, rows=rows)
