"""Numbering the lines of a diff as git numbers them in the head."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from goldgate_worker.domain.diff import Hunk, parse_diff


class HunkLine(NamedTuple):
    number: int
    """The line number in the head. A line that is not in the head has the number of the next line that is."""
    marker: Literal["+", "-", " ", "\\"]
    """A backslash marks git's "No newline at end of file" note."""
    text: str


def number_hunk_lines(hunk: Hunk, min_number: int = 0) -> Iterator[HunkLine]:
    """Yield each of `hunk.lines` from `min_number` on. A combined diff's marker columns are reduced to one."""
    # A hunk without head lines gives the number of the line before it.
    number = hunk.new_start + (not hunk.new_count)
    lines = hunk.lines
    if min_number > number and hunk.new_count == len(lines):
        # No line is removed, so the lines before `min_number` need no scan.
        lines, number = lines[min_number - number :], min_number
    for line in lines:
        if number < min_number:
            number += "-" not in line[: hunk.parent_count] and line[:1] != "\\"
            continue
        markers, text = line[: hunk.parent_count], line[hunk.parent_count :]
        if line.startswith("\\"):
            yield HunkLine(number, "\\", text)
        elif "-" in markers:
            yield HunkLine(number, "-", text)
        else:
            yield HunkLine(number, "+" if "+" in markers else " ", text)
            number += 1


def format_numbered_diff(diff: str) -> str:
    """Prefix each added or context line of `diff` with its head line number, and other hunk lines with spaces."""
    lines = diff.split("\n")
    index = 0
    for hunk in (hunk for file in parse_diff(diff) for hunk in file.hunks):
        while not _is_hunk_header(lines, index, hunk):
            index += 1
        index += 1
        width = len(str(hunk.new_start + max(hunk.new_count - 1, 0)))
        for line in number_hunk_lines(hunk):
            number = line.number if line.marker in "+ " else ""
            lines[index] = f"{number:>{width}} {lines[index]}"
            index += 1
    return "\n".join(lines)


def _is_hunk_header(lines: list[str], index: int, hunk: Hunk) -> bool:
    """Return whether `hunk` starts at `index`. A line of a commit message may also start with `@@`."""
    return lines[index].startswith("@@") and all(
        lines[line_index] == line for line_index, line in enumerate(hunk.lines, index + 1)
    )
