"""Read the job's repository and pull request from the predefined variables of each CI system."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from goldgate.serve.commits.merge_queue import parse_queued_pull
from goldgate.serve.webhooks.triggers import BRANCH_REF_PREFIX
from goldgate_worker.config import ForgeName, Repository
from goldgate_worker.util import InputError, read_text

FORGE_TOKEN_VARIABLE = "GOLDGATE_FORGE_TOKEN"

type JobEvent = Literal["pull_request", "merge_queue", "manual"]


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    is_fork: bool
    target_branch: str
    revision: str
    """A commit id or a ref that contains the pull request's changes: its head, or a merge of it."""
    head_commit: str | None = None
    """The head's id, if it is known and may differ from `revision`."""

    @classmethod
    def from_github(cls, pull: Any, revision: str) -> Self:
        """Build it from the pull request object of a GitHub event or API response."""
        head, base = pull["head"], pull["base"]
        # The head's repository is null once a fork is deleted.
        is_fork = not head["repo"] or head["repo"]["full_name"] != base["repo"]["full_name"]
        return cls(int(pull["number"]), is_fork, base["ref"], revision, head["sha"])


@dataclass(frozen=True, slots=True)
class QueueEntry:
    commit: str
    parent_commit: str
    """The commit that the target branch has once the earlier entries are merged."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CiJob:
    repository: Repository
    """The target repository. Its `token_env` may name a variable that is not set."""
    url: str
    git_credentials: tuple[str, str] | None
    """The user name and password for `repository.clone_url`."""
    event: JobEvent
    pull_number: int
    pull: PullRequest | None = None
    """None if the environment does not describe the pull request, so that it must be read from the forge."""
    queue_entry: QueueEntry | None = None
    may_test_fork: bool = False
    """Whether only a maintainer can have started this job."""

    @property
    def has_forge_token(self) -> bool:
        return bool(_get_variable(self.repository.token_env or ""))


def read_ci_job(pull_number: int | None) -> CiJob:
    """Return the job that this process runs in. `pull_number` selects the pull request of a manual job.

    Raises:
        InputError: If this is no job of a supported CI system, or if it has no pull request.
    """
    if _get_variable("GITHUB_ACTIONS"):
        return _read_github_job(pull_number)
    if _get_variable("GITLAB_CI"):
        return _read_gitlab_job(pull_number)
    if _get_variable("TF_BUILD"):
        return _read_azure_job(pull_number)
    raise InputError(
        "none of GITHUB_ACTIONS, GITLAB_CI and TF_BUILD is set; outside GitHub Actions, GitLab CI and Azure Pipelines,"
        " use `goldgate run --live`"
    )


def _read_github_job(pull_number: int | None) -> CiJob:
    name, event_name = _require_variable("GITHUB_REPOSITORY"), _require_variable("GITHUB_EVENT_NAME")
    web_url = f"{_require_variable('GITHUB_SERVER_URL')}/{name}"
    repository = _build_repository("github", name, web_url, _require_variable("GITHUB_API_URL"), "GITHUB_TOKEN")
    pull, queue_entry = None, None
    event: JobEvent = "manual"
    if event_name in ("pull_request", "merge_group"):
        _reject_pull_number(pull_number)
        event_path = Path(_require_variable("GITHUB_EVENT_PATH"))
        try:
            payload = json.loads(read_text(event_path))[event_name]
            if event_name == "pull_request":
                pull = PullRequest.from_github(payload, _require_variable("GITHUB_SHA"))
                event, pull_number = "pull_request", pull.number
            else:
                queue_entry = QueueEntry(payload["head_sha"], payload["base_sha"])
                event, pull_number = (
                    "merge_queue",
                    parse_queued_pull(payload["head_ref"].removeprefix(BRANCH_REF_PREFIX)),
                )
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"is not the payload of a {event_name} event ({error!r})", event_path) from None
    elif event_name != "workflow_dispatch":
        # Anyone can cause events such as pull_request_target and issue_comment, whose jobs have the secrets.
        raise InputError(
            f"GITHUB_EVENT_NAME must be pull_request, merge_group or workflow_dispatch, got {event_name!r}"
        )
    return CiJob(
        repository=repository,
        url=f"{web_url}/actions/runs/{_require_variable('GITHUB_RUN_ID')}",
        git_credentials=_read_git_credentials("x-access-token", repository.token_env),
        event=event,
        pull_number=_require_pull_number(pull_number),
        pull=pull,
        queue_entry=queue_entry,
        may_test_fork=event != "pull_request",
    )


def _read_gitlab_job(pull_number: int | None) -> CiJob:
    pull, queue_entry = None, None
    event: JobEvent = "manual"
    project_prefix = "CI_PROJECT"
    if _get_variable("CI_MERGE_REQUEST_IID"):
        _reject_pull_number(pull_number)
        # CI_PROJECT_* describes the fork if the pipeline runs there.
        event, project_prefix = "pull_request", "CI_MERGE_REQUEST_PROJECT"
        pull = PullRequest(
            pull_number := _require_integer("CI_MERGE_REQUEST_IID"),
            _require_variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != _require_variable(f"{project_prefix}_ID"),
            _require_variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
            _require_variable("CI_COMMIT_SHA"),
            _get_variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or None,
        )
        if _get_variable("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train":
            event = "merge_queue"
            queue_entry = QueueEntry(pull.revision, _require_variable("CI_MERGE_REQUEST_TARGET_BRANCH_SHA"))
    return CiJob(
        repository=_build_repository(
            "gitlab",
            _require_variable(f"{project_prefix}_PATH"),
            f"{_require_variable(f'{project_prefix}_URL')}.git",
            _require_variable("CI_API_V4_URL"),
        ),
        url=_require_variable("CI_JOB_URL"),
        git_credentials=_read_git_credentials("gitlab-ci-token", "CI_JOB_TOKEN"),
        event=event,
        pull_number=_require_pull_number(pull_number),
        pull=pull,
        queue_entry=queue_entry,
        # Only a member of the target project can start a fork's pipeline in that project.
        may_test_fork=_require_variable("CI_PROJECT_ID") == _require_variable(f"{project_prefix}_ID"),
    )


def _read_azure_job(pull_number: int | None) -> CiJob:
    # Azure Pipelines passes the macro of an undefined variable on as text, which would be taken for a secret.
    for variable in [variable for variable, value in os.environ.items() if re.fullmatch(r"\$\([\w.]+\)", value)]:
        del os.environ[variable]
    collection_url, project = (
        _require_variable("SYSTEM_COLLECTIONURI").rstrip("/"),
        _require_variable("SYSTEM_TEAMPROJECT"),
    )
    name, clone_url = _require_variable("BUILD_REPOSITORY_NAME"), _require_variable("BUILD_REPOSITORY_URI")
    match provider := _require_variable("BUILD_REPOSITORY_PROVIDER"):
        case "TfsGit":
            repository = _build_repository(
                "azure", f"{project}/{name}", clone_url, collection_url, "SYSTEM_ACCESSTOKEN"
            )
            number_variable = "SYSTEM_PULLREQUEST_PULLREQUESTID"
        case "GitHub" | "GitHubEnterprise":
            url = urlsplit(clone_url)
            api_url = "https://api.github.com" if provider == "GitHub" else f"{url.scheme}://{url.netloc}/api/v3"
            repository = _build_repository("github", name, clone_url, api_url)
            number_variable = "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER"
        case _:
            raise InputError(f"BUILD_REPOSITORY_PROVIDER must be TfsGit, GitHub or GitHubEnterprise, got {provider!r}")
    pull = None
    if _get_variable(number_variable):
        _reject_pull_number(pull_number)
        pull = PullRequest(
            pull_number := _require_integer(number_variable),
            _require_variable("SYSTEM_PULLREQUEST_ISFORK").lower() != "false",
            _require_variable("SYSTEM_PULLREQUEST_TARGETBRANCH").removeprefix(BRANCH_REF_PREFIX),
            _require_variable("BUILD_SOURCEVERSION"),
            _get_variable("SYSTEM_PULLREQUEST_SOURCECOMMITID") or None,
        )
    return CiJob(
        repository=repository,
        url=f"{collection_url}/{_require_variable('SYSTEM_TEAMPROJECTID')}/_build/results"
        f"?buildId={_require_integer('BUILD_BUILDID')}",
        git_credentials=_read_git_credentials("x-access-token", repository.token_env),
        event="pull_request" if pull else "manual",
        pull_number=_require_pull_number(pull_number),
        pull=pull,
        may_test_fork=pull is None,
    )


def _build_repository(
    forge: ForgeName, name: str, clone_url: str, api_url: str, job_token_variable: str = FORGE_TOKEN_VARIABLE
) -> Repository:
    token_variable = FORGE_TOKEN_VARIABLE if _get_variable(FORGE_TOKEN_VARIABLE) else job_token_variable
    return Repository(forge=forge, name=name, clone_url=clone_url, api_url=api_url, token_env=token_variable)


def _read_git_credentials(user_name: str, password_variable: str | None) -> tuple[str, str] | None:
    password = _get_variable(password_variable or "")
    return (user_name, password) if password else None


def _require_pull_number(pull_number: int | None) -> int:
    if pull_number is None:
        raise InputError(
            "this job has no pull request; select one with --pull-request, or gate a branch with `goldgate run --live`"
        )
    return pull_number


def _reject_pull_number(pull_number: int | None) -> None:
    if pull_number is not None:
        raise InputError(f"--pull-request {pull_number} is for a manual job, and this job has its own pull request")


def _get_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _require_variable(name: str) -> str:
    if not (value := _get_variable(name)):
        raise InputError(f"the CI system's predefined variable {name} is not set")
    return value


def _require_integer(name: str) -> int:
    if not (value := _require_variable(name)).isdecimal():
        raise InputError(f"{name} must be a positive integer, got {value!r}")
    return int(value)
