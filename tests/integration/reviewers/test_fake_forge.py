"""The fake forges, driven by the clients that real reviewers use."""

import asyncio
import json
import shutil
import sys
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer
from github import GithubException

from goldgate_worker.config.reviewer import ReviewerSettings
from goldgate_worker.reviewers.external.command import CommandReviewer
from goldgate_worker.reviewers.external.http import HttpReviewer
from goldgate_worker.util.errors import TrialError
from tests.integration.reviewers.forge_helpers import (
    BASE_CONTENT,
    HEAD_CONTENT,
    collect_posted_findings,
    fetch_github_pull,
)
from tests.support.pulls import write_files


async def test_pygithub_reads_the_pull_request(build_pull_request):
    def run_reviewer(forge):
        repository, pull_request = fetch_github_pull(forge)
        assert (pull_request.title, pull_request.body, pull_request.additions, pull_request.deletions) == (
            "Add search",
            "By name.",
            36,
            2,
        )
        files = {file.filename: file for file in pull_request.get_files()}
        assert (len(files), files["gone.py"].status, files["many/0.py"].patch) == (35, "removed", "@@ -0,0 +1,1 @@\n+0")
        assert repository.get_contents("app/a b.py", ref=pull_request.head.sha).decoded_content.decode() == HEAD_CONTENT
        assert repository.get_contents("app/a b.py").decoded_content.decode() == BASE_CONTENT
        assert [entry.path for entry in repository.get_contents("", ref=pull_request.head.ref)] == ["app", "many"]
        assert [commit.sha for commit in pull_request.get_commits()] == [pull_request.head.sha]
        assert (
            repository.compare(pull_request.base.sha, pull_request.head.sha).merge_base_commit.sha
            == pull_request.base.sha
        )
        assert len(repository.get_git_tree(pull_request.head.sha, recursive=True).tree) == 34 + len(["app", "many"])
        assert repository.get_languages()["Python"] == len(HEAD_CONTENT) + sum(len(f"{n}\n") for n in range(33))
        root_tree = repository.get_git_tree(repository.get_branch("main").commit.commit.tree.sha).tree
        assert [(entry.path, entry.type) for entry in root_tree] == [("app", "tree"), ("gone.py", "blob")]
        assert [entry.path for entry in repository.get_git_tree(root_tree[0].sha).tree] == ["a b.py"]
        with pytest.raises(GithubException, match="401"):
            fetch_github_pull(forge, "another token")

    assert await collect_posted_findings("github", build_pull_request(), run_reviewer) == []


async def test_comments_submitted_with_pygithub_become_findings(build_pull_request):
    file = "app/a b.py"

    def run_reviewer(forge):
        repository, pull_request = fetch_github_pull(forge)
        head = repository.get_commit(pull_request.head.sha)
        first_comment = pull_request.create_review_comment("Draft", head, file, line=6, start_line=5)
        first_comment.edit("A range")
        pull_request.create_review_comment_reply(first_comment.id, "A reply")
        # The first hunk has 8 lines, the second's header is position 9, and "+changed" is its fifth line.
        comments = [
            {"path": file, "position": 14, "body": "By position"},
            {"path": file, "line": 30, "side": "LEFT", "body": "On a removed line"},
            {"path": file, "line": 20, "body": "Outside the diff"},
        ]
        pull_request.create_review(head, "Fine", "APPROVE", comments)
        assert [comment.position for comment in pull_request.get_review_comments()][-3:] == [14, 14, 1]
        pull_request.create_issue_comment("Reviewing...").delete()
        pull_request.create_issue_comment("No tests")
        head.create_status("success")
        post_to_forge(forge, "/pulls/1/reviews", {"comments": [{"path": file, "line": 5, "body": "Never submitted"}]})

    assert await collect_posted_findings("github", build_pull_request(), run_reviewer) == [
        (file, (5, 6), "A range"),
        (file, (32, 32), "By position"),
        (file, (32, 32), "On a removed line"),
        (file, (20, 20), "Outside the diff"),
        (None, None, "No tests"),
    ]


def post_to_forge(forge, path, body):
    url, headers = f"{forge['api_url']}/repos/{forge['repository']}{path}", {"Authorization": f"token {forge['token']}"}
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("/commits/abc/comments", {"body": "Bad."}, 404), ("/pulls/1/comments", {"body": "Bad.", "line": 3}, 422)],
)
async def test_a_rejected_comment_with_no_other_findings_is_an_error(build_pull_request, path, body, status):
    def run_reviewer(forge):
        assert post_to_forge(forge, path, body) == status

    with pytest.raises(TrialError, match=f"refused POST .*{path}"):
        await collect_posted_findings("github", build_pull_request(), run_reviewer)


