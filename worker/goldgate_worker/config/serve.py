"""The `serve` section."""

import posixpath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from goldgate_worker.config.values import Duration, EnvVarName, StringList, Url
from goldgate_worker.util import Record

ForgeName = Literal["github", "gitlab", "azure"]


def _validate_relative_directory(directory: str) -> str:
    directory = posixpath.normpath(directory.replace("\\", "/"))
    if directory.startswith("/") or directory.split("/")[0] == "..":
        raise ValueError(f"should be a directory inside the repository, got {directory!r}")
    return directory


class Repository(Record):
    """A repository that contains a goldgate project."""

    name: str = Field(min_length=1, description="The name on the forge: OWNER/REPO, GROUP/PROJECT or PROJECT/REPO")
    clone_url: str = Field(min_length=1, description="The only URL that its commits are fetched from")
    branch: str = Field("main", min_length=1, description="The trusted branch")
    folder: Annotated[str, AfterValidator(_validate_relative_directory)] = Field(
        ".", description="The directory that contains goldgate.yaml and corpus/"
    )
    forge: ForgeName | None = Field(None, description="If unset, only generic webhooks start runs")
    api_url: Url | None = Field(None, description="The root of the forge's API; for Azure DevOps, the organization")
    token_env: EnvVarName | None = Field(None, description="The environment variable with the forge's token")
    app_id: Annotated[str, Field(min_length=1)] | int | None = Field(
        None, description="The client ID or App ID of a GitHub App, to use instead of token_env"
    )
    private_key_env: EnvVarName | None = Field(None, description="The environment variable with the App's PEM key")
    forks: bool = Field(False, description="Also check pull requests from forks, at your expense")

    @model_validator(mode="after")
    def _validate_forge(self) -> Self:
        if self.app_id or self.private_key_env:
            if not (self.forge == "github" and self.api_url and self.app_id and self.private_key_env):
                raise ValueError("a GitHub App needs forge: github, api_url, app_id and private_key_env")
            if self.token_env:
                raise ValueError("set either token_env, or app_id and private_key_env, but not both")
        elif self.forge and not (self.api_url and self.token_env):
            raise ValueError("a forge needs api_url and token_env, to post statuses and comments")
        if self.api_url and not self.forge:
            raise ValueError("api_url needs a forge: github, gitlab or azure")
        if self.forge and "/" not in self.name.strip("/"):
            raise ValueError(f"name should be the full path, such as acme/reviewer, got {self.name!r}")
        return self


class Token(Record):
    """An access token for the runs and their reports."""

    name: str = Field(min_length=1, description="Recorded with each regression that the token accepts")
    env: EnvVarName = Field(description="The environment variable that contains the token")
    may: Literal["read", "rerun", "accept"] = Field(
        "read", description="rerun: also run an errored check again; accept: also that, and accept a regression"
    )
    tenants: Annotated[StringList, Field(min_length=1)] | None = Field(None, description="Defaults to all tenants")

    @model_validator(mode="after")
    def _validate_tenants(self) -> Self:
        # Deleting the last item of the list must not grant access to every tenant.
        if self.tenants is None and "tenants" in self.model_fields_set:
            raise ValueError("tenants has no value; list at least one, or omit the key to allow all")
        return self


class ServeSettings(Record):
    """The repositories that the webhook server may fetch, and the tokens that may read its runs."""

    public_url: Url | None = Field(None, description="The server's external URL, for links in statuses")
    repositories: list[Repository] = Field([], description="The allowlist of repositories that webhooks can name")
    allowed_models: StringList = Field([], description="Models that a commit may use, besides the trusted branch's")
    sweep_on: StringList = Field(["sweep"], description="The types of generic webhook that start a sweep")
    tokens: list[Token] = Field([], description="If empty, nobody can read the runs")
    retention: Duration | None = Field(None, description="How long a finished run is kept, such as 30d; unset, forever")

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        for key, items in (("repositories", self.repositories), ("tokens", self.tokens)):
            names = [item.name.casefold() for item in items]
            if duplicate := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f"two {key} are named {duplicate!r}")
        return self

    def find_repository(self, name: str) -> Repository | None:
        """Return the repository called `name`, ignoring case as forges do."""
        return next(
            (repository for repository in self.repositories if repository.name.casefold() == name.casefold()), None
        )
