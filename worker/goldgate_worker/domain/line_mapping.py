"""Map line numbers from the base of a diff to its head."""

from collections.abc import Iterable
from functools import cached_property

from goldgate_worker.domain.diff import FileDiff, parse_diff


class LineMapper:
    """Parses the diff on first use. With an empty diff, every line maps to itself."""

    def __init__(self, diff: str = "") -> None:
        self._diff = diff

    @cached_property
    def _files(self) -> dict[str, FileDiff]:
        return {file.path: file for file in parse_diff(self._diff)}

    def map_line(self, path: str | None, base_line: int | None) -> int | None:
        return base_line and map_base_line(self._files.get(path or ""), base_line)


def map_base_line(file: FileDiff | None, base_line: int) -> int:
    """Return the head's number for `base_line`. A removed line maps to the line that takes its position."""
    if file is None or file.new_path is None:
        return base_line
    shift = 0
    for hunk in file.hunks:
        if base_line < hunk.old_start:
            break
        base_indexes = [index for index, line in enumerate(hunk.lines) if line[:1] in " -"]
        if base_line - hunk.old_start < len(base_indexes):
            return compute_head_line(hunk.new_start, hunk.lines[: base_indexes[base_line - hunk.old_start]])
        shift += hunk.new_count - hunk.old_count
    return base_line + shift


def compute_head_line(new_start: int, preceding_lines: Iterable[str]) -> int:
    """Return the head's number for the line after `preceding_lines`, in a hunk that starts at `new_start`."""
    return max(new_start + sum(line[:1] in " +" for line in preceding_lines), 1)
