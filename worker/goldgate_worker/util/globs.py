"""Match path globs in .gitignore syntax, plus the {a,b} brace expansion that editors' rule files use."""

import re
import warnings
from collections.abc import Callable
from functools import lru_cache

lazy import re2
lazy from pathspec import PathSpec

MAX_GLOB_PATTERNS = 1_000
MAX_GLOB_CHARACTERS = 64_000

_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w*])")
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")


@lru_cache(maxsize=4096)
def compile_globs(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a predicate that matches paths against `globs`. Raises ValueError for an invalid glob."""
    if any(len(glob) > MAX_GLOB_CHARACTERS for glob in globs):
        raise ValueError(f"is longer than the limit of {MAX_GLOB_CHARACTERS:,} characters")
    patterns = [part.strip() for part in _expand_braces([_WINDOWS_SEPARATOR.sub("/", glob) for glob in globs])]
    try:
        # Unlike in git, the last matching pattern always decides, so `!tests/` excludes files that `*.py` matched.
        # `re` warns of a character class such as `[[]`, which is how a glob matches a bracket.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            spec = PathSpec.from_lines("gitignore", (pattern.removeprefix("./") for pattern in patterns))
    except (re.error, re2.error) as error:
        raise ValueError(f"cannot be read as a glob: {error}") from None
    # The matcher accepts only strings that UTF-8 can encode, but a file name may contain surrogates.
    return lambda path: spec.match_file(path.encode(errors="replace").decode())


def _expand_braces(globs: list[str]) -> list[str]:
    """Expand commas and braces: `src/*.{ts,tsx}, *.js` becomes three patterns."""
    patterns: list[str] = []
    pending = [part for glob in globs for part in _split_outside_braces(glob)]
    while pending:
        pattern = pending.pop(0)
        if braces := _BRACES.search(pattern):
            choices = braces[1].split(",")
            pending[:0] = [pattern[: braces.start()] + choice.strip() + pattern[braces.end() :] for choice in choices]
        else:
            patterns.append(pattern)
        if len(patterns) + len(pending) > MAX_GLOB_PATTERNS:
            raise ValueError(f"expands to more than the limit of {MAX_GLOB_PATTERNS:,} patterns")
    return patterns


def _split_outside_braces(glob: str) -> list[str]:
    parts, depth = [""], 0
    for character in glob:
        depth += (character == "{") - (character == "}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts
