"""Parse the Markdown of a comment into a tree of allowed elements, which the page renders without parsing any HTML.

Raw HTML stays text. An image becomes a link, so that it is never fetched, and only web and mail links are kept.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

type MarkdownNode = str | tuple[str, Sequence[MarkdownNode]] | tuple[str, Sequence[MarkdownNode], str]
"""Text, or an element: its tag, its children, and a link's URL or an ordered list's first number."""

type RichText = str | list[MarkdownNode]
"""A string is plain text that has no markup."""

_MARKUP = re.compile(r"[`*\[|\\]|~~|(?<!\w)_|<\w+[:@]|^ *(?:[#>+=-]|\d+[.)])|^(?: {4}|\t)", re.MULTILINE)
_HEADING_MARKER = re.compile(r"^#{1,6} ")
_SAFE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MAX_DEPTH = 20
"""Deeper elements are unwrapped, since nested emphasis could otherwise exceed the depth that JSON can be written to."""


@cache
def _create_parser() -> MarkdownIt:
    # A review comment that mentions an entity such as `&amp;` means those characters.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("entity")
    parser.validateLink = lambda url: _SAFE_URL.match(url) is not None  # type: ignore[method-assign]
    return parser


@lru_cache(maxsize=256)
def parse_comment(text: str, *, is_inline: bool = False) -> RichText:
    """Parse `text` as CommonMark with tables and strikethrough. `is_inline` recognizes no block elements."""
    if not _MARKUP.search(text):
        return text
    parser = _create_parser()
    return _build_nodes(parser.parseInline(_HEADING_MARKER.sub("", text)) if is_inline else parser.parse(text))


def _build_nodes(tokens: Iterable[Token]) -> list[MarkdownNode]:
    """Convert a flat stream of opening and closing tokens to a tree."""
    stack: list[list[MarkdownNode]] = [[]]
    hidden_depth = 0
    for token in _flatten_tokens(tokens):
        if token.markup == "__" and token.tag == "strong":
            # In a code review, `__init__` is a name far more often than it is bold text.
            stack[-1].append(token.markup)
        elif token.nesting > 0:
            if len(stack) > _MAX_DEPTH:
                hidden_depth += 1
                continue
            children: list[MarkdownNode] = []
            attribute = token.attrGet("href") or token.attrGet("start")
            stack[-1].append((token.tag, children, str(attribute)) if attribute else (token.tag, children))
            stack.append(children)
        elif token.nesting == 0:
            stack[-1].append(_build_leaf(token))
        elif hidden_depth:
            hidden_depth -= 1
        else:
            stack.pop()
    return stack[0]


def _flatten_tokens(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from token.children or ()
        elif not token.hidden:
            yield token


def _build_leaf(token: Token) -> MarkdownNode:
    match token.type:
        case "code_inline":
            return "code", [token.content]
        case "fence" | "code_block":
            return "pre", [token.content.removesuffix("\n")]
        case "softbreak" | "hardbreak":
            return "\n"
        case "hr":
            return "hr", []
        case "image":
            return "a", [f"[image: {token.content}]" if token.content else "[image]"], str(token.attrGet("src"))
        case _:
            return token.content
