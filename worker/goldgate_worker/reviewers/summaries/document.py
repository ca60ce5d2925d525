"""Parsing of a comment's Markdown and HTML into an outline of sections, list items, table rows and text lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from typing import NamedTuple

lazy from markdown_it import MarkdownIt

from goldgate_worker.reviewers.summaries.vocabulary import has_prose, is_excluded_title
from goldgate_worker.util import UnusableReplyError

MAX_NESTING_DEPTH = 100

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BOLD_LINE_LEVEL = 7
_CONTAINER_TAGS = ("details", "ul", "ol", "li", "table", "tr", "td")
_PARAGRAPH_TAGS = ("p", "div", "blockquote", "pre", "dl", "dt", "dd")
_TAG_ALIASES = {"th": "td", "b": "strong", "i": "em", "s": "del", "strike": "del"}
_INLINE_TAGS = ("a", "strong", "em", "code", "del")
_IGNORED_TAGS = ("img", "picture", "source", "span", "sub", "sup", "kbd", "ins", "input", "thead", "tbody", "tfoot")
_KNOWN_TAGS = (
    *(*_HEADING_LEVELS, *_CONTAINER_TAGS, *_PARAGRAPH_TAGS, *_TAG_ALIASES, *_INLINE_TAGS, *_IGNORED_TAGS),
    *("summary", "br", "hr"),
)
# A bot may quote `List<String>` or `<script>` without escaping it. That is text, and must not hide what follows.
_LITERAL_BRACKET = re.compile(rf"<(?!/?(?:{'|'.join(_KNOWN_TAGS)})(?:[\s/][^<>]*+)?>)", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_]")


class Link(NamedTuple):
    start: int
    end: int
    url: str


@dataclass(slots=True)
class TextLine:
    text: str
    links: list[Link]
    starts_paragraph: bool
    is_emphasized: bool
    """Whether every letter is bold, italic, code or a link, as in a title."""


@dataclass(slots=True)
class Element:
    tag: str
    """`root`, `section`, `hr`, or one of the container tags."""
    level: int = 0
    """A section's heading level."""
    title: list[TextLine] = field(default_factory=list)
    children: list[Element | TextLine] = field(default_factory=list)

    def iter_lines(self) -> Iterator[TextLine]:
        yield from self.title
        for child in self.children:
            if isinstance(child, Element):
                yield from child.iter_lines()
            else:
                yield child


def parse_document(markdown: str) -> Element:
    """Parse a comment. Code blocks, HTML comments and struck-through text are omitted.

    Raises UnusableReplyError if elements nest deeper than MAX_NESTING_DEPTH.
    """
    builder = _OutlineBuilder()
    builder.feed(_LITERAL_BRACKET.sub("&lt;", _strip_html_comments(_create_renderer().render(markdown))))
    builder.close()
    builder.finish_line()
    return builder.open_elements[0]


@cache
def _create_renderer() -> MarkdownIt:
    # Bots indent their HTML, so indentation is not code. Inline tags are left to the HTML parser, because the
    # Markdown parser takes quadratic time on unclosed ones.
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["code", "html_inline", "entity"])
    renderer.add_render_rule("fence", lambda *_: "<p></p>")
    renderer.add_render_rule("text", lambda _, tokens, index, *__: tokens[index].content)
    return renderer


def _strip_html_comments(html: str) -> str:
    parts, offset = [], 0
    while (start := html.find("<!--", offset)) >= 0 and (end := html.find("-->", start)) >= 0:
        parts.append(html[offset:start])
        offset = end + len("-->")
    return "".join([*parts, html[offset:]])


