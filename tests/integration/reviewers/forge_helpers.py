"""The pull request of the fake forge's tests, and helpers that drive it."""

import asyncio

from github import Auth, Github

from goldgate_worker.reviewers.fake_forge.server import serve_fake_forge
from tests.support.pulls import build_numbered_lines

BASE_CONTENT = build_numbered_lines(40)
# Two lines are inserted before line 5, and line 30 is replaced, which is line 32 of the head.
HEAD_CONTENT = build_numbered_lines(40, line_5="new a\nnew b\nline 5", line_30="changed")


async def collect_posted_findings(forge_kind, request, run_reviewer):
    """Call `run_reviewer` with a fake forge, and return the file, line range and detail of each posted finding."""
    async with (
        request.fixture.open_checkout() as checkout,
        serve_fake_forge(forge_kind, checkout, "Add search", "By name.") as forge,
    ):
        await asyncio.to_thread(run_reviewer, forge.build_payload())
        return [(finding.file, finding.line_range, finding.detail) for finding in forge.read_review().findings]


def fetch_github_pull(forge, token=None):
    client_options = {"seconds_between_requests": 0, "seconds_between_writes": 0, "retry": None, "timeout": 120}
    client = Github(base_url=forge["api_url"], auth=Auth.Token(token or forge["token"]), **client_options)
    repository = client.get_repo(forge["repository"])
    return repository, repository.get_pull(forge["number"])
