"""Encode a blob as content-addressed, compressed chunks, so that blobs share the parts that they have in common.

A data chunk holds bytes, such as one file. A list chunk holds the ids of the chunks that it concatenates. A blob of
several parts is therefore a Merkle tree. A chunk's id is the SHA-256 of its content, with a prefix for a list chunk.
"""

from collections.abc import Iterable, Mapping, Sequence
from compression.zstd import ZstdCompressor, ZstdDecompressor, ZstdError
from typing import NamedTuple, Self

lazy from anyio import to_thread

from goldgate_worker.util import MB, InputError, compute_sha256

MAX_BLOB_BYTES = 1024 * MB

_LIST_PREFIX = "+"
_AVERAGE_LIST_LENGTH = 64

type Frames = dict[str, bytes]
"""The Zstandard frame of each chunk, by chunk id."""


class Blob(NamedTuple):
    """A blob that is split into chunks, which are not compressed yet."""

    sha: str
    root_id: str
    chunks: dict[str, bytes]

    @classmethod
    def from_parts(cls, parts: Sequence[bytes]) -> Self:
        """Build the blob that is the concatenation of `parts`, with a data chunk for each."""
        if len(parts) == 1:
            return cls(sha := compute_sha256(parts[0]), sha, {sha: parts[0]})
        chunks: dict[str, bytes] = {}

        def add_chunk(content: bytes, prefix: str = "") -> str:
            chunks[chunk_id := prefix + compute_sha256(content)] = content
            return chunk_id

        def add_list_chunk(chunk_ids: Iterable[str]) -> str:
            return add_chunk("\n".join(chunk_ids).encode(), _LIST_PREFIX)

        # Content-defined chunking: a list ends after certain ids, so an added or edited file changes only one list.
        id_lists: list[list[str]] = [[]]
        for part in parts:
            id_lists[-1].append(chunk_id := add_chunk(part))
            if int(chunk_id[:4], 16) % _AVERAGE_LIST_LENGTH == 0:
                id_lists.append([])
        return cls(compute_sha256(b"".join(parts)), add_list_chunk(map(add_list_chunk, id_lists)), chunks)


def is_list_chunk(chunk_id: str) -> bool:
    return chunk_id.startswith(_LIST_PREFIX)


def compress_chunks(chunks: Iterable[tuple[str, bytes]]) -> Frames:
    # One compressor serves all chunks, because creating it costs as much as compressing a small file.
    compressor = ZstdCompressor()
    return {chunk_id: compressor.compress(content, compressor.FLUSH_FRAME) for chunk_id, content in chunks}


def decompress_chunk(chunk_id: str, frame: bytes) -> bytes:
    """Return the content of a chunk. Raises InputError unless its hash matches `chunk_id`."""
    try:
        content = ZstdDecompressor().decompress(frame, MAX_BLOB_BYTES)
    except ZstdError as error:
        raise InputError(f"stored chunk {chunk_id} is corrupt: {error}") from error
    if compute_sha256(content) != chunk_id.removeprefix(_LIST_PREFIX):
        raise InputError(f"stored chunk {chunk_id} is corrupt: its content has another hash")
    return content


def list_child_ids(frames: Frames) -> set[str]:
    """Return the ids that the list chunks among `frames` contain."""
    return {
        child_id
        for chunk_id, frame in frames.items()
        if is_list_chunk(chunk_id)
        for child_id in decompress_chunk(chunk_id, frame).decode().split()
    }


def assemble_blob(root_id: str, frames: Mapping[str, bytes]) -> bytes | None:
    """Return the content of the blob whose root chunk is `root_id`, or None if `frames` lacks one of its chunks."""
    if not is_list_chunk(root_id):
        return decompress_chunk(root_id, frames[root_id]) if root_id in frames else None
    content, pending_ids = bytearray(), [root_id]
    while pending_ids:
        if (frame := frames.get(chunk_id := pending_ids.pop())) is None:
            return None
        if is_list_chunk(chunk_id):
            pending_ids += reversed(decompress_chunk(chunk_id, frame).decode().split())
        else:
            content += decompress_chunk(chunk_id, frame)
        if len(content) > MAX_BLOB_BYTES:
            raise InputError(f"stored blob {root_id} exceeds the limit of {MAX_BLOB_BYTES // MB:,} MB")
    return bytes(content)


async def assemble_blob_async(root_id: str, frames: Mapping[str, bytes]) -> bytes | None:
    """Call `assemble_blob`, in a thread if the blob has several parts, because it may be a whole repository."""
    if is_list_chunk(root_id):
        return await to_thread.run_sync(assemble_blob, root_id, frames)
    return assemble_blob(root_id, frames)