AZURE_REVIEWER = """
import os
from azure.devops.connection import Connection
from azure.devops.v7_1.git.models import GitVersionDescriptor
from msrest.authentication import BasicAuthentication

env = os.environ
connection = Connection(env["SYSTEM_COLLECTIONURI"], BasicAuthentication("", env["SYSTEM_ACCESSTOKEN"]))
client = connection.clients_v7_1.get_git_client()
pr = client.get_pull_request_by_id(int(env["SYSTEM_PULLREQUEST_PULLREQUESTID"]))
repository_args = {"repository_id": pr.repository.id, "project": env["SYSTEM_TEAMPROJECT"]}
pull_args = repository_args | {"pull_request_id": pr.pull_request_id}
[iteration] = client.get_pull_request_iterations(**pull_args)
changes = client.get_pull_request_iteration_changes(iteration_id=iteration.id, **pull_args).change_entries
path = changes[0].additional_properties["item"]["path"]
version = GitVersionDescriptor(version=pr.last_merge_source_commit.commit_id, version_type="commit")
item = client.get_item(path=path, version_descriptor=version, include_content=True, **repository_args)
text = item.content
assert b"".join(client.get_item_content(path=path, version_descriptor=version, **repository_args)).decode() == text

def post_thread(content, comment_type=1, **context):
    comments = [{"content": content, "commentType": comment_type}]
    thread = {"comments": comments, "status": 1, "threadContext": context or None}
    return client.create_thread(thread, **pull_args)

line = {"line": text.splitlines().index("changed") + 1, "offset": 1}
first_thread = post_thread(f"{pr.title}: {len(changes)} files", filePath=path, rightFileStart=line, rightFileEnd=line)
client.create_comment({"content": "A reply", "parentCommentId": 1}, thread_id=first_thread.id, **pull_args)
post_thread("On the base", filePath=path, leftFileStart={"line": 20, "offset": 1})
post_thread("Policy updated", comment_type=3)
client.delete_comment(thread_id=post_thread("Reviewing...").id, comment_id=1, **pull_args)
client.create_pull_request_status({"state": "succeeded"}, **pull_args)
assert len(client.get_threads(**pull_args)) == 4
"""


async def test_a_command_on_the_azure_devops_sdk_is_scored_by_its_threads(build_pull_request, tmp_path, monkeypatch):
    monkeypatch.setenv("AZURE_DEVOPS_CACHE_DIR", str(tmp_path))
    write_files(tmp_path, {"bot.py": AZURE_REVIEWER})
    settings = ReviewerSettings(command=[sys.executable, "bot.py"], forge="azure", env=["AZURE_DEVOPS_CACHE_DIR"])
    answer = await CommandReviewer(settings, tmp_path).review(build_pull_request())
    assert [(finding.file, finding.line, finding.detail) for finding in answer.findings] == [
        ("app/a b.py", 32, "Add search: 35 files"),
        ("app/a b.py", 22, "On the base"),
    ]


def build_shell_reviewer(script, config_directory, **overrides):
    return CommandReviewer(
        ReviewerSettings(command=["sh", "-ec", script], **{"forge": "github"} | overrides), config_directory
    )


@pytest.mark.parametrize("forge_kind", ["github", "gitlab", "azure"])
async def test_a_reviewer_can_clone_the_pull_request(build_pull_request, tmp_path, forge_kind):
    script = """url=http://bot:$GOLDGATE_FORGE_TOKEN@${GOLDGATE_CLONE_URL#http://}
        git clone -q --depth 1 --branch main $url ../clone; cd ../clone
        git fetch -q origin ${CI_MERGE_REQUEST_REF_PATH:-refs/pull/1/head}
        test $(git rev-parse FETCH_HEAD) = $GOLDGATE_HEAD"""
    assert (await build_shell_reviewer(script, tmp_path, forge=forge_kind).review(build_pull_request())).findings == []


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
async def test_a_real_token_is_replaced_and_general_comments_can_be_excluded(build_pull_request, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "the real one")
    script = """test "$GITHUB_TOKEN" != "the real one"; grep -q '"action": "opened"' $GITHUB_EVENT_PATH
        curl -sf -H "Authorization: Bearer $GITHUB_TOKEN" $GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pulls/1/reviews \\
          -d '{"event": "COMMENT", "body": "Summary", "comments": [{"path": "gone.py", "line": 1, "body": "Bad."}]}'"""
    for general_comments, expected_details in ((True, ["Bad.", "Summary"]), (None, ["Bad."]), (False, ["Bad."])):
        reviewer = build_shell_reviewer(script, tmp_path, env=["GITHUB_TOKEN"], general_comments=general_comments)
        assert [
            finding.detail for finding in (await reviewer.review(build_pull_request())).findings
        ] == expected_details


@pytest.mark.parametrize(
    ("script", "message_pattern"), [("true", "never called the fake forge"), ("echo no >&2; exit 1", "exited 1: no")]
)
async def test_a_reviewer_that_never_calls_the_forge_is_an_error(build_pull_request, tmp_path, script, message_pattern):
    with pytest.raises(TrialError, match=message_pattern):
        await build_shell_reviewer(script, tmp_path).review(build_pull_request())


async def test_concurrent_reviews_have_isolated_comments(build_pull_request, tmp_path):
    async def handle_review(request):
        body = await request.json()
        url = body["forge"]["event"]["pull_request"]["comments_url"]
        async with ClientSession(headers={"Authorization": f"Bearer {body['forge']['token']}"}) as session:
            await session.post(url, json={"body": body["prompt"]})
        return web.Response(status=204)

    async with RawTestServer(handle_review) as server:
        reviewer = HttpReviewer(ReviewerSettings(url=str(server.make_url("/")), forge="github"), tmp_path)
        requests = [replace(build_pull_request(), prompt=f"Review {number}") for number in range(5)]
        answers = await asyncio.gather(*map(reviewer.review, requests))
        await reviewer.aclose()
    assert [[finding.detail for finding in answer.findings] for answer in answers] == [
        [f"Review {number}"] for number in range(5)
    ]
