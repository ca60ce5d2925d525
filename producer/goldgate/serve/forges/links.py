"""The URLs of a repository's commits and pull requests on its forge's website."""

from typing import NamedTuple
from urllib.parse import quote, urlsplit

from goldgate_worker.config import Repository
from goldgate_worker.util import strip_url_credentials


class ForgeLinks(NamedTuple):
    """URL prefixes, to which a commit id or a pull request's number is appended."""

    commit_prefix: str
    pull_prefix: str


def build_forge_links(repository: Repository) -> ForgeLinks | None:
    """Derive the links from `api_url`, or return None if the repository has no forge."""
    if not repository.api_url:
        return None
    api_url, name = strip_url_credentials(repository.api_url).rstrip("/"), quote(repository.name)
    if repository.forge == "azure":
        project, _, name = name.rpartition("/")
        url = f"{api_url}/{project}/_git/{name}"
        return ForgeLinks(f"{url}/commit/", f"{url}/pullrequest/")
    if repository.forge == "gitlab":
        url = f"{api_url.removesuffix('/api/v4')}/{name}/-"
        return ForgeLinks(f"{url}/commit/", f"{url}/merge_requests/")
    # GitHub Enterprise Server has its API under a path, and GitHub's own hosts have it on a subdomain.
    root = api_url.removesuffix("/api/v3") if urlsplit(api_url).path else api_url.replace("://api.", "://", 1)
    return ForgeLinks(f"{root}/{name}/commit/", f"{root}/{name}/pull/")
