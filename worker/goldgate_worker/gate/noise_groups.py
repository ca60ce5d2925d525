"""Group a tenant's false positives by their rule and by near-duplicate text, in one pass and bounded memory.

This is leader clustering: a comment joins the most similar group's first comment, or starts a group. Candidates come
from an index of pairs of a comment's longest terms, so a comment is compared with only a few groups.
"""

from dataclasses import dataclass, field
from itertools import combinations

from goldgate_worker.domain import NO_VALUE_KEY, Case, Finding, NoiseBreakdown, NoiseGroup, ScoredTrial, round_count
from goldgate_worker.gate.bounded_counter import MAX_KEY_LENGTH, BoundedCounter
from goldgate_worker.scoring import list_false_positives
from goldgate_worker.util import to_single_line
lazy from goldgate_worker.scoring import extract_template_terms, strip_markup

MAX_TRACKED_GROUPS = 4_000
_MIN_DICE_COEFFICIENT = 0.75
_INDEXED_TERM_COUNT = 4
"""Two sets of terms that differ by up to two substitutions share two of their four longest."""
_MAX_GROUPS_PER_INDEX_KEY = 4
_MAX_EXAMPLE_CASES = 5
_MAX_STORED_DETAIL_LENGTH = 1_000
_MAX_LISTED_DETAIL_LENGTH = 300

type _IndexKey = tuple[str | None, tuple[str, ...]]


@dataclass(slots=True)
class _Group:
    rule: str | None
    terms: frozenset[str]
    detail: str
    count: float = 0
    case_count: int = 0
    last_case: str = ""
    cases: list[str] = field(default_factory=list)


class NoiseAccumulator:
    """Counts every false positive of every trial. A trial's weight is 1 / the number of trials of its case."""

    def __init__(self) -> None:
        self._rules = BoundedCounter()
        self._groups: dict[tuple[str | None, frozenset[str]], _Group] = {}
        self._index: dict[_IndexKey, list[_Group]] = {}
        self._is_exact = True

    def add(self, case: Case, trials: list[ScoredTrial]) -> None:
        weight = 1 / len(trials)
        for trial in trials:
            for finding in list_false_positives(trial.answer, trial.score):
                self._rules.add(finding.rule or NO_VALUE_KEY, weight)
                group = self._find_or_create_group(finding)
                group.count += weight
                if group.last_case != case.name:
                    group.last_case, group.case_count = case.name, group.case_count + 1
                    if len(group.cases) < _MAX_EXAMPLE_CASES:
                        group.cases.append(case.name)

    def build_breakdown(self, max_groups: int) -> NoiseBreakdown:
        """Return the totals and the largest groups. A comment that only recurs in one case's trials is not listed."""
        repeated_groups = [group for group in self._rank_groups() if group.case_count > 1 or round(group.count) > 1]
        return NoiseBreakdown(
            count=round_count(sum(self._rules.weights.values())),
            by_rule=self._rules.list_largest()[0],
            groups=[
                NoiseGroup(
                    detail=to_single_line(strip_markup(group.detail), _MAX_LISTED_DETAIL_LENGTH),
                    rule=group.rule and to_single_line(group.rule, MAX_KEY_LENGTH),
                    count=round_count(group.count),
                    case_count=group.case_count,
                    cases=group.cases,
                )
                for group in repeated_groups[:max_groups]
            ],
            is_exact=self._is_exact,
        )

    def _find_or_create_group(self, finding: Finding) -> _Group:
        terms = extract_template_terms(finding.detail)
        if group := self._groups.get((finding.rule, terms)):
            return group
        index_keys = _list_index_keys(finding.rule, terms)
        nearest_group, max_coefficient = None, 0.0
        for key in index_keys:
            for group in self._index.get(key, ()):
                coefficient = 2 * len(terms & group.terms) / (len(terms) + len(group.terms))
                if coefficient > max_coefficient:
                    nearest_group, max_coefficient = group, coefficient
        if nearest_group and max_coefficient >= _MIN_DICE_COEFFICIENT:
            return nearest_group
        if len(self._groups) >= MAX_TRACKED_GROUPS:
            self._evict_small_groups()
        group = _Group(finding.rule, terms, finding.detail[:_MAX_STORED_DETAIL_LENGTH])
        self._insert_group(group, index_keys)
        return group

    def _insert_group(self, group: _Group, index_keys: list[_IndexKey]) -> None:
        self._groups[group.rule, group.terms] = group
        for key in index_keys:
            groups = self._index.setdefault(key, [])
            if len(groups) == _MAX_GROUPS_PER_INDEX_KEY:
                del groups[min(range(len(groups)), key=lambda index: groups[index].count)]
            groups.append(group)

    def _evict_small_groups(self) -> None:
        """Keep only the largest groups. The counts of a group that is evicted and returns are lower bounds."""
        retained_groups = self._rank_groups()[: MAX_TRACKED_GROUPS // 8]
        self._groups, self._index, self._is_exact = {}, {}, False
        for group in retained_groups:
            self._insert_group(group, _list_index_keys(group.rule, group.terms))

    def _rank_groups(self) -> list[_Group]:
        return sorted(self._groups.values(), key=lambda group: -group.count)


def _list_index_keys(rule: str | None, terms: frozenset[str]) -> list[_IndexKey]:
    longest_terms = sorted(sorted(terms), key=len)[-_INDEXED_TERM_COUNT:]
    return [(rule, pair) for pair in combinations(longest_terms, 2)]
