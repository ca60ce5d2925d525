"""Normalization of a finding's category and path to those of the corpus, and its position relative to the diff."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Case, Finding, PathResolver

type VisibleLineRanges = Mapping[str, Sequence[tuple[int, int]]]
type Location = tuple[str | None, tuple[int, int] | None]

_MAX_SEARCHED_CHARACTERS = 2_000
_PATH_WITH_LINES = re.compile(
    r"(?<![\w./\\-])(?P<path>[\w./\\-]++)`?"
    r"(?::|#L|,? (?:at |on )?lines? )(?P<first>[0-9]{1,9})(?:-L?(?P<last>[0-9]{1,9}))?"
)


class NormalizedFinding(NamedTuple):
    category: str
    file: str | None
    line_range: tuple[int, int] | None


@lru_cache(maxsize=4096)
def normalize_category(name: str | None) -> str:
    return unicodedata.normalize("NFC", name or "").strip().casefold()


def resolve_category(finding: Finding, settings: ScoringSettings) -> str:
    """Return the normalized category of `finding` after applying `category_map`.

    An entry for the rule id takes precedence over one for the category, and an exact name over a glob.
    """
    if settings.category_map:
        mapping = {normalize_category(name): category for name, category in settings.category_map.items()}
        for name in filter(None, map(normalize_category, (finding.rule, finding.category))):
            glob_matches = (category for glob, category in mapping.items() if fnmatchcase(name, glob))
            if mapped_category := mapping.get(name) or next(glob_matches, None):
                return normalize_category(mapped_category)
    return normalize_category(finding.category)


def normalize_findings(findings: Sequence[Finding], case: Case, settings: ScoringSettings) -> list[NormalizedFinding]:
    path_resolver = PathResolver({*(case.visible or ()), *(label.file for label in case.labels if label.file)})
    locate = _locate_leniently if settings.match == "issue" else _locate
    return [
        NormalizedFinding(resolve_category(finding, settings), *locate(finding, path_resolver)) for finding in findings
    ]


def _locate(finding: Finding, path_resolver: PathResolver) -> Location:
    return path_resolver.resolve(finding.file) if finding.file else None, finding.line_range


def _locate_leniently(finding: Finding, path_resolver: PathResolver) -> Location:
    """Also accept an unambiguous partial path, and a location that is written in the path or in the text."""
    file, line_range = finding.file, finding.line_range
    if file and not line_range and (match := _PATH_WITH_LINES.search(file)):
        file, line_range = match["path"], _parse_line_range(match)
    elif not file:
        for match in _PATH_WITH_LINES.finditer(finding.detail, 0, _MAX_SEARCHED_CHARACTERS):
            if path := path_resolver.find_by_suffix(match["path"]):
                return path, line_range or _parse_line_range(match)
    if not file:
        return None, line_range
    return path_resolver.resolve_leniently(file), line_range


def _parse_line_range(match: re.Match[str]) -> tuple[int, int]:
    first = int(match["first"])
    return first, max(first, int(match["last"] or first))


def is_outside_diff(
    file: str | None, line_range: tuple[int, int] | None, visible_ranges: VisibleLineRanges | None
) -> bool:
    """Return whether the location is outside the diff. False if there is no diff or the finding has no file."""
    if visible_ranges is None or file is None:
        return False
    return file not in visible_ranges or bool(
        line_range and not any(ranges_overlap(line_range, visible_range) for visible_range in visible_ranges[file])
    )


def ranges_overlap(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return first[0] <= second[1] and second[0] <= first[1]
