"""Build the view model of a case's diff. If the diff exceeds its budget, the lines near findings take priority."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple, TypedDict

from goldgate.reports.html.budget import truncate_text
from goldgate_worker.domain import Case, FileDiff, Hunk, parse_diff
from goldgate_worker.store import RunStore

MAX_DIFF_FILES = 300
MAX_DIFF_LINE_LENGTH = 500
_CONTEXT_LINES = 4
_LINE_OVERHEAD_BYTES = 4
_MAX_SMALL_DIFF_BYTES = 20_000

type AnchorLines = Mapping[str, list[int]]
"""The line numbers that labels and findings refer to, by file path."""

type _LinePosition = tuple[int, int, int]
"""A file index, a hunk index within that file, and a line index within that hunk."""


class DiffExcerpt(TypedDict):
    """Consecutive diff lines, each starting with `+`, `-` or a space, and the line numbers of the first one."""

    old_start: int
    new_start: int
    lines: list[str]


class FileView(TypedDict):
    path: str
    status: str | None
    is_deleted: bool
    added_line_count: int
    removed_line_count: int
    excerpts: list[DiffExcerpt]
    omitted_line_count: int


class CaseDiff(NamedTuple):
    files: list[FileDiff]
    missing_reason: str | None = None


class DiffReader:
    """Reads and parses diffs up to a cumulative byte limit. Small diffs are cheap, so they are always parsed."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self.fetched_bytes = self._parsed_bytes = 0

    def read(self, case: Case, max_parsed_bytes: int) -> CaseDiff:
        if case.diff is None:
            return CaseDiff([], "This run had no diff of the case.")
        if (content := self._store.find_blob(case.diff)) is None:
            return CaseDiff([], "The stored run does not hold this case's diff.")
        self.fetched_bytes += len(content)
        if len(content) > _MAX_SMALL_DIFF_BYTES and self._parsed_bytes > max_parsed_bytes:
            return CaseDiff([], f"To stay quick to write, this page leaves out the diff ({len(content):,} bytes).")
        self._parsed_bytes += len(content)
        files = parse_diff(content)
        return CaseDiff(files, None if files else "This case's diff is empty.")


def build_file_views(files: list[FileDiff], anchors: AnchorLines, budget_bytes: int) -> list[FileView]:
    """Build the views of `files` within `budget_bytes`. Files that have anchors come first."""
    files = sorted(files, key=lambda file: file.path not in anchors)[: max(MAX_DIFF_FILES, len(anchors))]
    selected_lines: dict[tuple[int, int], set[int]] = {}
    for file_index, hunk_index, line_index in chain(
        _iter_anchored_positions(files, anchors), _iter_all_positions(files)
    ):
        if line_index not in selected_lines.get((file_index, hunk_index), ()):
            line_length = len(files[file_index].hunks[hunk_index].lines[line_index])
            budget_bytes -= min(line_length, MAX_DIFF_LINE_LENGTH) + _LINE_OVERHEAD_BYTES
            if budget_bytes < 0:
                break
            selected_lines.setdefault((file_index, hunk_index), set()).add(line_index)
    excerpts: list[list[DiffExcerpt]] = [[] for _ in files]
    for (file_index, hunk_index), line_indexes in sorted(selected_lines.items()):
        excerpts[file_index] += _build_excerpts(files[file_index].hunks[hunk_index], sorted(line_indexes))
    return list(map(_build_file_view, files, excerpts, strict=False))


def _build_file_view(file: FileDiff, excerpts: list[DiffExcerpt]) -> FileView:
    displayed_line_count = sum(len(excerpt["lines"]) for excerpt in excerpts)
    return FileView(
        path=file.path,
        status=_describe_file_status(file),
        is_deleted=file.new_path is None,
        added_line_count=file.added_line_count,
        removed_line_count=file.removed_line_count,
        excerpts=excerpts,
        omitted_line_count=sum(len(hunk.lines) for hunk in file.hunks) - displayed_line_count,
    )


