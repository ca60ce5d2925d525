"""Read files within a size limit, and write them atomically."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from goldgate_worker.util.errors import InputError
from goldgate_worker.util.temporary_files import ScratchDirectory

MB = 1024 * 1024
MAX_TEXT_BYTES = 8 * MB


def read_bytes(path: Path | str, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Return the content of a regular file. Raises InputError if it is unreadable or exceeds `max_bytes`."""
    try:
        file_stat = os.stat(path)  # noqa: PTH116 (constructing a Path costs more than the call, for many files)
        if not stat.S_ISREG(file_stat.st_mode):
            raise InputError("is not a regular file", path)
        if file_stat.st_size > max_bytes:
            raise InputError(f"is larger than the limit of {max_bytes // MB} MB", path)
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error


def decode_text(content: bytes, file: Path | str) -> str:
    """Decode UTF-8, remove the byte order mark and normalize line endings, which editors and checkouts alter."""
    try:
        text = content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("is not UTF-8 text; save it as UTF-8", file, line) from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path | str, max_bytes: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, max_bytes), path)


def parse_json(text: str, file: Path | str, first_line: int = 1) -> Any:
    """Parse `text`, which starts at `first_line` of `file`. Raises InputError with the line of a syntax error."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON: {error.msg} (column {error.colno})"
        raise InputError(cause, file, first_line + error.lineno - 1) from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            "cannot be parsed as JSON: it nests too deeply or contains a number with too many digits", file
        ) from error


def read_json(path: Path | str, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    return parse_json(read_text(path, max_bytes), path)


def ensure_within_roots(path: Path, *roots: Path) -> Path:
    """Return `path`. Raises InputError if a symbolic link resolves it outside all `roots`, which must be resolved."""
    resolved = Path(os.path.realpath(path))
    if resolved != Path(os.path.normpath(path)) and not any(resolved.is_relative_to(root) for root in roots):
        raise InputError("is reached through a symbolic link that leads outside the project", path)
    return path


@contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """Yield a temporary file that replaces `path` only after it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ScratchDirectory(".writing-", path.parent) as directory:
        with (directory / "partial").open("w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (directory / "partial").replace(path)
