"""Segmentation of a summary comment into findings, each of which is a code location and the text that it belongs to.

A list item, a table row, or a section with its own title is one finding, even if it cites several locations. A
reference with no prose of its own belongs to the text around it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from goldgate_worker.domain import Finding
from goldgate_worker.reviewers.formats.common import build_finding
from goldgate_worker.reviewers.summaries.document import Element, TextLine
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.reviewers.summaries.references import Location, Reference, find_references, find_sole_path
from goldgate_worker.reviewers.summaries.vocabulary import (
    has_prose,
    is_excluded_title,
    is_group_title,
    is_walkthrough_header,
)
from goldgate_worker.scoring import is_reassurance

_SHORT_FIRST_SENTENCE = re.compile(r"[^\n]{1,100}?(?:[.!](?=\s+[A-Z]|\s*$)|(?=\n|$))")
_LINE_COLUMN = re.compile(r"\W*line", re.IGNORECASE)
_LEADING_PUNCTUATION = re.compile(r"`?\s*+[:)\]|·–—-][\s:|·–—-]*")


class _Role(Enum):
    PROSE = auto()
    REFERENCE = auto()
    """A reference with no prose."""
    CAPTION = auto()
    """An emphasized line with a reference, which introduces the text after it."""
    STATEMENT = auto()
    """Prose with a reference."""
    GROUP = auto()
    """An element that contains findings."""
    SEPARATOR = auto()


class _Item(NamedTuple):
    location: Location
    text: str


@dataclass(slots=True)
class _Block:
    role: _Role
    text: str = ""
    location: Location | None = None
    starts_with_reference: bool = False
    tag: str = "p"
    items: list[_Item] = field(default_factory=list)


class _ParsedLine(NamedTuple):
    line: TextLine
    references: list[Reference]

    @property
    def starts_with_reference(self) -> bool:
        return bool(self.references) and not has_prose(self.line.text[: self.references[0].start])

    @property
    def has_prose(self) -> bool:
        ends, starts = [0, *(item.end for item in self.references)], [*(item.start for item in self.references), None]
        return any(has_prose(self.line.text[end:start]) for end, start in zip(ends, starts, strict=True))

    @property
    def detail(self) -> str:
        """The line's text, without a reference that precedes it as a label."""
        text = self.line.text
        if self.references and not self.has_prose:
            return ""
        if self.starts_with_reference and (reference := self.references[0]).end > reference.start:
            punctuation = _LEADING_PUNCTUATION.match(text, reference.end)
            text = text[punctuation.end() :] if punctuation else text
        return " ".join(text.split())


def extract_findings(document: Element, paths: PathIndex) -> list[Finding]:
    """Return the findings of `document` that have a code location, in order. Praise is not a finding."""
    return [
        build_finding(text, file, line if file else None, end_line if file else None)
        for (file, line, end_line), text in _Extractor(paths).read_element(document).items
        if not _is_praise(text)
    ]


def _is_praise(text: str) -> bool:
    """Return whether `text` opens with an approval. One in a later sentence may only describe the fix."""
    opening = _SHORT_FIRST_SENTENCE.match(text)
    return bool(opening and is_reassurance(opening[0]) and is_reassurance(text[:1_000]))


class _Extractor:
    def __init__(self, paths: PathIndex) -> None:
        self._paths = paths
        self._current_file: str | None = None
        """The file that was last named alone, to which a later line number refers."""

    def read_element(self, element: Element) -> _Block:
        if element.tag == "hr":
            return _Block(_Role.SEPARATOR)
        outer_file = self._current_file
        title_lines = self._parse_lines(element.title)
        title = _build_paragraph(title_lines)
        children = _label_line_cells(element) if element.tag == "table" else element.children
        if is_excluded_title(title.text) and not title.location:
            # A heading has no end tag, so a group of findings that follows it is still read.
            title = _Block(_Role.PROSE)
            children = [child for child in children if element.level and _has_group_title(child)]
        blocks = list(self._read_children(element, children))
        if element.title:
            self._current_file = outer_file
        text = _join_text([title, *blocks])
        items = self._find_items(element, title, blocks, text)
        if items := [item for item in items if has_prose(item.text)]:
            return _Block(_Role.GROUP, text, tag=element.tag, items=items)
        location = next((block.location for block in (title, *blocks) if block.location), None)
        return _Block(_Role.REFERENCE if location else _Role.PROSE, text, location, tag=element.tag)

    def _read_children(self, parent: Element, children: list[Element | TextLine]) -> Iterator[_Block]:
        if parent.tag == "tr" and len(children) > 1:
            children = [node for cell in children for node in (cell.children if isinstance(cell, Element) else [cell])]
        for is_text, nodes in groupby(children, lambda node: isinstance(node, TextLine)):
            if not is_text:
                yield from (self.read_element(node) for node in nodes if isinstance(node, Element))
                continue
            paragraph: list[_ParsedLine] = []
            for parsed in self._parse_lines([node for node in nodes if isinstance(node, TextLine)]):
                if paragraph and (parsed.line.starts_paragraph or parsed.starts_with_reference):
                    yield _build_paragraph(paragraph)
                    paragraph = []
                paragraph.append(parsed)
            yield _build_paragraph(paragraph)

    def _parse_lines(self, lines: list[TextLine]) -> list[_ParsedLine]:
        parsed_lines = []
        for line in lines:
            references = find_references(line, self._paths, self._current_file)
            if not references and (path := find_sole_path(line.text, self._paths)):
                self._current_file, line = path, TextLine("", [], line.starts_paragraph, True)
            parsed_lines.append(_ParsedLine(line, references))
        return parsed_lines

    def _find_items(self, element: Element, title: _Block, blocks: list[_Block], text: str) -> list[_Item]:
        if title.location:
            return [_Item(title.location, text)]
        blocks = _merge_adjacent_references([block for block in blocks if block.text or block.role != _Role.PROSE])
        references = [block for block in blocks if block.role == _Role.REFERENCE]
        located = [*references, *(block for block in blocks if block.role in (_Role.CAPTION, _Role.STATEMENT))]
        has_groups = any(block.role == _Role.GROUP for block in blocks)
        has_own_title = has_prose(title.text) and not is_group_title(title.text)
        is_one_item = (
            element.tag == "li"
            or (element.tag == "tr" and len(element.children) > 1)
            or (has_own_title and (len(references) == 1 or (len(located) == 1 and not has_groups)))
            or (element.tag == "ul" and len(references) == 1 and not has_groups)
        )
        if is_one_item and located and located[0].location:
            return [_Item(located[0].location, text)]
        items = list(_segment_blocks(blocks))
        if has_own_title and len(items) == 1:
            return [_Item(items[0].location, f"{title.text}\n{items[0].text}")]
        return items


