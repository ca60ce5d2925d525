"""Recognition of code locations in a line of a comment: forge links, `path:line` and similar forms."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from goldgate_worker.domain import MAX_LINE
from goldgate_worker.reviewers.summaries.document import Link, TextLine
from goldgate_worker.reviewers.summaries.paths import PATH_TOKEN, PathIndex
from goldgate_worker.reviewers.summaries.vocabulary import has_prose

_MAX_BRANCH_SEGMENTS = 8

_LINE_RANGE = r"(?P<first>[0-9]{1,9})(?:(?:[:C][0-9]{1,4})?(?: ?[-–] ?| to )[LR]?(?P<last>[0-9]{1,9}))?"
_LINE_LABEL = r"(?:[Ll]ines?:? ?`?|L)"
_PATH = rf"(?<![\w./\\@+-])(?P<path>{PATH_TOKEN})"
_PATH_TOKEN = re.compile(_PATH)
_PATH_THEN_LINES = re.compile(
    rf"{_PATH}`?(?::`?L?|#L| ?\[(?=[-0-9]{{1,19}}\])|(?:[,:]| [-–—·])? `?(?:\(|at |on |around )?{_LINE_LABEL})"
    rf"{_LINE_RANGE}(?:[:C][0-9]{{1,4}})?(?!\w)\]?"
)
_LINES_THEN_PATH = re.compile(rf"\b[Ll]ines? {_LINE_RANGE} (?:of|in) `?(?P<path>{PATH_TOKEN})")
_LEADING_LINES = re.compile(rf"[\W_]{{0,8}}(?:{_LINE_LABEL}|(?<=`)(?=[-0-9]{{1,19}}`:)){_LINE_RANGE}(?!\w)")
_UNKNOWN_PATH = re.compile(r"(?:[\w@+-]++/)(?:[\w.@+-]++/)*+[\w.@+-]*\.[A-Za-z]\w{0,9}")

_BARE_URL = re.compile(r"https?://[^\s<>()`]++")
_GITHUB_DIFF_ANCHOR = re.compile(rf"diff-(?P<hash>[0-9a-f]{{64}})(?:(?P<side>[LR]){_LINE_RANGE})?")
_GITLAB_DIFF_ANCHOR = re.compile(r"(?:diff-content-)?(?P<hash>[0-9a-f]{40})(?:_[0-9]{1,9}_(?P<first>[0-9]{1,9}))?")
_BLOB_ANCHOR = re.compile(rf"L{_LINE_RANGE}")
_LINE_NUMBER = re.compile(r"[0-9]{1,9}")


class Location(NamedTuple):
    file: str | None
    """None for a diff link to a file that does not exist."""
    line: int | None = None
    end_line: int | None = None


class Reference(NamedTuple):
    location: Location
    start: int
    end: int
    """The span of text that only names the location. It is empty for a link whose label is prose."""


def find_references(line: TextLine, paths: PathIndex, current_file: str | None) -> list[Reference]:
    """Return the references in `line`, in order. A leading line number refers to `current_file`."""
    links = [*line.links, *(Link(*match.span(), match[0]) for match in _BARE_URL.finditer(line.text))]
    # Blanking the URLs keeps their ports and paths from being read as references.
    text = _BARE_URL.sub(lambda match: " " * len(match[0]), line.text)
    references = sorted(_find_text_references(text, paths), key=lambda reference: reference.start)
    text_ends = [reference.end for reference in references]
    for link in links:
        if not (location := _resolve_url(link.url, paths)):
            continue
        label = text[link.start : link.end]
        index = bisect_right(text_ends, link.start)
        if index < len(text_ends) and references[index].start < link.end:
            if location.file and location.line:
                references[index] = references[index]._replace(location=location)
            continue
        if not location.line and (match := _LEADING_LINES.match(label)):
            location = _build_location(location.file, match)
        is_title = has_prose(label) and not find_sole_path(label, paths)
        # A link to a whole file is a finding's title only if it opens an emphasized line. Walkthroughs use the path.
        if location.line or (is_title and line.is_emphasized and link.start < 8):
            references.append(Reference(location, link.start, link.start if is_title else link.end))
    if current_file and not references and (match := _LEADING_LINES.match(text)):
        references.append(Reference(_build_location(current_file, match), *match.span()))
    return sorted(references, key=lambda reference: reference.start)


def find_sole_path(text: str, paths: PathIndex) -> str | None:
    """Return the file that `text` names, if the rest of it is only a label or a count."""
    for match in _PATH_TOKEN.finditer(text, 0, 500):
        is_path_like = "." in match[0] or "/" in match[0] or match[0] in paths
        if is_path_like and (found := paths.find_by_name(text, *match.span())):
            path, start = found
            return None if has_prose(text[:start]) or has_prose(text[match.end() :]) else path
    return None


def _find_text_references(text: str, paths: PathIndex) -> Iterator[Reference]:
    for pattern in (_PATH_THEN_LINES, _LINES_THEN_PATH):
        for match in pattern.finditer(text):
            token = match["path"].rstrip(".")
            start = match.start("path")
            found = paths.find_by_name(text, start, start + len(token))
            # A comment on a file that does not exist is still a finding, but `localhost:80` is not a file.
            if not found and len(token) < 500 and _UNKNOWN_PATH.fullmatch(token):
                found = token, start
            if found:
                yield Reference(_build_location(found[0], match), min(found[1], match.start()), match.end())


def _resolve_url(url: str, paths: PathIndex) -> Location | None:
    address, _, anchor = url.partition("#")
    address, _, query = address.partition("?")
    if match := _GITHUB_DIFF_ANCHOR.match(anchor) or _GITLAB_DIFF_ANCHOR.fullmatch(anchor.rstrip(".,;")):
        if not (path := paths.find_by_hash(match["hash"])):
            return Location(None, 1) if match["first"] else None
        location = _build_location(path, match)
        if location.line and match.groupdict().get("side") == "L":
            return Location(path, paths.map_line_to_head(path, location.line))
        return location
    if "/_git/" in address:
        return _resolve_azure_query(dict(parse_qsl(query)))
    if path := _find_blob_path(unquote(address).rstrip("/"), paths):
        return _build_location(path, match) if (match := _BLOB_ANCHOR.match(anchor)) else Location(path)
    return None


def _find_blob_path(address: str, paths: PathIndex) -> str | None:
    repository_url, separator, revision_and_path = address.partition("/blob/")
    if not separator:
        path = address.removeprefix("./").removeprefix("/")
        return path if path in paths else None
    # A branch name may contain slashes.
    segments = revision_and_path.split("/")
    candidates = ["/".join(segments[start:]) for start in range(1, min(len(segments), _MAX_BRANCH_SEGMENTS + 1))]
    is_own_repository = paths.repository and repository_url.removesuffix("/-").endswith(f"/{paths.repository}")
    fallback = candidates[0] if candidates and is_own_repository else None
    return next((path for path in candidates if path in paths), fallback)


def _resolve_azure_query(query: dict[str, str]) -> Location | None:
    if not (path := query.get("path", "").removeprefix("/")):
        return None
    first, last = (
        int(value) if _LINE_NUMBER.fullmatch(value := query.get(name, "")) else 0 for name in ("line", "lineEnd")
    )
    # A selection of whole lines ends at column 1 of the next line.
    return _clamp_location(path, first, last - (query.get("lineEndColumn") == "1"))


def _build_location(path: str | None, match: re.Match[str]) -> Location:
    return _clamp_location(path, int(match["first"] or 0), int(match.groupdict().get("last") or 0))


def _clamp_location(path: str | None, first: int, last: int) -> Location:
    if not 0 < first <= MAX_LINE:
        return Location(path)
    return Location(path, first, min(last, MAX_LINE) if last > first else None)
