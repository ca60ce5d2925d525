"""Detection of a finding that one review reports in several places, such as inline and in its summary."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from goldgate_worker.domain import Finding
from goldgate_worker.scoring import extract_terms, ranges_overlap

# Overlap coefficients of terms. A summary rewords a line comment, but within one comment only a copy is a repeat.
_MIN_REWORDED_OVERLAP, _MIN_COPIED_OVERLAP = 0.25, 0.8
_MAX_CAPTION_TERMS = 2
# Only the nearest findings of a file are compared, which keeps the time linear.
_NEIGHBOUR_COUNT = 20

_get_line = attrgetter("line")


@dataclass(eq=False)
class _Entry:
    finding: Finding
    source_index: int
    matched_source_index: int
    """The last source that repeated this finding. Each source can repeat it only once."""

    @property
    def line(self) -> int:
        return self.finding.line or 0

    @cached_property
    def terms(self) -> set[str]:
        return set(extract_terms(self.finding.detail))


def merge_findings(line_comments: Sequence[Finding], sources: Iterable[Sequence[Finding]]) -> list[Finding]:
    """Return `line_comments`, and then each finding of `sources` that does not repeat an earlier one.

    A source is one summary comment, or the annotations of the check runs.
    """
    merged = list(line_comments)
    entries_by_file: dict[str | None, list[_Entry]] = {}
    for finding in sorted(line_comments, key=Finding.get_sort_key):
        entries_by_file.setdefault(finding.file, []).append(_Entry(finding, -1, -1))
    for source_index, findings in enumerate(sources):
        for finding in findings:
            entry, entries = _Entry(finding, source_index, source_index), entries_by_file.setdefault(finding.file, [])
            if original := _find_original(entry, entries):
                original.matched_source_index = source_index
            else:
                merged.append(finding)
                insort(entries, entry, key=_get_line)
    return merged


def _find_original(entry: _Entry, entries: list[_Entry]) -> _Entry | None:
    index = bisect_left(entries, entry.line, key=_get_line)
    best, best_overlap = None, -1.0
    for other in entries[max(index - _NEIGHBOUR_COUNT, 0) : index + _NEIGHBOUR_COUNT]:
        first_range, second_range = entry.finding.line_range, other.finding.line_range
        if first_range and second_range and not ranges_overlap(first_range, second_range):
            continue
        term_count = min(len(entry.terms), len(other.terms))
        overlap = len(entry.terms & other.terms) / max(term_count, 1)
        if other.matched_source_index == entry.source_index:
            is_repeat = (
                first_range == second_range and overlap >= _MIN_COPIED_OVERLAP and term_count > _MAX_CAPTION_TERMS
            )
            is_repeat |= entry.finding == other.finding
        elif first_range and second_range:
            is_repeat = overlap >= _MIN_REWORDED_OVERLAP or term_count <= _MAX_CAPTION_TERMS
        else:
            is_repeat = overlap >= _MIN_COPIED_OVERLAP
        if is_repeat and overlap > best_overlap:
            best, best_overlap = other, overlap
    return best
