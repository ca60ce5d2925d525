"""Normalization of the API's arguments."""

from collections.abc import Iterable

from goldgate.project import PathLike, ReviewerOverrides
from goldgate_worker.util import InputError

type Names = Iterable[str] | str


def to_name_list(names: Names) -> list[str]:
    """Return `names` as a list. A single string is one name, not a sequence of characters."""
    return [names] if isinstance(names, str) else list(names)


def to_selector_list(parameter: str, names: Names | None) -> list[str]:
    """Return `names` as a list, and reject an empty one, which would otherwise select every case."""
    if names is None:
        return []
    if not (name_list := to_name_list(names)):
        raise InputError(f"{parameter} is empty; to select every case, omit it or pass None")
    return name_list


def build_overrides(model: str | None, prompt: PathLike | None, prompt_text: str | None) -> ReviewerOverrides | None:
    if isinstance(prompt, str) and "\n" in prompt:
        raise InputError("prompt is the path of a file; pass the prompt itself as prompt_text")
    if model is None and prompt is None and prompt_text is None:
        return None
    return ReviewerOverrides(model=model, prompt_file=prompt, prompt_text=prompt_text)
