"""Parsing a rule's front matter, including the invalid YAML that Cursor writes, such as `globs: **/*.py`."""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import Field

from goldgate_worker.config import GlobList, StringList
from goldgate_worker.util import InputError, Record, compile_globs, parse_yaml, validate_input

MAX_FRONT_MATTER_CHARACTERS = 64_000

_GLOB_KEYS = ("paths", "globs", "applyTo")
_ROUTING_KEYS = (*_GLOB_KEYS, "alwaysApply", "excludeAgent")

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY_START = re.compile(r"^(?=\w[\w-]*[ \t]*:)", re.MULTILINE)
_NESTED_ROUTING_KEY = re.compile(rf"\n[ \t]*(?:{'|'.join(_ROUTING_KEYS)})[ \t]*:")
# YAML accepts an unquoted negation, `!tests/`, as a type tag, and drops it from the value.
_UNQUOTED_NEGATION = re.compile(rf"^(?:(?:{'|'.join(_GLOB_KEYS)}):[ \t\[]*|[ \t]*-[ \t]+)![^!\s]", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_QUOTED_ITEM = re.compile(r"""(?<![^,\s])(["'])([^"']*)\1(?![^,\s])""")


class FrontMatter(Record):
    id: str | None = None
    paths: GlobList | None = None
    globs: GlobList | None = None
    apply_to: GlobList | None = Field(None, alias="applyTo")
    always_apply: bool | None = Field(None, alias="alwaysApply")
    exclude_agent: StringList | None = Field(None, alias="excludeAgent")
    name: Any = None
    title: Any = None
    description: Any = None

    @property
    def patterns(self) -> tuple[str, ...]:
        return (*(self.paths or ()), *(self.globs or ()), *(self.apply_to or ()))

    @property
    def excludes_code_review(self) -> bool:
        return any(agent.strip() == "code-review" for item in self.exclude_agent or () for agent in item.split(","))


def split_front_matter(text: str, file: Path, *, allow_unknown_keys: bool) -> tuple[FrontMatter, str]:
    """Return the front matter and the body of a rule file.

    A key that resembles a missing routing key is an error even with `allow_unknown_keys`, because ignoring it would
    route the rule to the wrong cases.
    """
    if not (match := _FRONT_MATTER.match(text)):
        if text.lstrip().startswith("---"):
            raise InputError("the front matter is never closed; end it with a line of ---", file, 1)
        return FrontMatter(), text
    if len(source := match[1]) > MAX_FRONT_MATTER_CHARACTERS:
        cause = f"the front matter is longer than the limit of {MAX_FRONT_MATTER_CHARACTERS:,} characters"
        raise InputError(cause, file, 1)
    if _parse_mapping(source) is None:
        preamble, *entries = _ENTRY_START.split(source)
        source = preamble + "".join(map(_repair_entry, entries))
    value = parse_yaml(source, file)
    if allow_unknown_keys and isinstance(value, dict):
        missing_keys = [key.lower() for key in _ROUTING_KEYS if key not in value]
        value = {
            key: item
            for key, item in value.items()
            if key in ("id", *_ROUTING_KEYS) or get_close_matches(key.lower(), missing_keys, cutoff=0.85)
        }
    front_matter = validate_input(FrontMatter, {} if value is None else value, file, source)
    try:
        compile_globs(front_matter.patterns)
    except ValueError as error:
        raise InputError(f"the combination of paths, globs and applyTo {error}", file, 1) from None
    return front_matter, text[match.end() :]


def _parse_mapping(source: str) -> dict[str, Any] | None:
    """Return `source` as a mapping, or None if YAML rejects or misreads it."""
    try:
        value = parse_yaml(source, "")
    except InputError:
        return None
    return value if isinstance(value, dict) and not _UNQUOTED_NEGATION.search(source) else None


def _repair_entry(entry: str) -> str:
    """Rewrite one top-level entry as valid YAML with the same line count, or return it unchanged if it is ambiguous."""
    if _parse_mapping(entry) is not None or _NESTED_ROUTING_KEY.search(entry):
        return entry
    key, _, raw_value = entry.partition(":")
    key = key.strip()
    value: str | list[str] | None = raw_value.strip()
    if key in _GLOB_KEYS:
        value = _parse_raw_globs(raw_value)
    elif key in _ROUTING_KEYS and not re.fullmatch(r"\s*[\w-]+\s*", raw_value):
        value = None
    return entry if value is None else f"{key}: {json.dumps(value, ensure_ascii=False)}" + "\n" * entry.count("\n")


def _parse_raw_globs(raw_value: str) -> list[str] | None:
    """Parse a comma-separated, bracketed or bulleted list with optional quotes. Return None if it is malformed."""
    lines = [_COMMENT.sub("", line).rstrip() for line in raw_value.split("\n")]
    if any(line and not line.startswith((" ", "\t", "- ", "]")) for line in lines[1:]):
        return None
    text = "\n".join(line.strip().removeprefix("- ") for line in lines).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    text = _QUOTED_ITEM.sub(r"\2", text)
    if re.search("[\"']", text) or text.count("[") != text.count("]") or text.count("{") != text.count("}"):
        return None
    return [glob for line in text.split("\n") if (glob := line.strip(" \t,"))]
