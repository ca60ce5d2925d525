"""The `chunks` table, in a stored run or in the blob store that the runs of a state directory share."""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

lazy from filelock import ReadWriteLock

from goldgate_worker.store.chunks import Frames, is_list_chunk, list_child_ids
from goldgate_worker.util import BUSY_TIMEOUT_S

BLOB_STORE_NAME = "blobs.sqlite"
RUN_DIRECTORY_NAMES = ("scratch", "runs")
"""The subdirectories of a state directory whose runs use its blob store. A run moves only from first to last."""

CREATE_CHUNKS_TABLE = "CREATE TABLE IF NOT EXISTS chunks (id TEXT PRIMARY KEY, frame BLOB NOT NULL)"

_MAX_RUN_DEPTH = 4


class ChunkTable:
    """Reads and writes compressed chunks. The caller commits the transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def find_missing_ids(self, chunk_ids: Iterable[str]) -> list[str]:
        query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE chunks.id = value)"
        return [row[0] for row in self.database.execute(query, (json.dumps(list(chunk_ids)),))]

    def read_frames(self, chunk_ids: Iterable[str]) -> Frames:
        """Return the frames of those of `chunk_ids` that exist."""
        if len(id_list := list(chunk_ids)) == 1:
            return dict(self.database.execute("SELECT id, frame FROM chunks WHERE id = ?", id_list))
        query = "SELECT chunks.id, frame FROM json_each(?) CROSS JOIN chunks ON chunks.id = value"
        return dict(self.database.execute(query, (json.dumps(id_list),)))

    def add_frames(self, frames: Frames) -> None:
        self.database.executemany("INSERT OR IGNORE INTO chunks VALUES (?, ?)", frames.items())


def find_reachable_ids(root_ids: Collection[str], read_frames: Callable[[Iterable[str]], Frames]) -> set[str]:
    """Return `root_ids` and the ids of all their descendants. Only list chunks are read."""
    reachable_ids, level_ids = set(root_ids), root_ids
    while list_ids := list(filter(is_list_chunk, level_ids)):
        level_ids = list_child_ids(read_frames(list_ids)) - reachable_ids
        reachable_ids |= level_ids
    return reachable_ids


def open_blob_store(path: Path) -> ChunkTable:
    """Open the blob store at `path`, creating it if it does not exist."""
    # It has a rollback journal, because writes are rare and large, and a write-ahead log would write them twice.
    database = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
    try:
        database.execute("PRAGMA synchronous = NORMAL")
        if not database.execute("PRAGMA page_count").fetchone()[0]:
            # Small chunks waste less space in large pages, and auto-vacuum shrinks the file when chunks are deleted.
            database.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL")
        database.execute(CREATE_CHUNKS_TABLE)
    except sqlite3.Error:
        database.close()
        raise
    return ChunkTable(database)


def find_blob_store(run_path: Path) -> Path | None:
    """Return the path of the blob store of the state directory that contains `run_path`, if there is one."""
    for directory in run_path.absolute().parents[:_MAX_RUN_DEPTH]:
        if directory.name in RUN_DIRECTORY_NAMES and (path := directory.with_name(BLOB_STORE_NAME)).is_file():
            return path
    return None


@contextmanager
def lock_blob_store(state_directory: Path, *, is_exclusive: bool, timeout_s: float = -1) -> Iterator[None]:
    """Hold the readers-writer lock of a directory's blob store. Raises TimeoutError after `timeout_s`, unless it is -1.

    A process holds it shared while it creates a run, whose chunks no run file refers to yet. Garbage collection holds
    it exclusively.
    """
    with (
        closing(ReadWriteLock(state_directory / "blobs.lock", timeout_s, is_singleton=False)) as lock,
        lock.write_lock() if is_exclusive else lock.read_lock(),
    ):
        yield
