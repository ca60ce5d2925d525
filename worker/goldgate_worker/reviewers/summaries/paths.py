"""Lookup of a pull request's files by the names and hashes that a comment uses for them."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import cached_property

from goldgate_worker.domain import FileDiff, PathResolver, map_base_line

PATH_TOKEN = r"[\w./\\@+-]++"

_PLAIN_PATH = re.compile(PATH_TOKEN)
_NON_PATH_CHARACTERS = re.compile(r"[^\w.@+-]")


class PathIndex:
    def __init__(self, files: Collection[FileDiff], head_paths: Collection[str] = (), repository: str = "") -> None:
        """Index the changed `files` and `head_paths`, which are all the files of `repository`, given as OWNER/NAME."""
        self._files = {file.path: file for file in files}
        self._head_paths = head_paths
        self.repository = repository
        self._resolved_tokens: dict[str, str | None] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._files or path in self._head_paths

    def find_by_hash(self, digest: str) -> str | None:
        """Return the path with this SHA-256 (GitHub) or SHA-1 (GitLab) digest."""
        return self._changed_paths_by_hash.get(digest) or self._head_paths_by_hash.get(digest)

    def find_by_name(self, text: str, start: int, end: int) -> tuple[str, int] | None:
        """Resolve the token `text[start:end]`, and return the path and the offset at which it starts in `text`.

        A path with a space or a bracket starts before the token. A shortened path must be unambiguous among the
        changed files, or else among all files.
        """
        token = text[start:end]
        key = _get_index_key(token)
        for length in self._irregular_lengths.get(key, ()):
            if length <= end and (path := text[end - length : end]) in self and length > len(token):
                return path, end - length
        if token not in self._resolved_tokens:
            resolvers = (index[key] for index in self._resolvers if key in index)
            matches = filter(None, (resolver.find_by_suffix(token) for resolver in resolvers))
            self._resolved_tokens[token] = token if token in self else next(matches, None)
        return (resolved, start) if (resolved := self._resolved_tokens[token]) else None

    def map_line_to_head(self, path: str, base_line: int) -> int:
        return map_base_line(self._files.get(path), base_line)

    @cached_property
    def _changed_paths_by_hash(self) -> dict[str, str]:
        return _index_by_hash(self._files)

    @cached_property
    def _head_paths_by_hash(self) -> dict[str, str]:
        return _index_by_hash(self._head_paths)

    @cached_property
    def _resolvers(self) -> list[dict[str, PathResolver]]:
        """The resolvers of the changed files and of all files, each by file name."""
        indexes = []
        for paths in (self._files, self._head_paths):
            groups: dict[str, set[str]] = {}
            for path in paths:
                groups.setdefault(_get_index_key(path), set()).add(path)
            indexes.append({key: PathResolver(group) for key, group in groups.items()})
        return indexes

    @cached_property
    def _irregular_lengths(self) -> dict[str, list[int]]:
        """The lengths, in descending order and by file name, of the paths that are not a single token."""
        lengths: dict[str, set[int]] = {}
        for path in (*self._files, *self._head_paths):
            if not _PLAIN_PATH.fullmatch(path):
                lengths.setdefault(_get_index_key(path), set()).add(len(path))
        return {key: sorted(values, reverse=True) for key, values in lengths.items()}


def _get_index_key(path: str) -> str:
    return _NON_PATH_CHARACTERS.split(path)[-1].casefold()


def _index_by_hash(paths: Iterable[str]) -> dict[str, str]:
    return {
        hashlib.new(algorithm, path.encode(errors="replace"), usedforsecurity=False).hexdigest(): path
        for path in paths
        for algorithm in ("sha256", "sha1")
    }
