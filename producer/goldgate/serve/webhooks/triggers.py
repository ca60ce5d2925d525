"""Triggers: the sender-independent form of what a webhook delivery requests."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from goldgate_worker.config import ForgeName, Repository, ServeSettings
from goldgate_worker.util import Record

BRANCH_REF_PREFIX = "refs/heads/"

CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
PullNumber = Annotated[int, Field(ge=1, lt=2**53)]

_NULL_COMMIT_ID = "0" * 40
# Sequences that git forbids in a ref name, and would parse as revision or refspec syntax.
_INVALID_BRANCH_PATTERN = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")


class IgnoredDeliveryError(Exception):
    """Raised for a valid delivery that requires no action. The message gives the reason."""


class WebhookPayload(BaseModel):
    """The base class of the payload models, which declare only the fields that are used.

    A payload's URLs and file lists are never used.
    """

    model_config = ConfigDict(hide_input_in_errors=True)


class Trigger(Record):
    kind: Literal["check", "sweep", "deletion", "pipeline"] = "check"
    repository: str
    branch: str = Field(min_length=1, max_length=1_000)
    commit: CommitId | None = Field(None, description="None selects the branch's tip")
    pull: PullNumber | None = None
    fork: bool = False
    is_merge_group: bool = Field(False, description="Whether the forge's merge queue created the commit")
    tenants: list[str] = Field([], description="The tenants of a sweep; empty selects all")

    @property
    def has_commit(self) -> bool:
        return self.commit not in (None, _NULL_COMMIT_ID)

    @property
    def head_key(self) -> str:
        """The key of the branch head that this trigger updates. Each push supersedes the last with the same key.

        A fork is keyed by its pull request, so it cannot impersonate a branch of the same name.
        """
        return f"fork/{self.pull}" if self.fork else BRANCH_REF_PREFIX + self.branch


class WebhookDelivery(NamedTuple):
    idempotency_key: str
    """Unchanged when the sender retries the delivery."""
    triggers: list[Trigger]


def get_configured_repository(settings: ServeSettings, forge: ForgeName | None, name: str) -> Repository:
    """Return the repository from serve.repositories, or raise IgnoredDeliveryError. None matches any forge."""
    repository = settings.find_repository(name)
    if repository is None or forge not in (None, repository.forge):
        raise IgnoredDeliveryError(
            "the repository is not in serve.repositories" + (f" with forge: {forge}" if forge else "")
        )
    return repository


def validate_branch_name(name: str) -> str:
    """Return `name`, or raise IgnoredDeliveryError if git does not allow it as a branch name."""
    if _INVALID_BRANCH_PATTERN.search(name):
        raise IgnoredDeliveryError("the branch name is not a valid git ref name")
    return name


def build_push_triggers(repository: Repository, ref_updates: list[tuple[str, str]]) -> list[Trigger]:
    """Return a trigger for each branch in `ref_updates`, a list of (ref, new commit id) pairs."""
    triggers = [
        Trigger(
            kind="deletion" if commit == _NULL_COMMIT_ID else "check",
            repository=repository.name,
            branch=validate_branch_name(ref.removeprefix(BRANCH_REF_PREFIX)),
            commit=commit,
        )
        for ref, commit in ref_updates
        if ref.startswith(BRANCH_REF_PREFIX)
    ]
    if not triggers:
        raise IgnoredDeliveryError("only pushes to branches are checked")
    return triggers


def build_pull_request_triggers(
    repository: Repository, pull_number: int, branch: str, commit: str | None, *, is_fork: bool
) -> list[Trigger]:
    if is_fork and not repository.forks:
        raise IgnoredDeliveryError("the pull request comes from a fork, and the repository does not have forks: true")
    return [
        Trigger(
            repository=repository.name,
            branch=validate_branch_name(branch),
            commit=commit,
            pull=pull_number,
            fork=is_fork,
        )
    ]
