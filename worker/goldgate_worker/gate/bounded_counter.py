"""Weighted counts by key, with limits on the number of keys that are tracked and listed."""

from collections.abc import Mapping

from goldgate_worker.domain import OTHER_VALUES_KEY, round_count
from goldgate_worker.util import to_single_line

MAX_TRACKED_KEYS = 5_000
MAX_LISTED_KEYS = 50
MAX_KEY_LENGTH = 200


class BoundedCounter:
    """Sums weights by key. Once it has `MAX_TRACKED_KEYS` keys, further ones are summed as `OTHER_VALUES_KEY`."""

    def __init__(self) -> None:
        self.weights: dict[str, float] = {}
        self.item_counts: dict[str, int] = {}

    def add(self, key: str, weight: float, item_count: int = 1) -> None:
        if key in self.weights:
            self.weights[key] += weight
            self.item_counts[key] += item_count
        elif len(self.weights) < MAX_TRACKED_KEYS or key == OTHER_VALUES_KEY:
            self.weights[key], self.item_counts[key] = weight, item_count
        else:
            self.add(OTHER_VALUES_KEY, weight, item_count)

    def count_weighted_keys(self) -> int:
        return sum(weight > 0 for weight in self.weights.values())

    def list_largest(self, max_keys: int = MAX_LISTED_KEYS) -> tuple[dict[str, int | float], dict[str, int]]:
        """Return the weights and the item counts of the largest keys, with the others as `OTHER_VALUES_KEY`."""
        keys = [key for key in sort_counts(self.weights) if key != OTHER_VALUES_KEY][:max_keys]
        listed_keys, result = set(keys), BoundedCounter()
        for key in (*keys, *(key for key in self.weights if key not in listed_keys)):
            listed_key = to_single_line(key, MAX_KEY_LENGTH) if key in listed_keys else OTHER_VALUES_KEY
            result.add(listed_key, self.weights[key], self.item_counts[key])
        weights = {key: round_count(weight) for key, weight in result.weights.items() if weight}
        return weights, {key: result.item_counts[key] for key in weights}


def sort_counts[Key: str](counts: Mapping[Key, float]) -> dict[Key, int | float]:
    """Return the non-zero `counts`, rounded, in descending order and then by key."""
    entries = [(key, round_count(count)) for key, count in counts.items() if count]
    return dict(sorted(entries, key=lambda entry: (-entry[1], entry[0])))
