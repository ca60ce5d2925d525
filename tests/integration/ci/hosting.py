"""A hosted repository as CI jobs see it: git over HTTP, the forge's API, and each CI system's checkout and variables.

The variables follow each system's reference of predefined variables.
"""

import json
import os
import re
import subprocess
import threading
from base64 import b64decode
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from goldgate_worker.repository import Git
from tests.integration.serve.forge import (
    FORGE_TOKEN,
    REPOSITORY_NAMES,
    REPOSITORY_PATHS,
    SERVER_ACCOUNT_ID,
    Comment,
    FakeForge,
)

SYSTEMS = ("github", "gitlab", "azure")
API_KEY, JOB_TOKEN = "the-api-key-of-the-model", "the-token-of-the-gitlab-job"
MAINTAINER_ID, OUTSIDER_ID, DEVELOPER_ID = 21, 22, 23
ACCOUNT_NAMES = {
    SERVER_ACCOUNT_ID: "github-actions[bot]",
    MAINTAINER_ID: "maria",
    OUTSIDER_ID: "oscar",
    DEVELOPER_ID: "dana",
}


@dataclass
class Pull:
    number: int
    head: str
    is_fork: bool


class CiForge(FakeForge):
    """Adds pull requests, account names and permissions. GitHub's token is a workflow's, which has no user."""

    def __init__(self):
        super().__init__()
        self.pulls = {}

    def add_user_comment(self, forge, pull, author_id, text):
        self.comments.append(Comment(forge, pull.number, author_id, text))

    def list_own_comments(self, forge, pull):
        return [comment for comment in self.list_comments(forge, pull.number) if comment.author_id == SERVER_ACCOUNT_ID]

    def build_github_pull(self, pull):
        name = REPOSITORY_NAMES["github"]
        return {
            "number": pull.number,
            "head": {"sha": pull.head, "repo": {"full_name": "oscar/reviewer" if pull.is_fork else name}},
            "base": {"ref": "main", "repo": {"full_name": name}},
        }

    def route_request(self, method, path, query, body):
        forge = path.split("/")[1]
        if path == "/github/user":
            return 403, {"message": "Resource not accessible by integration"}
        match forge, path.removeprefix(REPOSITORY_PATHS[forge]).split("/")[1:]:
            case "github", ["collaborators", name, "permission"]:
                return 200, {"permission": "write" if name in ("maria", "dana") else "read"}
            case "gitlab", ["members", "all", account_id] if int(account_id) != OUTSIDER_ID:
                return 200, {"access_level": 40 if int(account_id) == MAINTAINER_ID else 30}
            case _, ["pulls" | "merge_requests" | "pullRequests", number] if int(number) in self.pulls:
                return 200, self._build_pull(forge, self.pulls[int(number)])
        status_code, value, *headers = super().route_request(method, path, query, body)
        if method == "GET" and status_code == 200 and re.search(r"/(comments|notes|threads)$", path):
            comments = (
                [item for thread in value["value"] for item in thread.get("comments", [])]
                if forge == "azure"
                else value
            )
            name_key = {"github": "login", "gitlab": "username", "azure": "uniqueName"}[forge]
            for author in filter(
                None, (comment.get("user" if forge == "github" else "author") for comment in comments)
            ):
                author[name_key] = ACCOUNT_NAMES[int(author["id"])]
        return status_code, value, *headers

    def _build_pull(self, forge, pull):
        if forge == "github":
            return self.build_github_pull(pull)
        if forge == "gitlab":
            return {"source_project_id": 1 + pull.is_fork, "target_project_id": 1, "target_branch": "main"}
        fork = {"forkSource": {"name": "refs/heads/change"}} if pull.is_fork else {}
        return {"targetRefName": "refs/heads/main", "lastMergeSourceCommit": {"commitId": pull.head}} | fork


