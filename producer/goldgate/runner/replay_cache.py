"""The cache of a mock run's planned cases and scores, which are pure functions of files, settings and code.

An entry holds the hash of all those inputs together with its value, so a stale or damaged entry is a miss. No
timestamp makes an entry valid. A failure of the cache's file only makes the run slower.
"""

import hashlib
import sqlite3
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self
lazy from importlib.metadata import version

import goldgate_worker
from goldgate_worker.util import connect_sqlite

REPLAY_CACHE_NAME = "replay-cache.sqlite"
MIN_CACHED_CASES = 200
"""With fewer cases, hashing goldgate's code takes longer than the cache saves."""

_MAX_UNWRITTEN_CHARACTERS = 1_000_000
_PARSER_LIBRARIES = ("pydantic", "pydantic-core", "pyyaml", "pathspec", "google-re2")
_CREATE_TABLE = "CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, sha BLOB NOT NULL, value TEXT NOT NULL)"
_IMPORT_TIME = time.time()


class ReplayCache:
    """Holds the latest value of each name, so its size is bounded by the corpus.

    It connects on first use. A process that has not used it yet may fork, and the children may call `get`.
    """

    def __init__(self, path: Path, code_sha: bytes) -> None:
        self._path, self._code_sha = path, code_sha
        self._database: sqlite3.Connection | None = None
        self._unwritten_rows: list[tuple[str, bytes, str]] = []
        self._unwritten_character_count = 0

    @classmethod
    def open(cls, state_directory: Path, case_count: int) -> Self | None:
        """Return the cache for a run of `case_count` cases, or None if that run should not use one."""
        if case_count < MIN_CACHED_CASES or not (code_sha := _hash_running_code()):
            return None
        path = state_directory / REPLAY_CACHE_NAME
        try:
            database = connect_sqlite(path)
        except sqlite3.Error as error:
            _delete_if_corrupt(path, error)
            return None
        with suppress(sqlite3.Error):
            database.execute(_CREATE_TABLE)
        database.close()
        return cls(path, code_sha)

    def hash_inputs(self, *inputs: bytes) -> bytes:
        return _hash_parts((self._code_sha, *inputs))

    def get(self, name: str, inputs_sha: bytes) -> str | None:
        """Return the value of `name`, or None unless it was computed from the inputs that have `inputs_sha`."""
        try:
            query = "SELECT sha, CAST(value AS BLOB) FROM entries WHERE name = ?"
            row: tuple[bytes, bytes] | None = self._connect().execute(query, (name,)).fetchone()
        except sqlite3.Error:
            return None
        return row[1].decode() if row and row[0] == _hash_parts((inputs_sha, row[1])) else None

    def put(self, name: str, inputs_sha: bytes, value: str) -> None:
        self._unwritten_rows.append((name, _hash_parts((inputs_sha, value.encode())), value))
        self._unwritten_character_count += len(value)
        if self._unwritten_character_count >= _MAX_UNWRITTEN_CHARACTERS:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._database:
            self._database.close()
            self._database = None

    def _connect(self) -> sqlite3.Connection:
        self._database = self._database or connect_sqlite(self._path, must_exist=True)
        return self._database

    def _flush(self) -> None:
        rows, self._unwritten_rows, self._unwritten_character_count = self._unwritten_rows, [], 0
        if rows:
            try:
                with self._connect() as database:
                    database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
            except sqlite3.Error as error:
                _delete_if_corrupt(self._path, error)


def _delete_if_corrupt(path: Path, error: sqlite3.Error) -> None:
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        with suppress(OSError):
            path.unlink()


def _hash_running_code() -> bytes | None:
    """Hash goldgate's source and the versions of what parses a case, or return None if that may not be what runs."""
    parts = [text.encode() for text in (sys.version, *map(version, _PARSER_LIBRARIES))]
    for package_directory in (Path(__file__).parents[1], Path(goldgate_worker.__path__[0])):
        if not (paths := sorted(package_directory.rglob("*.py"))):
            return None
        for path in paths:
            parts.append(hashlib.sha256(path.read_bytes()).digest())
            # After an upgrade under a long-lived process, the old code's results must not get the new code's hash.
            if path.stat().st_ctime > _IMPORT_TIME:
                return None
    return _hash_parts(parts)


def _hash_parts(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()
