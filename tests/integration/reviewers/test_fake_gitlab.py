"""The fake GitLab, driven by python-gitlab and by the form requests that GitLab's documentation shows."""

import gitlab
import pytest
import requests

from goldgate_worker.util.errors import TrialError
from tests.integration.reviewers.forge_helpers import BASE_CONTENT, HEAD_CONTENT, collect_posted_findings

FILE = "app/a b.py"


def fetch_merge_request(forge, token=None):
    client = gitlab.Gitlab(forge["api_url"].removesuffix("/api/v4"), private_token=token or forge["token"])
    client.auth()
    project = client.projects.get(forge["repository"])
    return project, project.mergerequests.get(forge["number"])


async def test_python_gitlab_reads_the_merge_request(build_pull_request):
    def run_reviewer(forge):
        project, merge_request = fetch_merge_request(forge)
        base, head = merge_request.diff_refs["base_sha"], merge_request.sha
        assert (merge_request.title, merge_request.description) == ("Add search", "By name.")
        assert merge_request.web_url == forge["pull_url"] == forge["event"]["object_attributes"]["url"]
        changes = {change["new_path"]: change for change in merge_request.changes()["changes"]}
        assert len(changes) == int(merge_request.changes_count) == 35
        assert (changes["gone.py"]["deleted_file"], changes["gone.py"]["b_mode"]) == (True, "0")
        assert (changes["many/0.py"]["old_path"], changes["many/0.py"]["diff"]) == (
            "many/0.py",
            "@@ -0,0 +1,1 @@\n+0\n",
        )
        [version] = merge_request.diffs.list()
        assert merge_request.diffs.get(version.id).diffs == project.repository_compare(base, head)["diffs"]
        assert [commit.id for commit in merge_request.commits()] == [head]
        assert project.branches.get(project.default_branch).commit["id"] == base
        assert project.files.get(FILE, ref=head).decode().decode() == HEAD_CONTENT
        assert project.files.raw(FILE, ref="main").decode() == BASE_CONTENT
        assert project.languages() == {"Python": 100}
        # The link to the next page must keep the other parameters.
        tree = project.repository_tree("many", ref=head, iterator=True)
        assert (tree.total, tree.total_pages, len({entry["path"] for entry in tree})) == (33, 2, 33)
        with pytest.raises(gitlab.GitlabGetError, match="404"):
            project.files.get("absent.py", ref=head)
        with pytest.raises(gitlab.GitlabAuthenticationError):
            fetch_merge_request(forge, "another token")

    assert await collect_posted_findings("gitlab", build_pull_request(), run_reviewer) == []


async def test_published_notes_become_findings_in_their_last_form(build_pull_request):
    def run_reviewer(forge):
        project, merge_request = fetch_merge_request(forge)
        position = merge_request.diff_refs | {"position_type": "text", "old_path": FILE, "new_path": FILE}
        line_range = {"start": {"new_line": 5}, "end": {"new_line": 6}}
        discussion = merge_request.discussions.create(
            {"body": "First form", "position": position | {"new_line": 6, "line_range": line_range}}
        )
        discussion.notes.update(discussion.attributes["notes"][0]["id"], {"body": "A range"})
        discussion.notes.create({"body": "A reply"})
        merge_request.discussions.update(discussion.id, {"resolved": True})
        merge_request.discussions.create({"body": "On a removed line", "position": position | {"old_line": 30}})
        merge_request.draft_notes.create({"note": "A published draft", "position": position | {"new_line": 7}})
        merge_request.draft_notes.create({"note": "A drafted reply", "in_reply_to_discussion_id": discussion.id})
        merge_request.draft_notes.create({"note": "A deleted draft"}).delete()
        merge_request.draft_notes.bulk_publish()
        merge_request.draft_notes.create({"note": "Never published"})
        merge_request.notes.create({"body": "Deleted"}).delete()
        merge_request.notes.create({"body": "No tests"})
        summary = merge_request.notes.create({"body": "Preparing review..."})
        summary.body = f"## Review\n\n- [Wrong constant]({project.web_url}/-/blob/change/many/7.py#L1)"
        summary.save()
        assert merge_request.notes.list(get_all=True)[0].id == summary.id
        merge_request.approve()
        project.commits.get(merge_request.sha).statuses.create({"state": "success"})

    assert await collect_posted_findings("gitlab", build_pull_request(), run_reviewer) == [
        (FILE, (5, 6), "A range"),
        (FILE, (32, 32), "On a removed line"),
        (FILE, (7, 7), "A published draft"),
        ("many/7.py", (1, 1), "Wrong constant"),
        (None, None, "No tests"),
    ]


def post_discussion(forge, **options):
    url = f"{forge['api_url']}/projects/1/merge_requests/1/discussions"
    return requests.post(url, headers={"JOB-TOKEN": forge["token"]}, timeout=120, **options).status_code


async def test_parameters_can_be_in_the_query_a_form_or_a_multipart_form(build_pull_request):
    def run_reviewer(forge):
        for line, encoding in enumerate(("params", "data", "files"), 5):
            fields = {"body": f"Größe {encoding}", "position[new_path]": FILE, "position[new_line]": str(line)}
            value = {name: (None, text) for name, text in fields.items()} if encoding == "files" else fields
            assert post_discussion(forge, **{encoding: value}) == 201

    assert await collect_posted_findings("gitlab", build_pull_request(), run_reviewer) == [
        (FILE, (5, 5), "Größe params"),
        (FILE, (6, 6), "Größe data"),
        (FILE, (7, 7), "Größe files"),
    ]


async def test_an_invalid_note_is_rejected_and_the_review_is_not_clean(build_pull_request):
    def run_reviewer(forge):
        assert post_discussion(forge, json={"body": " "}) == 400
        assert post_discussion(forge, json={"body": "Bad.", "position": {"new_line": 5}}) == 400
        assert post_discussion(forge, data={"body": "Bad.", "position": "5", "position[new_line]": 5}) == 400
        assert post_discussion(forge, json={"body": "Bad.", "position": {"new_path": FILE, "new_line": -1}}) == 400

    with pytest.raises(TrialError, match=r"refused POST .*/discussions: position: a line must be between"):
        await collect_posted_findings("gitlab", build_pull_request(), run_reviewer)
