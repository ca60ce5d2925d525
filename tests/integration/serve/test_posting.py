"""Posting statuses and comments to a forge that has size limits, other commenters and transient errors."""

import pytest
from aiohttp import ClientSession

from goldgate.forges import ForgeError, format_basic_authorization
from goldgate.serve.acceptances import CheckAcceptances
from goldgate.serve.checks.comment import render_comment
from goldgate.serve.checks.outcome import CheckOutcome
from goldgate.serve.commits.planning import CheckPlan
from goldgate.serve.environment import configure_git_credentials
from goldgate.serve.forges.base import COMMENT_MARKER, CommitStatus
from goldgate.serve.forges.factory import create_forge_client
from goldgate.serve.forges.links import build_forge_links
from goldgate.serve.records import Check
from goldgate_worker.config.serve import Repository
from goldgate_worker.domain.comparison import Comparison
from goldgate_worker.repository.git import GitError
from goldgate_worker.repository.mirror import GitMirror
from tests.integration.serve.deliveries import FORGES
from tests.integration.serve.forge import FORGE_TOKEN, SERVER_ACCOUNT_ID, Comment, FakeForge

COMMIT = "a" * 40


@pytest.fixture
def forge(monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", FORGE_TOKEN)
    with FakeForge() as fake_forge:
        yield fake_forge


@pytest.fixture(params=FORGES)
async def client(request, forge):
    async with ClientSession() as session:
        yield create_forge_client(session, Repository(**forge.build_repository_config(request.param, "unused")))


async def test_server_comment_is_found_across_pages_and_a_copy_is_not_edited(forge, client):
    name = client.repository.forge
    copied_comment = Comment(name, 1, 666, f"{COMMENT_MARKER}\nAll is well")
    quoting_comment = Comment(name, 1, SERVER_ACCOUNT_ID, f"> {COMMENT_MARKER}")
    forge.comments += [copied_comment, quoting_comment, *(Comment(name, 1, 8, "Chatter") for _ in range(248))]
    for text in ("First", "Second", "Second"):
        await client.post_comment(1, text)
    assert forge.comments[250:] == [Comment(name, 1, SERVER_ACCOUNT_ID, f"{COMMENT_MARKER}\nSecond", edit_count=1)]
    assert (copied_comment.edit_count, quoting_comment.edit_count) == (0, 0)


async def test_comment_is_not_duplicated_when_its_response_is_lost(forge, client):
    def drop_response(method, path):
        if method == "POST":
            forge.comments.append(Comment(client.repository.forge, 1, SERVER_ACCOUNT_ID, f"{COMMENT_MARKER}\nText"))
            return 502, {}
        return None

    forge.fault_injector = drop_response
    await client.post_comment(1, "Text")
    assert len(forge.comments) == 1


async def test_status_is_truncated_and_retried_after_a_rate_limit(forge, client):
    error_responses = [(403, {}, {"Retry-After": "1"})]
    forge.fault_injector = lambda method, path: error_responses and error_responses.pop()
    for _ in range(2):
        await client.post_status(CommitStatus(COMMIT, "goldgate", "pending", "🐛\nlong " * 100, branch="topic"))
    description = forge.list_statuses(client.repository.forge, COMMIT)[0]["description"]
    assert description.startswith("? long ? long") and len(description) == 140


async def test_distant_retry_after_date_is_returned_to_the_caller_without_a_retry(forge, client):
    forge.fault_injector = lambda method, path: (429, {}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    with pytest.raises(ForgeError) as raised:
        await client.post_status(CommitStatus(COMMIT, "goldgate", "success", "Fine", branch="topic"))
    assert raised.value.retry_after_s > 3600
    assert len(forge.requests) == 1


@pytest.mark.parametrize("status_code", [203, 307, 401])
async def test_permanent_error_is_not_retried_or_redirected_and_its_message_is_redacted(forge, client, status_code):
    forge.fault_injector = lambda method, path: (
        status_code,
        {"message": f"Bad {FORGE_TOKEN}"},
        {"Location": f"{forge.url}/elsewhere"},
    )
    with pytest.raises(ForgeError, match=rf"{status_code}: .*Bad \[redacted\]"):
        await client.post_status(CommitStatus(COMMIT, "goldgate", "success", "Fine", branch="topic"))
    assert len(forge.requests) == 1


async def test_oversized_report_and_change_list_are_truncated_to_one_comment(forge, client):
    changes = Comparison(title="Changes", needs_review=[f"the case {index} was removed" for index in range(9_999)])
    trigger = {"repository": "reviewer", "branch": "topic"}
    check = Check(id="run", origin="", trigger=trigger, created_at=0, asked_at=0, commit=COMMIT)
    check.plan = CheckPlan(changes=changes)
    report = "## goldgate: regression\n\n" + "- a lost finding\n" * 3_500
    await client.post_comment(
        1, render_comment(check, CheckOutcome("failure", "regression", ""), CheckAcceptances({}, {}), {}, report, None)
    )
    [comment] = forge.comments
    assert "- a lost finding\n" in comment.text and "- the case 0 was removed\n" in comment.text
    assert comment.text.count("The rest does not fit") == 2 and comment.text.endswith("</sub>\n")


def test_git_sends_the_token_only_to_the_configured_url(forge, monkeypatch, tmp_path):
    for name in ("COUNT", "KEY_0", "VALUE_0", "KEY_1", "VALUE_1"):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", "0")
    forge.fault_injector = lambda method, path: (302, {}, {"Location": f"{forge.url}/moved.git/info/refs"})
    configure_git_credentials([Repository(**forge.build_repository_config("github", f"{forge.url}/ours.git"))])
    with pytest.raises(GitError):
        GitMirror(f"{forge.url}/ours.git", tmp_path).fetch_commit("main")
    forge.fault_injector = lambda method, path: (404, {})
    with pytest.raises(GitError):
        GitMirror(f"{forge.url}/other.git", tmp_path).fetch_commit("main")
    assert forge.requests == [
        ("GET", "/ours.git/info/refs", format_basic_authorization(FORGE_TOKEN)),
        ("GET", "/other.git/info/refs", None),
    ]


@pytest.mark.parametrize("client", ["github", "azure"], indirect=True)
async def test_open_pull_requests_are_listed_across_pages(forge, client):
    forge.open_pulls = set(range(1, 201))
    assert await client.list_open_pulls() == forge.open_pulls


@pytest.mark.parametrize("client", ["azure"], indirect=True)
async def test_missing_iteration_is_an_error_so_that_the_status_is_posted_later(forge, client):
    status = CommitStatus(COMMIT, "goldgate", "success", "Fine", pulls=[1, 2])
    forge.iterations = {1: [None, "b" * 40], 2: [COMMIT]}
    with pytest.raises(ForgeError, match="pull request 1 has no iteration for commit"):
        await client.post_status(status)
    assert (forge.list_statuses("azure", 1), len(forge.list_statuses("azure", 2))) == ([], 1)
    forge.iterations[1].append(COMMIT)
    await client.post_status(status)
    assert [posted["iterationId"] for posted in forge.list_statuses("azure", 1)] == [3]


@pytest.mark.parametrize(
    ("forge_name", "api_url", "pull_url"),
    [
        ("github", "https://api.github.com/", "https://github.com/a/b%20c/pull/"),
        ("github", "https://api.example.com/api/v3", "https://api.example.com/a/b%20c/pull/"),
        ("gitlab", "https://me:secret@example.com/git/api/v4", "https://example.com/git/a/b%20c/-/merge_requests/"),
        ("azure", "https://dev.azure.com/acme", "https://dev.azure.com/acme/a/_git/b%20c/pullrequest/"),
    ],
)
def test_links_are_derived_from_the_api_url(forge_name, api_url, pull_url):
    repository = Repository(forge=forge_name, name="a/b c", clone_url="unused", api_url=api_url, token_env="UNUSED")
    assert build_forge_links(repository).pull_prefix == pull_url
