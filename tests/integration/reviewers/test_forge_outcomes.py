"""Summaries and check runs on the fake forge, and reviewers that fail but exit 0."""

import hashlib
import json

import pytest
from github import GithubException

from goldgate_worker.config.reviewer import ReviewerSettings
from goldgate_worker.reviewers.external.command import CommandReviewer
from goldgate_worker.util.errors import TrialError
from tests.integration.reviewers.forge_helpers import collect_posted_findings, fetch_github_pull
from tests.support.projects import build_new_file_diff
from tests.support.pulls import build_request

FILE = "app/a b.py"
SHELL_CLIENT = """
call() { path=$1; shift; curl -s -o /dev/null -H "Authorization: token $GITHUB_TOKEN" "$GITHUB_API_URL/$path" "$@"; }
repository=repos/$GITHUB_REPOSITORY
comment() { call $repository/issues/1/comments -d "{\\"body\\": \\"$1\\"}"; }
call $repository/pulls/1
"""
LOGGED_LINE = "2026-01-01 10:00:00 | ERROR | GATEWAY | LLM request failed: 401"


async def test_a_finding_in_a_comment_an_annotation_and_a_summary_counts_once(build_pull_request):
    def run_reviewer(forge):
        repository, pull_request = fetch_github_pull(forge)
        head = repository.get_commit(pull_request.head.sha)
        anchor = f"{pull_request.html_url}/files#diff-{hashlib.sha256(FILE.encode()).hexdigest()}"
        pull_request.create_review_comment("The cursor is never closed.", head, FILE, line=5)
        summary = pull_request.create_issue_comment(f"- [A withdrawn claim]({anchor}R20)")
        summary.edit(f"## Review\nAdds search.\n\n- [Unclosed cursor]({anchor}R5-R6)\n- [Guard removed]({anchor}L30)")
        annotation = {
            "path": FILE,
            "start_line": 5,
            "end_line": 5,
            "annotation_level": "warning",
            "message": "Close the cursor.",
        }
        output = {"title": "Review", "summary": "Running", "annotations": [annotation]}
        repository.create_check_run(
            "bot", head.sha, output=output | {"annotations": [annotation | {"path": "gone.py"}]}
        )
        check_run = repository.create_check_run("bot", head.sha, status="in_progress", output=output)
        second = annotation | {"start_line": 10, "end_line": 12, "title": "Overflow", "message": "The sum wraps."}
        check_run.edit(
            conclusion="neutral", output=output | {"summary": "many/3.py:1: Dead code", "annotations": [second]}
        )
        assert [item.start_line for item in check_run.get_annotations()] == [5, 10]
        assert head.get_check_runs().totalCount == 2
        with pytest.raises(GithubException, match="422"):
            check_run.edit(output=output | {"annotations": [annotation] * 51})

    assert await collect_posted_findings("github", build_pull_request(), run_reviewer) == [
        (FILE, (5, 5), "The cursor is never closed."),
        (FILE, (10, 12), "Overflow\nThe sum wraps."),
        (FILE, (32, 32), "Guard removed"),
        ("many/3.py", (1, 1), "Dead code"),
    ]


def review_with_script(script, directory, request=None, **settings):
    command = ["sh", "-c", SHELL_CLIENT + script if "format" not in settings else script]
    settings = settings or {"forge": "github"}
    reviewer = CommandReviewer(ReviewerSettings(command=command, **settings), directory)
    return reviewer.review(request or build_request(build_new_file_diff(lines=3)))


@pytest.mark.parametrize(
    ("script", "message_pattern"),
    [
        (f"echo '{LOGGED_LINE}'; echo Completed", "logged an error: .*LLM request failed: 401"),
        (f"echo '{LOGGED_LINE}'; comment 'No issues found.'", "logged an error"),
        ("comment 'Preparing review...'; echo 'Error: socket hang up' >&2", "logged an error: Error: socket"),
        ("""echo '{"level": "error", "msg": "no reply"}'""", "logged an error"),
        ("echo 'POST /v1/responses: 401 Unauthorized'", "logged an error"),
        ("comment 'Failed to review PR'", "reported an error: Failed to review PR"),
        ("""call $repository/check-runs -d '{"name": "bot", "conclusion": "timed_out"}'""", "concluded as timed_out"),
        ("call $repository/topics", "refused GET .*/topics: no such endpoint"),
        ("""call graphql -d '{"query": "mutation {}"}'; comment 'Review complete.'""", "refused POST /graphql"),
    ],
    ids=range(9),
)
async def test_a_failed_reviewer_that_exits_0_has_no_result(tmp_path, script, message_pattern):
    with pytest.raises(TrialError, match=message_pattern):
        await review_with_script(script, tmp_path)


@pytest.mark.parametrize(
    "script",
    [
        "echo 'INFO 0 errors, level ERROR is enabled'; echo 'WARNING: model call failed, retrying'",
        "echo 'ERROR settings: no config file'; comment 'No issues found.'",
        """call graphql -d '{"query": "{}"}'; call $repository/topics -X PUT; comment LGTM""",
        "call $repository/contents/.bot.toml; comment 'Reviewing...'",
        'cat "$GOLDGATE_DIFF"',
    ],
    ids=range(5),
)
async def test_a_clean_review_with_a_noisy_log_has_no_findings(tmp_path, script):
    request = build_request(build_new_file_diff(lines=3, word="ERROR: 401 Unauthorized"))
    assert (await review_with_script(script, tmp_path, request)).findings == []


async def test_summaries_are_read_in_a_forge_format_too(tmp_path):
    comments = [{"body": "## Summary\nAdds search."}, {"body": "1. `orders.py:2`: Off by one\n2. Lacks tests"}]
    answer = await review_with_script(f"cat <<'END'\n{json.dumps(comments)}\nEND", tmp_path, format="github")
    assert [(finding.file, finding.line, finding.detail) for finding in answer.findings] == [
        ("app/orders.py", 2, "Off by one")
    ]
