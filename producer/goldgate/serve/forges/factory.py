"""Create the API client for a repository's forge."""

from aiohttp import ClientSession

from goldgate.serve.environment import read_forge_token, read_secret
from goldgate.serve.forges.azure import AzureDevOpsClient
from goldgate.serve.forges.base import ForgeClient
from goldgate.serve.forges.github import GitHubClient
from goldgate.serve.forges.gitlab import GitLabClient
from goldgate_worker.config import Repository
lazy from goldgate.serve.forges.github_app import GitHubAppClient

_CLIENT_CLASSES: dict[str | None, type[ForgeClient]] = {
    "github": GitHubClient,
    "gitlab": GitLabClient,
    "azure": AzureDevOpsClient,
}


def create_forge_client(session: ClientSession, repository: Repository) -> ForgeClient:
    if repository.private_key_env:
        private_key = read_secret(repository.private_key_env, f"the GitHub App's private key for {repository.name}")
        return GitHubAppClient(session, repository, private_key)
    return _CLIENT_CLASSES[repository.forge](session, repository, read_forge_token(repository))