class _OutlineBuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open_elements = [Element("root")]
        self._inline_depths: Counter[str] = Counter()
        self._title_tag: str | None = None
        self._starts_paragraph = True
        self._reset_line()

    def _reset_line(self) -> None:
        self._parts: list[str] = []
        self._links: list[Link] = []
        self._open_link: tuple[int, str] | None = None
        self._length = 0
        self._has_plain_text = self._has_non_bold_text = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = _TAG_ALIASES.get(tag, tag)
        if tag in _INLINE_TAGS:
            self._inline_depths[tag] += 1
            if tag == "a":
                self._open_link = self._length, dict(attrs).get("href") or ""
            elif tag == "code":
                self._append_text("`")
        elif tag not in _IGNORED_TAGS:
            self.finish_line(ends_paragraph=tag != "br")
            self._open_block(tag)

    def handle_endtag(self, tag: str) -> None:
        tag = _TAG_ALIASES.get(tag, tag)
        if tag in _INLINE_TAGS:
            self._inline_depths[tag] = max(self._inline_depths[tag] - 1, 0)
            if tag == "a":
                self._close_link()
            elif tag == "code":
                self._append_text("`")
        elif tag not in (*_IGNORED_TAGS, "br"):
            self.finish_line()
            if tag == self._title_tag or tag in _CONTAINER_TAGS:
                self._title_tag = None
            self._close_element(tag)

    def handle_data(self, data: str) -> None:
        for index, text in enumerate(data.split("\n")):
            if index:
                # A blank line ends a paragraph inside an HTML block too.
                self.finish_line(ends_paragraph=index > 1 and not self._parts)
            if _LETTER.search(text):
                self._has_plain_text |= not any(self._inline_depths.values())
            self._has_non_bold_text |= not self._inline_depths["strong"] and any(map(str.isalnum, text))
            self._append_text(text)

    def finish_line(self, *, ends_paragraph: bool = True) -> None:
        self._close_link()
        if (text := "".join(self._parts)).strip() or self._links:
            line = TextLine(text, self._links, self._starts_paragraph, not self._has_plain_text)
            is_bold = line.starts_paragraph and not self._has_non_bold_text and not line.links
            if self._title_tag:
                self.open_elements[-1].title.append(line)
            elif is_bold and self._accepts_bold_heading() and (has_prose(text) or is_excluded_title(text)):
                self._open_section(_BOLD_LINE_LEVEL).title.append(line)
            else:
                self.open_elements[-1].children.append(line)
            self._starts_paragraph = False
        if ends_paragraph:
            self._starts_paragraph = True
            self._inline_depths.clear()
        self._reset_line()

    def _append_text(self, text: str) -> None:
        if text and not self._inline_depths["del"]:
            self._parts.append(text)
            self._length += len(text)

    def _close_link(self) -> None:
        if self._open_link and not self._inline_depths["del"]:
            start, url = self._open_link
            self._links.append(Link(start, self._length, url))
        self._open_link = None

    def _accepts_bold_heading(self) -> bool:
        return self.open_elements[-1].tag not in ("li", "td")

    def _open_block(self, tag: str) -> None:
        parent = self.open_elements[-1]
        if self._title_tag:
            return
        if tag == "summary" and parent.tag == "details":
            self._title_tag = tag
        elif tag in _HEADING_LEVELS:
            self._open_section(_HEADING_LEVELS[tag])
            self._title_tag = tag
        elif tag == "hr":
            self._close_sections(_BOLD_LINE_LEVEL)
            self.open_elements[-1].children.append(Element(tag))
        elif tag in _CONTAINER_TAGS:
            # HTML lets these three omit their end tags.
            if tag == "tr" and parent.tag == "td":
                self._close_element("tr")
            elif tag in ("li", "tr", "td") and parent.tag == tag:
                self._close_element(tag)
            self._push_element(Element(tag))

    def _open_section(self, level: int) -> Element:
        self._close_sections(level)
        return self._push_element(Element("section", level))

    def _close_sections(self, min_level: int) -> None:
        while self.open_elements[-1].level >= min_level:
            self.open_elements.pop()

    def _push_element(self, element: Element) -> Element:
        if len(self.open_elements) > MAX_NESTING_DEPTH:
            raise UnusableReplyError(f"a comment nests deeper than the limit of {MAX_NESTING_DEPTH} levels")
        self.open_elements[-1].children.append(element)
        self.open_elements.append(element)
        return element

    def _close_element(self, tag: str) -> None:
        for index in range(len(self.open_elements) - 1, 0, -1):
            if self.open_elements[index].tag == tag:
                del self.open_elements[index:]
                return
