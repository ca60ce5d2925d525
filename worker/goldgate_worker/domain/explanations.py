"""The parts of a report that explain a tenant's misses and its noise."""

from typing import Literal

from pydantic import Field

from goldgate_worker.util import Record

MissCause = Literal[
    "no_comment",
    "not_described",
    "wrong_lines",
    "wrong_category",
    "rule_not_routed",
    "comment_outside_diff",
    "label_outside_diff",
    "unusable_reply",
    "failed_checks",
]

MissDimension = Literal["path", "language", "tag", "severity"]

NO_VALUE_KEY = "(none)"
OTHER_VALUES_KEY = "(other)"


def round_count(count: float) -> int | float:
    """Round a sum of per-case means, and return it as an int if it is whole."""
    rounded_count = round(float(count), 4)
    return int(rounded_count) if rounded_count.is_integer() else rounded_count


class MissBreakdown(Record):
    """Counts of all the misses, largest first. With repeats, a count is a sum of per-case means, as `fn` is."""

    count: int | float = 0
    by_cause: dict[MissCause, int | float] = Field(default_factory=dict)
    by_path: dict[str, int | float] = Field(default_factory=dict, description="By file, or by directory if many")
    by_language: dict[str, int | float] = Field(default_factory=dict)
    by_tag: dict[str, int | float] = Field(default_factory=dict, description="A miss counts for each tag of its case")
    by_severity: dict[str, int | float] = Field(default_factory=dict)
    expected: dict[MissDimension, dict[str, int]] = Field(
        default_factory=dict, description="The number of expected findings behind each count"
    )

    def get_counts(self, dimension: MissDimension) -> dict[str, int | float]:
        counts: dict[str, int | float] = getattr(self, f"by_{dimension}")
        return counts


class NoiseGroup(Record):
    """False positives that have the same rule and nearly the same text."""

    detail: str = Field(description="The text of the first")
    rule: str | None = None
    count: int | float
    case_count: int
    cases: list[str] = Field(description="The first few cases")


class NoiseBreakdown(Record):
    """Counts of all the false positives, largest first. With repeats, a count is a sum of per-case means."""

    count: int | float = 0
    by_rule: dict[str, int | float] = Field(default_factory=dict)
    groups: list[NoiseGroup] = Field(default_factory=list, description="The largest groups of repeated comments")
    is_exact: bool = Field(True, description="False if there were so many texts that a group's counts are lower bounds")
