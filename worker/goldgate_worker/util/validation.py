"""Validate a user's file against a record, and report each error with its file, line, key and cause."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from goldgate_worker.util.errors import InputError, Problem, format_suggestion
from goldgate_worker.util.yaml import KeyPath, parse_yaml

MAX_REPORTED_PROBLEMS = 100

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text",
    "string_too_short": "should not be empty",
    "int_parsing": "should be an integer",
}


def load_yaml[M: BaseModel](model: type[M], text: str, file: Path | str) -> M:
    """Parse the YAML `text` of `file` and validate it as `model`."""
    value = parse_yaml(text, file)
    return validate_input(model, {} if value is None else value, file, text)


def validate_input[M: BaseModel](model: type[M], value: Any, file: Path | str | None, text: str = "") -> M:
    """Validate `value` as `model`.

    Args:
        text: The YAML or JSON source of `value`, from which errors get their line numbers.

    Raises:
        InputError: `value` is invalid. The error has one problem for each validation error.
    """
    try:
        return model.model_validate(value)
    except ValidationError as validation_error:
        line_index, errors = LineIndex(text), validation_error.errors(include_url=False)
        problems = [
            Problem(_describe_validation_error(model, error), file, line_index.find_line(error["loc"]))
            for error in errors[:MAX_REPORTED_PROBLEMS]
        ]
        if len(errors) > MAX_REPORTED_PROBLEMS:
            problems.append(Problem(f"and {len(errors) - MAX_REPORTED_PROBLEMS:,} more problems", file))
        raise InputError(problems) from None


class LineIndex:
    """The line number of each key and item in a YAML or JSON text."""

    def __init__(self, text: str) -> None:
        self._lines: dict[KeyPath, int] = {(): 1} if text else {}
        # JSON is YAML, apart from a few escapes. If those fail to parse, a message only loses its line number.
        with suppress(InputError):
            parse_yaml(text.replace("\t", " "), "", self._lines)

    def find_line(self, key_path: KeyPath) -> int | None:
        """Return the line of `key_path`, or of its nearest ancestor that is present."""
        while key_path and key_path not in self._lines:
            key_path = key_path[:-1]
        return self._lines.get(key_path)


def format_key_path(key_path: KeyPath) -> str:
    """Format `key_path` as in `reviewer.tiers[0].model`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key_path).removeprefix(".")


def _describe_validation_error(model: type[BaseModel], error: ErrorDetails) -> str:
    key_path = error["loc"]
    if error["type"] == "extra_forbidden":
        suggestion = format_suggestion(str(key_path[-1]), _list_valid_keys(model, key_path[:-1]))
        return f"unknown key {format_key_path(key_path)!r}{suggestion}"
    cause = _MESSAGES_BY_ERROR_TYPE.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix(
        "Input "
    )
    if error["type"] == "too_long":
        cause = f"has more than the limit of {error['ctx']['max_length']:,} items"
    if error["type"] in ("model_type", "dict_type") and isinstance(text := error["input"], str) and ":\xa0" in text:
        cause += "; replace the no-break space after the colon with an ordinary space"
    if error["input"] is None and error["type"].endswith("_type"):
        cause = f"has no value; it {cause}"
    return f"{format_key_path(key_path)}: {cause}" if key_path else cause


def _list_valid_keys(model: type[BaseModel], key_path: KeyPath) -> list[str]:
    for part in key_path:
        if field := model.model_fields.get(str(part)):
            model = next(_find_nested_models(field.annotation), model)
    return list(model.model_fields)


def _find_nested_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_nested_models(argument)
