"""Describe a tenant's misses and repeated noise in words, for every report format."""

from collections.abc import Iterator
from typing import get_args

from goldgate_worker.domain import NO_VALUE_KEY, MissBreakdown, MissCause, MissDimension, NoiseGroup, TenantReport
from goldgate_worker.util import format_count, format_truncated_list, to_single_line

CAUSE_TITLES: dict[MissCause, str] = {
    "no_comment": "no comment",
    "not_described": "no comment describes it",
    "wrong_lines": "wrong lines",
    "wrong_category": "wrong category",
    "rule_not_routed": "rule not in the prompt",
    "comment_outside_diff": "comment outside the diff",
    "label_outside_diff": "label outside the diff",
    "unusable_reply": "unusable reply",
    "failed_checks": "failed checks",
}
_MAX_KEYS_PER_LINE = 4
_MAX_NOISE_GROUPS = 3
_MAX_NOISE_TEXT_LENGTH = 120


def format_mean_count(count: float) -> str:
    """Format a sum of per-case means with at most one decimal digit, and never as 0 unless it is 0."""
    return "<0.1" if 0 < count < 0.05 else f"{count:,.1f}".removesuffix(".0")


def list_informative_dimensions(misses: MissBreakdown) -> list[MissDimension]:
    """Return the dimensions in which some miss has a value."""
    return [name for name in get_args(MissDimension) if misses.get_counts(name).keys() - {NO_VALUE_KEY}]


def describe_noise_frequency(group: NoiseGroup, is_exact: bool) -> str:
    prefix, case_text = "" if is_exact else "at least ", format_count(group.case_count, "case")
    if isinstance(group.count, int) and group.count >= group.case_count:
        return f"{prefix}{group.count:,} times in {case_text}"
    return f"in {prefix}{case_text}, {format_mean_count(group.count)} per run on average"


def describe_misses_and_noise(tenant: TenantReport) -> Iterator[str]:
    """Yield one line for each breakdown of the tenant's misses, and then those of its noise."""
    misses, noise = tenant.misses, tenant.noise
    if misses.count:
        causes = [f"{CAUSE_TITLES[cause]} {format_mean_count(count)}" for cause, count in misses.by_cause.items()]
        yield f"misses by cause: {', '.join(causes)}"
    for dimension in list_informative_dimensions(misses):
        parts = [
            f"{key} {format_mean_count(count)} of {misses.expected[dimension][key]:,}"
            for key, count in misses.get_counts(dimension).items()
        ]
        yield f"misses by {dimension}: {format_truncated_list(parts, _MAX_KEYS_PER_LINE)}"
    if noise.by_rule.keys() - {NO_VALUE_KEY}:
        parts = [f"{rule} {format_mean_count(count)}" for rule, count in noise.by_rule.items()]
        yield f"noise by rule: {format_truncated_list(parts, _MAX_KEYS_PER_LINE)}"
    for group in noise.groups[:_MAX_NOISE_GROUPS]:
        rule = f", rule {group.rule}" if group.rule else ""
        text = to_single_line(group.detail, _MAX_NOISE_TEXT_LENGTH)
        yield f"repeated noise, {describe_noise_frequency(group, noise.is_exact)}{rule}: {text}"
