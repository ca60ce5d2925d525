"""Measure the CPU time of reading a summary comment at two sizes, for ordinary and for pathological markup.

python -m benchmarks.summary_scaling [--characters N]
"""

import argparse
import sys
import time
from contextlib import suppress

from benchmarks.measurement import print_result
from goldgate_worker.domain import FileDiff, Finding
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.reviewers.summaries.review import PostedReview, read_review
from goldgate_worker.util import UnusableReplyError

SIZE_FACTOR = 4
MAX_TIME_FACTOR = 7
UNITS = (
    "- `app/orders.py:3`: The customer name is concatenated into the SQL query, which allows injection.\n",
    *("| a.py:1 | Leak |\n|-|-|\n", "Leak\n\na.py:1\n\n", "a.py:1 ", "[a](a.py#L1) ", "http://a/blob/b/a.py#L1 "),
    *("a/", "a.", "a", " ", "1", "[", "](", "[a](", "<", "<a ", "<a href='", "<!--", "</li>", "**a ", "`a", "&a", "#"),
    *("<b>a", "Line 1 of ", "no ", "> - "),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--characters", type=int, default=65_536, help="the larger size; the default is GitHub's limit")
    size, is_all_met = parser.parse_args().characters, True
    _measure_cpu_s("Load the parser.", 100)
    for unit in UNITS:
        small_s, large_s = _measure_cpu_s(unit, size // SIZE_FACTOR), _measure_cpu_s(unit, size)
        is_met = large_s < MAX_TIME_FACTOR * max(small_s, 0.01)
        print_result(repr(unit[:40]), f"{large_s:.2f} s", f"{small_s:.2f} s at 1/{SIZE_FACTOR} of the size", is_met)
        is_all_met &= is_met
    return 0 if is_all_met else 1


def _measure_cpu_s(unit: str, character_count: int) -> float:
    review = PostedReview([Finding(detail=unit * (character_count // len(unit)))])
    paths = PathIndex([FileDiff(path, path) for path in ("a.py", "app/orders.py")])
    start_time = time.process_time()
    with suppress(UnusableReplyError):
        read_review(review, paths)
    return time.process_time() - start_time


if __name__ == "__main__":
    sys.exit(main())