def _describe_file_status(file: FileDiff) -> str | None:
    if file.is_binary:
        return "binary"
    if file.old_path is None or file.new_path is None:
        return "new file" if file.new_path else "deleted"
    return None if file.old_path == file.new_path else f"was {file.old_path}"


def _iter_all_positions(files: list[FileDiff]) -> Iterator[_LinePosition]:
    for file_index, file in enumerate(files):
        for hunk_index, hunk in enumerate(file.hunks):
            yield from ((file_index, hunk_index, line_index) for line_index in range(len(hunk.lines)))


def _iter_anchored_positions(files: list[FileDiff], anchors: AnchorLines) -> Iterator[_LinePosition]:
    """Yield all anchor lines before any context lines, so that a small budget still includes each finding's line."""
    anchor_positions = [
        (file_index, hunk_index, line_index)
        for file_index, file in enumerate(files)
        for hunk_index, line_index in _locate_lines(file, anchors.get(file.path, ()))
    ]
    for offset in sorted(range(-_CONTEXT_LINES, _CONTEXT_LINES + 1), key=abs):
        for file_index, hunk_index, line_index in anchor_positions:
            if 0 <= line_index + offset < len(files[file_index].hunks[hunk_index].lines):
                yield file_index, hunk_index, line_index + offset


def _locate_lines(file: FileDiff, line_numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield the hunk index and the line index of each of `line_numbers` that the diff of `file` contains."""
    sorted_numbers = sorted(set(line_numbers))
    # A deleted file has no lines in the head revision, so its findings use the old line numbers.
    is_deleted = file.new_path is None
    for hunk_index, hunk in enumerate(file.hunks):
        start, count = (hunk.old_start, hunk.old_count) if is_deleted else (hunk.new_start, hunk.new_count)
        if numbers_in_hunk := sorted_numbers[
            bisect_left(sorted_numbers, start) : bisect_right(sorted_numbers, start + count - 1)
        ]:
            line_offsets = _compute_line_offsets(hunk, "-" if is_deleted else "+")
            yield from ((hunk_index, bisect_right(line_offsets, number - start) - 1) for number in numbers_in_hunk)


def _build_excerpts(hunk: Hunk, selected_indexes: list[int]) -> Iterator[DiffExcerpt]:
    """Split the sorted `selected_indexes` of `hunk` into excerpts of consecutive lines."""
    is_hunk_prefix = selected_indexes[-1] == len(selected_indexes) - 1
    old_offsets, new_offsets = (
        ([0], [0]) if is_hunk_prefix else (_compute_line_offsets(hunk, "-"), _compute_line_offsets(hunk, "+"))
    )
    for _, consecutive_entries in groupby(enumerate(selected_indexes), lambda entry: entry[1] - entry[0]):
        line_indexes = [index for _, index in consecutive_entries]
        yield DiffExcerpt(
            old_start=hunk.old_start + old_offsets[line_indexes[0]],
            new_start=hunk.new_start + new_offsets[line_indexes[0]],
            lines=[_format_diff_line(hunk.lines[index], hunk.parent_count) for index in line_indexes],
        )


def _compute_line_offsets(hunk: Hunk, side_marker: str) -> Sequence[int]:
    """Return, for each line of `hunk`, the number of preceding lines of the old (`-`) or the new (`+`) file."""
    counted_markers = (side_marker, " ")
    return array(
        "I",
        accumulate((_get_line_marker(line, hunk.parent_count) in counted_markers for line in hunk.lines), initial=0),
    )


def _get_line_marker(line: str, parent_count: int) -> str:
    """Return the line's diff marker. A combined diff has one marker column per parent, which this reduces to one."""
    markers = line[:parent_count]
    return "\\" if line.startswith("\\") else "-" if "-" in markers else "+" if "+" in markers else " "


def _format_diff_line(line: str, parent_count: int) -> str:
    return _get_line_marker(line, parent_count) + truncate_text(
        line[parent_count:].removesuffix("\r"), MAX_DIFF_LINE_LENGTH
    )
