"""Parse the push and pull request events of Azure DevOps service hooks."""

from pydantic import AliasPath, ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from goldgate.serve.webhooks.signatures import Headers
from goldgate.serve.webhooks.triggers import (
    BRANCH_REF_PREFIX,
    CommitId,
    IgnoredDeliveryError,
    WebhookDelivery,
    WebhookPayload,
    build_pull_request_triggers,
    build_push_triggers,
    get_configured_repository,
)
from goldgate_worker.config import ServeSettings
from goldgate_worker.util import compute_sha256


class _AzurePayload(WebhookPayload):
    model_config = ConfigDict(alias_generator=to_camel)


class _Event(_AzurePayload):
    id: str | None = None
    event_type: str | None = None
    project: str = Field("", validation_alias=AliasPath("resource", "repository", "project", "name"))
    repository: str = Field("", validation_alias=AliasPath("resource", "repository", "name"))


class _ResourceEnvelope[R](_AzurePayload):
    resource: R


class _RefUpdate(_AzurePayload):
    name: str
    new_object_id: CommitId


class _Push(_AzurePayload):
    ref_updates: list[_RefUpdate] = Field(max_length=1_000)


class _Commit(_AzurePayload):
    commit_id: CommitId


class _PullRequest(_AzurePayload):
    pull_request_id: int
    status: str
    source_ref_name: str
    last_merge_source_commit: _Commit | None = None
    """The source branch's tip at the last merge attempt, which can be behind the branch."""
    fork_source: JsonValue = None


def parse_azure_delivery(settings: ServeSettings, headers: Headers, body: bytes) -> WebhookDelivery:
    event = _Event.model_validate_json(body)
    if event.event_type not in ("git.push", "git.pullrequest.created", "git.pullrequest.updated"):
        raise IgnoredDeliveryError("only pushes, and pull requests that are created or updated, are checked")
    if not event.repository:
        raise IgnoredDeliveryError(
            'the event names no repository; set the subscription\'s "Resource details to send" to All'
        )
    repository = get_configured_repository(settings, "azure", f"{event.project}/{event.repository}")
    idempotency_key = event.id or compute_sha256(body)
    if event.event_type == "git.push":
        updates = _ResourceEnvelope[_Push].model_validate_json(body).resource.ref_updates
        return WebhookDelivery(
            idempotency_key,
            build_push_triggers(repository, [(update.name, update.new_object_id) for update in updates]),
        )
    pull_request = _ResourceEnvelope[_PullRequest].model_validate_json(body).resource
    if pull_request.status != "active":
        raise IgnoredDeliveryError("the pull request is not active")
    is_fork = pull_request.fork_source is not None or not pull_request.source_ref_name.startswith(BRANCH_REF_PREFIX)
    branch = pull_request.source_ref_name.removeprefix(BRANCH_REF_PREFIX)
    commit = pull_request.last_merge_source_commit.commit_id if pull_request.last_merge_source_commit else None
    if is_fork and not commit:
        raise IgnoredDeliveryError("the pull request comes from a fork, and names no commit yet")
    return WebhookDelivery(
        idempotency_key,
        build_pull_request_triggers(repository, pull_request.pull_request_id, branch, commit, is_fork=is_fork),
    )
