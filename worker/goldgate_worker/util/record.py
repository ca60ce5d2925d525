"""The base class of every model that is parsed from a file or stored, and content hashing."""

import hashlib
import json
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

_HASHED_SLICE_LENGTH = 1_000_000


class Record(BaseModel):
    # Schemas are built on first use, so a command builds only those of the records that it uses.
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False, hide_input_in_errors=True)

    def __eq__(self, other: object) -> bool:
        # `to_json` compares each nested record with its default, usually None, at which the base class is slow.
        if type(other) is not type(self):
            return NotImplemented
        return vars(self) == vars(other) or super().__eq__(other)

    def to_json(self) -> str:
        """Serialize to compact JSON, which `model_validate_json` parses back into an equal record."""
        return self.model_dump_json(exclude_defaults=True)


def compute_sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def hash_concatenation(texts: Iterable[str]) -> str:
    """Return `compute_sha256("".join(texts))`, without a copy of a long text."""
    digest = hashlib.sha256()
    for text in texts:
        for start in range(0, len(text), _HASHED_SLICE_LENGTH):
            digest.update(text[start : start + _HASHED_SLICE_LENGTH].encode())
    return digest.hexdigest()


def compute_fingerprint(*parts: object) -> str:
    """Return a short hash of JSON values and records, for detecting a change in any of them."""
    return compute_sha256(_CANONICAL_ENCODER.encode(parts))[:24]


_CANONICAL_ENCODER = json.JSONEncoder(sort_keys=True, default=lambda record: record.model_dump(exclude_defaults=True))
