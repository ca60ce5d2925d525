"""The blobs of one stored run. The run's file lists them, and their chunks are in that file or in the blob store."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from pathlib import Path

from goldgate_worker.store.chunk_table import ChunkTable, find_reachable_ids, open_blob_store
from goldgate_worker.store.chunks import Blob, Frames, compress_chunks
from goldgate_worker.util import MB

# The blob store is written in batches, so that no transaction blocks other processes for long.
_MAX_BUFFERED_BYTES = 2 * MB
_MAX_BUFFERED_CHUNKS = 20_000
_READ_BATCH_SIZE = 200


class RunBlobs:
    """Reads chunks from the run's `database`, and from the blob store at `blob_store_path` if there is one.

    New chunks go to `database` unless `writes_to_blob_store` is set, which requires holding the blob store's lock.
    """

    def __init__(
        self, database: sqlite3.Connection, blob_store_path: Path | None = None, *, writes_to_blob_store: bool = False
    ) -> None:
        self._database, self._blob_store_path = database, blob_store_path
        self._writes_to_blob_store = writes_to_blob_store
        self._embedded_table = ChunkTable(database)
        self._shared_table: ChunkTable | None = None
        self._buffered_chunks: dict[str, bytes] = {}
        self._buffered_bytes = 0

    def close(self) -> None:
        if self._shared_table:
            self._shared_table.database.close()

    def add_blob(self, blob: Blob, *, is_replicated: bool = True) -> str:
        """Add `blob` and return its hash. Only blobs with `is_replicated` are copied to a fleet."""
        self.add_root(blob.sha, blob.root_id, is_replicated=is_replicated)
        for chunk_id, content in blob.chunks.items():
            if chunk_id not in self._buffered_chunks:
                self._buffered_chunks[chunk_id] = content
                self._buffered_bytes += len(content)
                if self._buffered_bytes > _MAX_BUFFERED_BYTES or len(self._buffered_chunks) > _MAX_BUFFERED_CHUNKS:
                    self.flush()
        return blob.sha

    def add_root(self, sha: str, root_id: str, *, is_replicated: bool = True) -> None:
        self._database.execute(
            "INSERT INTO blob_roots VALUES (?1, nullif(?2, ?1), ?3)"
            " ON CONFLICT DO UPDATE SET is_replicated = 1 WHERE excluded.is_replicated > is_replicated",
            (sha, root_id, is_replicated),
        )

    def flush(self) -> None:
        """Compress and write the buffered chunks that are not stored yet."""
        chunks, self._buffered_chunks, self._buffered_bytes = self._buffered_chunks, {}, 0
        if chunks:
            missing_ids = self._get_writable_table().find_missing_ids(chunks)
            self.add_frames(compress_chunks((chunk_id, chunks[chunk_id]) for chunk_id in missing_ids))

    def add_frames(self, frames: Frames) -> None:
        table = self._get_writable_table()
        with table.database:
            table.add_frames(frames)

    def find_missing_ids(self, chunk_ids: Iterable[str]) -> list[str]:
        missing_ids = self._embedded_table.find_missing_ids(chunk_ids)
        table = self._get_shared_table() if missing_ids else None
        return table.find_missing_ids(missing_ids) if table else missing_ids

    def find_root_id(self, sha: str) -> str | None:
        row = self._database.execute("SELECT coalesce(root_id, sha) FROM blob_roots WHERE sha = ?", (sha,)).fetchone()
        return row[0] if row else None

    def list_roots(self, *, only_replicated: bool = False) -> Iterator[tuple[str, str]]:
        """Return the hash and the root chunk's id of each blob."""
        query = "SELECT sha, coalesce(root_id, sha) FROM blob_roots WHERE is_replicated >= ?"
        return self._database.execute(query, (only_replicated,))

    def list_chunk_ids(self, root_ids: Collection[str]) -> set[str]:
        """Return the ids of all chunks of the blobs with `root_ids`."""
        return find_reachable_ids(root_ids, self.read_frames)

    def read_frames(self, chunk_ids: Iterable[str]) -> Frames:
        """Return the frames of those of `chunk_ids` that are stored."""
        self.flush()
        frames = self._embedded_table.read_frames(chunk_ids := list(chunk_ids))
        if len(frames) < len(chunk_ids) and (table := self._get_shared_table()):
            frames |= table.read_frames(chunk_id for chunk_id in chunk_ids if chunk_id not in frames)
        return frames

    def embed_chunks(self, root_ids: Collection[str], database: sqlite3.Connection) -> None:
        """Copy the chunks of the blobs with `root_ids` into `database`, which is this run's or a copy of it."""
        table = ChunkTable(database)
        missing_ids = table.find_missing_ids(sorted(self.list_chunk_ids(root_ids)))
        for chunk_ids in batched(missing_ids, _READ_BATCH_SIZE, strict=False):
            table.add_frames(self.read_frames(chunk_ids))

    def _get_writable_table(self) -> ChunkTable:
        return (self._get_shared_table() if self._writes_to_blob_store else None) or self._embedded_table

    def _get_shared_table(self) -> ChunkTable | None:
        if self._shared_table is None and self._blob_store_path:
            self._shared_table = open_blob_store(self._blob_store_path)
        return self._shared_table
