"""The lines of a large text, decoded on demand. A list of them would take up to twenty times the text's size."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Self, overload, override

_BLOCK_BYTES = 64 * 1024


class _BlockIndex:
    """Divides UTF-8 content into blocks of whole lines, and keeps the block that was last read decoded."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._offsets, self._first_indexes = [0], [0]
        content_end = len(content) - content.endswith(b"\n")
        while (start := self._offsets[-1]) <= content_end:
            end = content.find(b"\n", start + _BLOCK_BYTES)
            end = content_end if end < 0 else end
            self._offsets.append(end + 1)
            self._first_indexes.append(self._first_indexes[-1] + content.count(b"\n", start, end) + 1)
        self.line_count = self._first_indexes[-1]
        self._decoded_block: tuple[int, list[str]] = 0, []

    def get_line(self, index: int) -> str:
        first_index, lines = self._decoded_block
        if not 0 <= index - first_index < len(lines):
            block = bisect_right(self._first_indexes, index) - 1
            text = self._content[self._offsets[block] : self._offsets[block + 1] - 1].decode(errors="replace")
            first_index, lines = self._decoded_block = self._first_indexes[block], text.split("\n")
        return lines[index - first_index]


class LineView(Sequence[str]):
    """A read-only sequence of lines without their line feeds. A slice is another view."""

    __slots__ = ("_blocks", "_indexes")

    def __init__(self, blocks: _BlockIndex, indexes: range) -> None:
        self._blocks, self._indexes = blocks, indexes

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(blocks := _BlockIndex(content), range(blocks.line_count))

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> LineView: ...

    @override
    def __getitem__(self, index: int | slice) -> str | LineView:
        if isinstance(index, slice):
            return LineView(self._blocks, self._indexes[index])
        return self._blocks.get_line(self._indexes[index])

    @override
    def __iter__(self) -> Iterator[str]:
        return map(self._blocks.get_line, self._indexes)

    @override
    def __len__(self) -> int:
        return len(self._indexes)
