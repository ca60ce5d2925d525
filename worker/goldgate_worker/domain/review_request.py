"""The input of one review."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from goldgate_worker.config import Caps
from goldgate_worker.domain.trials import Diagnostics, Usage


class Fixture(Protocol):
    """The files of one pull request, fetched and written lazily."""

    def open_files(self) -> AbstractAsyncContextManager[Path]:
        """Provide a directory with the head's files and no history. The caller must not modify it."""

    def open_checkout(self) -> AbstractAsyncContextManager[Path]:
        """Provide a temporary git checkout with two commits: the base (HEAD~1) and the head."""


@dataclass(frozen=True, slots=True)
class UsageContext:
    """The tenant that calls are attributed to, its share of the rate limits, and the usage that they add to."""

    tenant: str
    rate_limit_share: float | None
    usage: Usage


@dataclass(frozen=True, slots=True)
class ReviewRequest:
    """The input of a reviewer. It omits the labels and the case's name, which would leak the expected findings."""

    title: str
    description: str
    diff: str
    prompt: str
    prompt_sha: str
    model: str | None
    caps: Caps
    fixture: Fixture
    usage_context: UsageContext
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    """Filled in by the reviewer, and stored with the trial whether or not the review succeeds."""
    shared_prefix_lengths: tuple[int, ...] = ()
    """The lengths of the prefixes of `prompt` that other cases share."""
    instructions: str = ""
    """The template and the rules of `prompt`, for a command."""
