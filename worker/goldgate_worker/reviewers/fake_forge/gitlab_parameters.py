"""Parsing of the parameters of a GitLab request, which may be in the query string, JSON or a form."""

import re
from collections.abc import Iterator
from email import policy
from email.parser import BytesParser
from typing import Any
from urllib.parse import parse_qsl

from goldgate_worker.reviewers.fake_forge.api import ForgeHttpError, ForgeRequest

_MAX_NAME_DEPTH = 5
_NAME_SEGMENT = re.compile(r"[^\[\]]+")


def parse_parameters(request: ForgeRequest) -> dict[str, Any]:
    """Return the parameters, with a name such as `position[new_line]` expanded into nested objects."""
    pairs = parse_qsl(request.raw_query)
    if request.content_type.startswith("multipart/form-data"):
        pairs += _parse_multipart(request)
    elif request.content_type.startswith("application/x-www-form-urlencoded"):
        pairs += parse_qsl(request.content.decode(errors="replace"))
    else:
        return _nest_parameters(pairs) | request.parse_json()
    return _nest_parameters(pairs)


def _parse_multipart(request: ForgeRequest) -> Iterator[tuple[str, str]]:
    header = f"Content-Type: {request.content_type}\r\n\r\n".encode(errors="replace")
    for part in BytesParser(policy=policy.HTTP).parsebytes(header + request.content).iter_parts():
        name, value = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if isinstance(name, str) and isinstance(value, bytes):
            yield name, value.decode(errors="replace")


def _nest_parameters(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for name, value in pairs:
        *parent_keys, key = _NAME_SEGMENT.findall(name)[:_MAX_NAME_DEPTH] or [name]
        parent = parameters
        for parent_key in parent_keys:
            parent = parent.setdefault(parent_key, {})
            if not isinstance(parent, dict):
                raise ForgeHttpError(400, f"{parent_key} is both a value and an object")
        parent[key] = value
    return parameters
