"""Parse GitHub's push, pull_request and merge_group events."""

from urllib.parse import unquote_to_bytes

from pydantic import AliasPath, Field

from goldgate.serve.commits.merge_queue import QUEUE_BRANCH_PREFIX
from goldgate.serve.webhooks.signatures import Headers
from goldgate.serve.webhooks.triggers import (
    BRANCH_REF_PREFIX,
    CommitId,
    IgnoredDeliveryError,
    Trigger,
    WebhookDelivery,
    WebhookPayload,
    build_pull_request_triggers,
    build_push_triggers,
    get_configured_repository,
    validate_branch_name,
)
from goldgate_worker.config import ServeSettings
from goldgate_worker.util import compute_sha256

_FORM_PREFIX = b"payload="
_MERGE_QUEUE_LOGIN = "github-merge-queue[bot]"


class _Repository(WebhookPayload):
    full_name: str = ""


class _Event(WebhookPayload):
    action: str | None = None
    repository: _Repository = Field(default_factory=_Repository)


class _Push(WebhookPayload):
    ref: str
    after: CommitId
    sender: str | None = Field(None, validation_alias=AliasPath("sender", "login"))


class _MergeGroup(WebhookPayload):
    head_ref: str
    head_sha: CommitId


class _MergeGroupEvent(WebhookPayload):
    merge_group: _MergeGroup


class _Head(WebhookPayload):
    ref: str
    sha: CommitId
    repo: _Repository | None = None
    """None once a fork is deleted."""


class _PullRequest(WebhookPayload):
    number: int
    head: _Head


class _PullRequestEvent(WebhookPayload):
    pull_request: _PullRequest


def parse_github_delivery(settings: ServeSettings, headers: Headers, body: bytes) -> WebhookDelivery:
    # The delivery id header is not signed, so an attacker could replay a body under a new id.
    idempotency_key = compute_sha256(body)
    # A new webhook on GitHub sends form-encoded data, unless its content type is changed.
    if body.startswith(_FORM_PREFIX):
        body = unquote_to_bytes(body.removeprefix(_FORM_PREFIX).replace(b"+", b" "))
    event, event_type = _Event.model_validate_json(body), headers.get("x-github-event")
    if event_type not in ("push", "pull_request", "merge_group"):
        raise IgnoredDeliveryError("only push, pull_request and merge_group events are checked")
    repository = get_configured_repository(settings, "github", event.repository.full_name)
    if event_type == "push":
        push = _Push.model_validate_json(body)
        [trigger] = build_push_triggers(repository, [(push.ref, push.after)])
        # A merge group also arrives as a push, which must not fail it for a regression that was accepted.
        trigger.is_merge_group = push.sender == _MERGE_QUEUE_LOGIN and trigger.branch.startswith(QUEUE_BRANCH_PREFIX)
        return WebhookDelivery(idempotency_key, [trigger])
    if event_type == "merge_group":
        if event.action not in ("checks_requested", "destroyed"):
            raise IgnoredDeliveryError("the merge group has no new commit")
        group = _MergeGroupEvent.model_validate_json(body).merge_group
        trigger = Trigger(
            kind="deletion" if event.action == "destroyed" else "check",
            repository=repository.name,
            branch=validate_branch_name(group.head_ref.removeprefix(BRANCH_REF_PREFIX)),
            commit=group.head_sha,
            is_merge_group=True,
        )
        return WebhookDelivery(idempotency_key, [trigger])
    if event.action not in ("opened", "reopened", "synchronize"):
        raise IgnoredDeliveryError("the pull request has no new commit")
    pull_request = _PullRequestEvent.model_validate_json(body).pull_request
    is_fork = pull_request.head.repo != event.repository
    return WebhookDelivery(
        idempotency_key,
        build_pull_request_triggers(
            repository, pull_request.number, pull_request.head.ref, pull_request.head.sha, is_fork=is_fork
        ),
    )
