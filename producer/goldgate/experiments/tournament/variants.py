"""The variants of an experiment: a grid of models and prompts, or named ones from a file."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from goldgate.experiments.variant_run import Variant
from goldgate.project import PathLike, ReviewerOverrides
from goldgate_worker.config import ReviewerSettings
from goldgate_worker.util import MB, InputError, LineIndex, Record, parse_yaml, read_text, validate_input

MAX_VARIANTS = 64
CONFIGURED_VARIANT_NAME = "configured"

type VariantSource = PathLike | Mapping[str, Mapping[str, Any] | None]
"""The path of a variants file, or the value of its `variants` key."""

_Name = Annotated[str, Field(min_length=1, max_length=100)]


class _VariantSettings(ReviewerSettings):
    prompt_text: str = Field("", min_length=1)


class _NamedVariantSettings(_VariantSettings):
    name: _Name


class _VariantMapping(Record):
    variants: dict[_Name, Annotated[_VariantSettings, BeforeValidator(lambda value: {} if value is None else value)]]


class _VariantList(Record):
    variants: list[_NamedVariantSettings]


def build_variants(models: Sequence[str], prompts: Sequence[PathLike], source: VariantSource | None) -> list[Variant]:
    """Return the grid of `models` and `prompts`, or the variants of `source`.

    If that is a single variant, the configured reviewer is added as a second.

    Raises:
        InputError: The arguments or the file are invalid, or there are more than `MAX_VARIANTS` variants.
    """
    if source is None and not (models or prompts):
        raise InputError("there are no variants to compare; give --model, --prompt or --variants")
    if source is not None and (models or prompts):
        raise InputError("--variants lists every variant, so it cannot be used with --model or --prompt")
    variants = _build_grid(models, prompts) if source is None else _load_variants(source)
    if len(variants) == 1:
        if variants[0].name == CONFIGURED_VARIANT_NAME or not variants[0].overrides:
            raise InputError("an experiment needs a second variant to compare the configured reviewer with")
        variants.insert(0, Variant(CONFIGURED_VARIANT_NAME))
    return variants


def _check_variant_count(count: int, file: Path | None = None) -> None:
    if count > MAX_VARIANTS:
        raise InputError(f"an experiment is limited to {MAX_VARIANTS} variants, got {count:,}", file)


def _build_grid(models: Sequence[str], prompts: Sequence[PathLike]) -> list[Variant]:
    distinct_models: list[str | None] = [*dict.fromkeys(models)] or [None]
    distinct_prompts: list[str | None] = [*dict.fromkeys(map(str, prompts))] or [None]
    _check_variant_count(len(distinct_models) * len(distinct_prompts))
    return [
        Variant(" + ".join(filter(None, (model, prompt))), ReviewerOverrides(model=model, prompt_file=prompt))
        for model, prompt in product(distinct_models, distinct_prompts)
    ]


def _load_variants(source: VariantSource) -> list[Variant]:
    document: Any
    if isinstance(source, str | Path):
        file, text = Path(source), read_text(source, MB)
        document = parse_yaml(text, file) or {}
    else:
        file, text, document = None, "", {"variants": source}
    entries: Any = document.get("variants") if isinstance(document, dict) else None
    if isinstance(entries, list | Mapping):
        _check_variant_count(len(entries), file)
    is_list = isinstance(entries, list)
    validate_input(_VariantList if is_list else _VariantMapping, document, file, text)
    line_index = LineIndex(text)
    if not entries:
        raise InputError("variants: must not be empty", file, line_index.find_line(("variants",)))
    variants: dict[str, Variant] = {}
    for key, entry in enumerate(entries) if is_list else entries.items():
        settings, line = dict(entry or {}), line_index.find_line(("variants", key))
        if (name := str(settings.pop("name", key))) in variants:
            raise InputError(f"the variant name {name!r} is given twice", file, line)
        if settings.get("prompt") and settings.get("prompt_text"):
            raise InputError(f"the variant {name!r} has both prompt and prompt_text; choose one", file, line)
        # Without tiers of its own, a variant's model reviews every case, as that of --model does.
        model = settings.pop("model") if settings.get("model") and "tiers" not in settings else None
        prompt_text = settings.pop("prompt_text", None)
        overrides = ReviewerOverrides(model=model and str(model), prompt_text=prompt_text, settings=settings)
        variants[name] = Variant(name, overrides)
    return list(variants.values())
