"""Resolve a reported path, in any notation, to one of a case's files."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from urllib.parse import unquote

_LINE_SUFFIX = re.compile(r":[0-9]{1,10}(?:[-:][0-9]{1,10})?$")
_ABSOLUTE_PREFIX = re.compile(r"/|[A-Za-z]:/")


class PathResolver:
    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def resolve(self, raw_path: str) -> str:
        """Return the known path that `raw_path` refers to, or `raw_path` normalized if there is none."""
        if raw_path in self._paths:
            return raw_path
        for candidate in _generate_candidates(raw_path):
            if candidate in self._paths:
                return candidate
            if len(matches := self._paths_by_folded_name.get(_fold_case(candidate), [])) == 1:
                return matches[0]
        return _normalize_path(raw_path)

    def find_by_suffix(self, raw_path: str) -> str | None:
        """Return the known path that `resolve_leniently` finds, or None."""
        return path if (path := self.resolve_leniently(raw_path)) in self._paths else None

    def resolve_leniently(self, raw_path: str) -> str:
        """Like `resolve`, but also accept the only known path that `raw_path` ends with or is the end of.

        Reviewers shorten a path to its last components, or prefix it with the repository's name.
        """
        if (path := self.resolve(raw_path)) in self._paths:
            return path
        folded = "/" + _fold_case(path).lstrip("./")
        matches = [
            known
            for name, paths in self._paths_by_folded_name.items()
            if f"/{name}".endswith(folded) or folded.endswith(f"/{name}")
            for known in paths
        ]
        return matches[0] if len(matches) == 1 else path

    @cached_property
    def _paths_by_folded_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self._paths:
            index.setdefault(_fold_case(path), []).append(path)
        return index


def _normalize_path(raw_path: str) -> str:
    return posixpath.normpath(raw_path.strip().replace("\\", "/"))


def _fold_case(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _generate_candidates(raw_path: str) -> Iterator[str]:
    """Yield the paths that `raw_path` may refer to, the most literal first."""
    raw_path = _LINE_SUFFIX.sub("", raw_path.strip().strip("`")).removeprefix("file://")
    for path in dict.fromkeys((_normalize_path(raw_path), _normalize_path(unquote(raw_path)))):
        yield path
        if path.startswith(("a/", "b/")):
            yield path[2:]
        elif _ABSOLUTE_PREFIX.match(path):
            # The checkout's root is unknown, so try each suffix. A relative path with a prefix is another file.
            parts = path.split("/")[-64:]
            yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