class GitServer(ThreadingHTTPServer):
    """Serves one private repository at every path, with `git upload-pack`."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _GitHandler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _GitHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        credentials = [b64decode(value.split()[1]).decode() for value in self.headers.get_all("authorization", [])]
        if credentials not in ([f"x-access-token:{FORGE_TOKEN}"], [f"gitlab-ci-token:{JOB_TOKEN}"]):
            self.send_error(403)
            return
        is_advertisement = self.command == "GET"
        options = ["--stateless-rpc", *["--advertise-refs"] * is_advertisement]
        content = subprocess.run(
            ["git", "upload-pack", *options, self.server.root],
            input=body,
            env={"GIT_PROTOCOL": self.headers["git-protocol"], "PATH": os.environ["PATH"]},
            capture_output=True,
            check=True,
        ).stdout
        self.send_response(200)
        self.send_header(
            "Content-Type", f"application/x-git-upload-pack-{'advertisement' if is_advertisement else 'result'}"
        )
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = handle_request

    def log_message(self, *arguments):
        pass


@dataclass
class Job:
    system: str
    workspace: Path
    temporary_directory: Path
    variables: dict
    secrets: dict
    """What the CI system would provide if the job asks for it."""


class HostedRepository:
    """Jobs fetch from the file system, which is faster, until `serve_git_over_http` is called."""

    def __init__(self, repository, forge, git_server, directory):
        self.repository, self.forge, self._git_server = repository, forge, git_server
        self._git_url, self._directory, self._job_ids = (directory / "git").as_uri(), directory, count(1)
        for path in ("acme/reviewer", "acme/ai/reviewer.git", "acme/Acme Tools/_git/reviewer"):
            (link := directory / "git" / path).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(repository.root)

    def serve_git_over_http(self):
        self._git_url = self._git_server.url

    def push_pull(self, files, number=1, is_fork=False):
        """Push to a pull request's branch, opening the pull request if it is new. A file of None is deleted."""
        for path in [path for path, content in files.items() if content is None]:
            self.repository.switch_branch(f"pull-{number}").run_git("rm", "-r", "--quiet", path)
        head = self.repository.push(f"pull-{number}", {path: text for path, text in files.items() if text is not None})
        for prefix in ("pull", "merge-requests"):
            self.repository.run_git("update-ref", f"refs/{prefix}/{number}/head", head)
        self.forge.pulls[number] = Pull(number, head, is_fork)
        return self.forge.pulls[number]

    def merge(self, parent, pull, ref):
        """Point `ref` at a merge of the pull request into `parent`, and return its id."""
        tree = self.repository.run_git("merge-tree", "--write-tree", parent, pull.head)
        commit = self.repository.run_git("commit-tree", tree, "-p", parent, "-p", pull.head, "-m", "Merge")
        self.repository.run_git("update-ref", ref, commit)
        return commit

    def start_job(self, system, pull, event="pull_request", parent="main"):
        """Make the system's shallow checkout, and return the job.

        `event` is pull_request, merge_queue, manual, or for GitLab target_project: a fork's pipeline in that project.
        """
        job_id, parent = next(self._job_ids), self.repository.run_git("rev-parse", parent)
        ref = {
            ("github", "merge_queue"): f"refs/heads/gh-readonly-queue/main/pr-{pull.number}-{parent}",
            ("gitlab", "merge_queue"): f"refs/merge-requests/{pull.number}/train",
        }.get((system, event), f"refs/pull/{pull.number}/merge")
        if system == "gitlab" and event != "merge_queue":
            ref, commit = f"refs/merge-requests/{pull.number}/head", pull.head
        else:
            commit = self.merge(parent, pull, ref)
        if event == "manual":
            ref, commit = "refs/heads/main", parent
        workspace, temporary_directory = (self._directory / f"job-{job_id}" / name for name in ("checkout", "temp"))
        workspace.mkdir(parents=True)
        temporary_directory.mkdir()
        git = Git(workspace, uses_user_config=False)
        git.init_repository()
        git.run("fetch", "--quiet", "--depth=1", self.repository.root.as_uri(), ref)
        git.run("checkout", "--quiet", "--detach", commit)
        build_variables = getattr(self, f"_build_{system}_variables")
        variables = build_variables(pull, event, job_id, ref, commit, parent, temporary_directory)
        is_withheld = pull.is_fork and event == "pull_request" and system != "azure"
        secrets = {} if is_withheld else {"OPENAI_API_KEY": API_KEY}
        if system == "gitlab" and not is_withheld:
            secrets["GOLDGATE_FORGE_TOKEN"] = FORGE_TOKEN
        return Job(system, workspace, temporary_directory, variables, secrets)

    def _build_github_variables(self, pull, event, job_id, ref, commit, parent, temporary_directory):
        event_name, payload = {
            "pull_request": ("pull_request", self.forge.build_github_pull(pull)),
            "merge_queue": ("merge_group", {"head_sha": commit, "head_ref": ref, "base_sha": parent}),
            "manual": ("workflow_dispatch", {}),
        }[event]
        (event_path := temporary_directory / "event.json").write_text(json.dumps({event_name: payload}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": f"{self.forge.url}/github",
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(event_path),
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": REPOSITORY_NAMES["github"],
            "GITHUB_RUN_ID": str(job_id),
            "GITHUB_SERVER_URL": self._git_url,
            "GITHUB_SHA": commit,
            "GITHUB_STEP_SUMMARY": str(temporary_directory / "step_summary"),
            "RUNNER_TEMP": str(temporary_directory),
        }

    def _build_gitlab_variables(self, pull, event, job_id, ref, commit, parent, temporary_directory):
        target = {"ID": "1", "PATH": REPOSITORY_NAMES["gitlab"], "URL": f"{self._git_url}/acme/ai/reviewer"}
        fork = {"ID": "2", "PATH": "oscar/reviewer", "URL": f"{self.forge.url}/gitlab/no-such-repository"}
        source = fork if pull.is_fork else target
        projects = {"CI_PROJECT": source if event == "pull_request" else target}
        variables = {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{self.forge.url}/gitlab",
            "CI_COMMIT_SHA": commit,
            "CI_JOB_TOKEN": JOB_TOKEN,
            "CI_JOB_URL": f"{target['URL']}/-/jobs/{job_id}",
            "CI_PIPELINE_SOURCE": "web" if event == "manual" else "merge_request_event",
        }
        if event != "manual":
            is_train = event == "merge_queue"
            projects |= {"CI_MERGE_REQUEST_PROJECT": target, "CI_MERGE_REQUEST_SOURCE_PROJECT": source}
            variables |= {
                "CI_MERGE_REQUEST_EVENT_TYPE": "merge_train" if is_train else "detached",
                "CI_MERGE_REQUEST_IID": str(pull.number),
                "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": pull.head if is_train else "",
                "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
                "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": parent if is_train else "",
            }
        return variables | {f"{prefix}_{key}": value for prefix in projects for key, value in projects[prefix].items()}

    def _build_azure_variables(self, pull, event, job_id, ref, commit, parent, temporary_directory):
        project, _, name = REPOSITORY_NAMES["azure"].partition("/")
        variables = {
            "TF_BUILD": "True",
            "BUILD_ARTIFACTSTAGINGDIRECTORY": str(temporary_directory / "a"),
            "BUILD_BUILDID": str(job_id),
            "BUILD_REASON": "Manual" if event == "manual" else "PullRequest",
            "BUILD_REPOSITORY_NAME": name,
            "BUILD_REPOSITORY_PROVIDER": "TfsGit",
            "BUILD_REPOSITORY_URI": f"{self._git_url.replace('http://', 'http://acme@')}/acme/Acme%20Tools/_git/{name}",
            "BUILD_SOURCEBRANCH": ref,
            "BUILD_SOURCEVERSION": commit,
            "PIPELINE_WORKSPACE": str(temporary_directory),
            "SYSTEM_COLLECTIONURI": f"{self.forge.url}/azure/",
            "SYSTEM_JOBATTEMPT": "1",
            "SYSTEM_PULLREQUEST_ISFORK": str(pull.is_fork and event != "manual"),
            "SYSTEM_TEAMPROJECT": project,
            "SYSTEM_TEAMPROJECTID": "0b1f2c3d-0000-4000-8000-000000000001",
        }
        if event != "manual":
            variables |= {
                "SYSTEM_PULLREQUEST_PULLREQUESTID": str(pull.number),
                "SYSTEM_PULLREQUEST_SOURCECOMMITID": pull.head,
                "SYSTEM_PULLREQUEST_TARGETBRANCH": "refs/heads/main",
            }
        return variables
