"""Count a tenant's misses by cause, path, language, tag and severity, in bounded memory."""

from collections import defaultdict
from functools import lru_cache

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import (
    NO_VALUE_KEY,
    Case,
    MissBreakdown,
    MissCause,
    MissDimension,
    ScoredTrial,
    identify_language,
    round_count,
)
from goldgate_worker.gate.bounded_counter import MAX_TRACKED_KEYS, BoundedCounter, sort_counts
from goldgate_worker.scoring import MissExplainer, normalize_severity

MAX_LISTED_PATHS = 20
_MAX_PATH_DEPTH = 16


class _PathCounter:
    """Sums weights by file. When there are too many files, it rolls them up into ever shallower directories."""

    def __init__(self) -> None:
        self._depth, self._counter = _MAX_PATH_DEPTH, BoundedCounter()

    def add(self, path: str, weight: float) -> None:
        while len(self._counter.weights) >= MAX_TRACKED_KEYS and self._depth > 1:
            self._depth -= 1
            self._counter = _roll_up_paths(self._counter, self._depth)
        self._counter.add(_truncate_path(path, self._depth), weight)

    def build_counter(self) -> BoundedCounter:
        """Return the counts at the greatest depth that can be listed whole, unless that depth has only one key."""
        counter = self._counter
        for depth in range(self._depth - 1, 0, -1):
            if counter.count_weighted_keys() <= MAX_LISTED_PATHS:
                break
            if (shallower_counter := _roll_up_paths(counter, depth)).count_weighted_keys() == 1:
                break
            counter = shallower_counter
        return counter


def _truncate_path(path: str, depth: int) -> str:
    """Return `path` if it has at most `depth` components, and otherwise its directory of that depth."""
    return path if path.count("/") < depth else "/".join(path.split("/", depth)[:depth]) + "/"


def _roll_up_paths(counter: BoundedCounter, depth: int) -> BoundedCounter:
    result = BoundedCounter()
    for path, weight in counter.weights.items():
        result.add(_truncate_path(path, depth), weight, counter.item_counts[path])
    return result


@lru_cache(maxsize=1024)
def _get_language_key(path: str | None) -> str:
    return (path and identify_language(path)) or NO_VALUE_KEY


class MissAccumulator:
    """Counts every miss of every trial. A trial's weight is 1 / the number of trials of its case."""

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._causes: dict[MissCause, float] = defaultdict(float)
        self._paths = _PathCounter()
        self._languages, self._tags, self._severities = BoundedCounter(), BoundedCounter(), BoundedCounter()

    def add(self, case: Case, trials: list[ScoredTrial]) -> None:
        miss_rates, weight = [0.0] * len(case.expected), 1 / len(trials)
        for trial in trials:
            if len(trial.score.matches) < len(miss_rates):
                caught_indexes = {match.expected for match in trial.score.matches}
                explainer = MissExplainer(case, trial.answer, trial.score, self._settings)
                for index in range(len(miss_rates)):
                    if index not in caught_indexes:
                        self._causes[explainer.explain(index).cause] += weight
                        miss_rates[index] += weight
        for label, miss_rate in zip(case.expected, miss_rates, strict=True):
            self._paths.add(label.file or NO_VALUE_KEY, miss_rate)
            self._languages.add(_get_language_key(label.file), miss_rate)
            self._severities.add(normalize_severity(label.severity) or NO_VALUE_KEY, miss_rate)
        for tag in dict.fromkeys(case.tags) or (NO_VALUE_KEY,):
            self._tags.add(tag, sum(miss_rates), len(miss_rates))

    def build_breakdown(self) -> MissBreakdown:
        if not self._causes:
            return MissBreakdown()
        listings: dict[MissDimension, tuple[dict[str, int | float], dict[str, int]]] = {
            "path": self._paths.build_counter().list_largest(MAX_LISTED_PATHS),
            "language": self._languages.list_largest(),
            "tag": self._tags.list_largest(),
            "severity": self._severities.list_largest(),
        }
        return MissBreakdown(
            count=round_count(sum(self._causes.values())),
            by_cause=sort_counts(self._causes),
            by_path=listings["path"][0],
            by_language=listings["language"][0],
            by_tag=listings["tag"][0],
            by_severity=listings["severity"][0],
            expected={dimension: expected_counts for dimension, (_, expected_counts) in listings.items()},
        )