def _has_group_title(node: Element | TextLine) -> bool:
    return isinstance(node, Element) and any(is_group_title(line.text) for line in node.title)


def _label_line_cells(table: Element) -> list[Element | TextLine]:
    """Prefix the numbers in a `Line` column with that word, and return the rows. A walkthrough yields none."""
    rows = [
        [next(cell.iter_lines(), None) for cell in row.children if isinstance(cell, Element)]
        for row in table.children
        if isinstance(row, Element)
    ]
    column_titles = [line.text if line else "" for line in rows[0]] if rows else []
    if len(column_titles) > 1 and is_walkthrough_header(column_titles):
        return []
    is_line_column = [bool(_LINE_COLUMN.match(title)) for title in column_titles]
    for row in rows[1:]:
        for has_line_number, line in zip(is_line_column, row, strict=False):
            if has_line_number and line and line.text.lstrip(" `")[:1].isdigit():
                line.text = f"Line {line.text.lstrip()}"
                line.links = [link._replace(start=0, end=len(line.text)) for link in line.links[:1]]
    return table.children


def _build_paragraph(lines: list[_ParsedLine]) -> _Block:
    text = "\n".join(filter(None, (line.detail for line in lines)))
    if not (reference := next((line.references[0] for line in lines if line.references), None)):
        return _Block(_Role.PROSE, text)
    is_caption = all(line.line.is_emphasized for line in lines)
    role = _Role.REFERENCE if not has_prose(text) else _Role.CAPTION if is_caption else _Role.STATEMENT
    return _Block(role, text, reference.location, lines[0].starts_with_reference)


def _join_text(blocks: list[_Block]) -> str:
    return "\n".join(block.text for block in blocks if block.text and block.role != _Role.REFERENCE)


def _merge_adjacent_references(blocks: list[_Block]) -> list[_Block]:
    return [
        block
        for index, block in enumerate(blocks)
        if not (index and block.role == blocks[index - 1].role == _Role.REFERENCE)
    ]


def _segment_blocks(blocks: list[_Block]) -> Iterator[_Item]:
    """Yield the findings among sibling blocks. A reference either precedes its text or follows it, consistently."""
    indexes = [index for index, block in enumerate(blocks) if block.role == _Role.REFERENCE]
    references_follow_text = bool(indexes and indexes[0]) and (
        indexes[-1] == len(blocks) - 1 or blocks[indexes[0] - 1].tag == "ol"
    )
    index = 0
    while index < len(blocks):
        block, start, end = blocks[index], index, index + 1
        if block.role == _Role.REFERENCE and (references_follow_text or len(indexes) == 1):
            # The prose before the first finding is the summary's introduction.
            lower_bound = max(index - 1, 0) if index == indexes[0] else 0
            while start > lower_bound and blocks[start - 1].role == _Role.PROSE and blocks[start].tag != "ol":
                start -= 1
        if block.role == _Role.CAPTION or (block.role == _Role.REFERENCE and not references_follow_text):
            while end < len(blocks) and _is_continuation(blocks[end], is_first=end == index + 1):
                end += 1
        if block.role == _Role.GROUP:
            yield from block.items
        elif block.location:
            yield _Item(block.location, _join_text(blocks[start:end]))
        index = end


def _is_continuation(block: _Block, *, is_first: bool) -> bool:
    if block.role == _Role.STATEMENT:
        return is_first and not block.starts_with_reference
    return block.role == _Role.PROSE and (is_first or block.tag != "section")
