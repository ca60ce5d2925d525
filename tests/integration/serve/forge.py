"""A fake HTTP server on loopback for the GitHub, GitLab and Azure DevOps endpoints that the server calls.

It enforces the rules of GitHub's and Azure DevOps's published API descriptions, and its replies omit the properties
that those make optional.
"""

import json
import re
import threading
from base64 import b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.integration.serve.github_app import APP_SLUG, BOT_ACCOUNT_ID, FakeGitHubApp
from tests.integration.serve.gitlab import FakeGitLab

FORGE_TOKEN = "the-token-for-the-forge"
SERVER_ACCOUNT_ID = 7
REPOSITORY_NAMES = {"github": "acme/reviewer", "gitlab": "acme/ai/reviewer", "azure": "Acme Tools/reviewer"}
REPOSITORY_PATHS = {
    "github": "/github/repos/acme/reviewer",
    "gitlab": "/gitlab/projects/acme%2Fai%2Freviewer",
    "azure": "/azure/Acme%20Tools/_apis/git/repositories/reviewer",
}
VALID_STATES = {
    "github": {"pending", "success", "failure", "error"},
    "azure": {"notSet", "pending", "succeeded", "failed", "error", "notApplicable"},
}
STATUS_PROPERTIES = {
    "github": {"state", "target_url", "description", "context"},
    "azure": {"state", "targetUrl", "description", "context", "iterationId"},
}
MAX_COMMENT_CHARACTERS = {"github": 65_536, "gitlab": 1_000_000, "azure": 150_000}
CREATED_STATUS_CODES = {"github": 201, "gitlab": 201, "azure": 200}
MAX_GITHUB_STATUSES = 1_000
"""For each commit and context."""


@dataclass
class Comment:
    forge: str
    pull_number: int
    author_id: int
    text: str
    edit_count: int = 0


@dataclass
class FakeForge:
    statuses: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    iterations: dict = field(default_factory=dict)
    """Azure DevOps: the commits of each pull request."""
    open_pulls: set = field(default_factory=set)
    """GitHub and Azure DevOps: the numbers of the open pull requests."""
    app: FakeGitHubApp = field(default_factory=FakeGitHubApp)
    git_directory: object = None
    """The repository that is served at /git to the App's installation tokens."""
    gitlab: FakeGitLab = field(default_factory=FakeGitLab)
    fault_injector: object = None
    """Called with the method and path. It may return a status code, body and headers that replace the response."""

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def build_repository_config(self, forge, clone_url, **overrides):
        access = {"api_url": f"{self.url}/{forge}", "token_env": "FORGE_TOKEN"}
        return {"forge": forge, "name": REPOSITORY_NAMES[forge], "clone_url": str(clone_url)} | access | overrides

    def list_statuses(self, forge, target):
        """Return the statuses posted to `target`: a commit id, or the number of an Azure DevOps pull request."""
        return [body for destination, body in self.statuses if destination == (forge, target)]

    def list_comments(self, forge, pull_number):
        return [comment for comment in self.comments if (comment.forge, comment.pull_number) == (forge, pull_number)]

    def route_request(self, method, path, query, body):
        forge = path.split("/")[1]
        # This resource has no released version.
        versions = (["7.1-preview"], ["7.1-preview.1"]) if path == "/azure/_apis/connectionData" else (["7.1"],)
        if forge == "azure" and query.get("api-version") not in versions:
            return 400, {"message": f"api-version must be one of {versions}"}
        if path == f"/github/users/{APP_SLUG}%5Bbot%5D":
            return 200, {"id": BOT_ACCOUNT_ID}
        if path in ("/github/user", "/gitlab/user"):
            return 200, {"id": SERVER_ACCOUNT_ID}
        if path == "/azure/_apis/connectionData":
            return 200, {"authenticatedUser": {"id": str(SERVER_ACCOUNT_ID)}}
        if response := self.gitlab.handle_request(method, path, query, body):
            if response[0] == 201:
                self.statuses.append(((forge, response[1]["sha"]), body))
            return response
        for route_method, pattern, handler in _ROUTES[forge]:
            if method == route_method and (match := re.fullmatch(re.escape(REPOSITORY_PATHS[forge]) + pattern, path)):
                return handler(self, forge, match[1], query, body)
        return 404, {"message": "Not Found"}

    def _add_status(self, forge, target, query, body):
        target = target if len(target) == 40 else int(target)
        if body["state"] not in VALID_STATES[forge]:
            return 422, {"message": "no such state"}
        if len(body["description"]) > 140 or max(body["description"]) > "\uffff":
            return 422, {"message": "the description is too long, or has a character of four bytes"}
        if body.keys() - STATUS_PROPERTIES[forge] or not (body["context"]["name"] if forge == "azure" else True):
            return 400, {"message": "a property is unknown, or the context has no name"}
        if "iterationId" in body and not 1 <= body["iterationId"] <= len(self.iterations.get(target, [])):
            return 400, {"message": "no such iteration"}
        contexts = [status["context"] for status in self.list_statuses(forge, target)]
        if forge == "github" and contexts.count(body["context"]) >= MAX_GITHUB_STATUSES:
            return 422, {"message": "This SHA and context has reached the maximum number of statuses."}
        self.statuses.append(((forge, target), body))
        return CREATED_STATUS_CODES[forge], {}

    def _list_open_pulls(self, forge, _, query, body):
        numbers = sorted(self.open_pulls)
        if forge == "azure":
            assert query["searchCriteria.status"] == ["active"]
            numbers = numbers[int(query["$skip"][0]) :][: int(query["$top"][0])]
            return 200, {"value": [{"pullRequestId": number} for number in numbers]}
        assert query["state"] == ["open"]
        return 200, [{"number": number} for number in _select_page(numbers, query)]

    def _list_comments(self, forge, pull_number, query, body):
        comments = [
            (comment_id, comment)
            for comment_id, comment in enumerate(self.comments)
            if (comment.forge, comment.pull_number) == (forge, int(pull_number))
        ]
        if forge == "azure":
            first_comments = (
                (comment_id, {"id": 1, "author": {"id": str(comment.author_id)}, "content": comment.text})
                for comment_id, comment in comments
            )
            threads = [{"id": comment_id, "comments": [first_comment]} for comment_id, first_comment in first_comments]
            sparse_threads = [{"id": 10**6}, {"id": 10**6 + 1, "comments": [{"id": 1, "commentType": "system"}]}]
            return 200, {"value": sparse_threads + threads}
        author_key = "user" if forge == "github" else "author"
        items = [
            {"id": comment_id, author_key: {"id": comment.author_id}, "body": comment.text}
            for comment_id, comment in comments
        ]
        # A comment of a deleted account.
        return 200, _select_page([{"id": 10**6, "user": None}] * (forge == "github") + items, query)

    def _add_comment(self, forge, pull_number, query, body):
        text = body["comments"][0]["content"] if forge == "azure" else body["body"]
        if len(text) > MAX_COMMENT_CHARACTERS[forge]:
            return 422, {"message": "the body is too long"}
        author_id = BOT_ACCOUNT_ID if forge == "github" and self.app.expiry_times else SERVER_ACCOUNT_ID
        self.comments.append(Comment(forge, int(pull_number), author_id, text))
        return CREATED_STATUS_CODES[forge], {}

    def _edit_comment(self, forge, comment_id, query, body):
        comment = self.comments[int(comment_id)]
        comment.text, comment.edit_count = body["content" if forge == "azure" else "body"], comment.edit_count + 1
        return 200, {}

    def _list_iterations(self, forge, pull_number, query, body):
        commits = enumerate(self.iterations.get(int(pull_number), []), 1)
        return 200, {
            "value": [
                {"id": iteration_id} | ({"sourceRefCommit": {"commitId": commit}} if commit else {})
                for iteration_id, commit in commits
            ]
        }


def _select_page(items, query):
    page_size, page = min(int(query["per_page"][0]), 100), int(query["page"][0])
    return items[(page - 1) * page_size :][:page_size]


_ROUTES = {
    "github": [
        ("POST", r"/statuses/(\w+)", FakeForge._add_status),
        ("GET", r"/pulls()", FakeForge._list_open_pulls),
        ("GET", r"/issues/(\d+)/comments", FakeForge._list_comments),
        ("POST", r"/issues/(\d+)/comments", FakeForge._add_comment),
        ("PATCH", r"/issues/comments/(\d+)", FakeForge._edit_comment),
    ],
    "gitlab": [
        ("GET", r"/merge_requests/(\d+)/notes", FakeForge._list_comments),
        ("POST", r"/merge_requests/(\d+)/notes", FakeForge._add_comment),
        ("PUT", r"/merge_requests/\d+/notes/(\d+)", FakeForge._edit_comment),
    ],
    "azure": [
        ("POST", r"/commits/(\w+)/statuses", FakeForge._add_status),
        ("POST", r"/pullRequests/(\d+)/statuses", FakeForge._add_status),
        ("GET", r"/pullrequests()", FakeForge._list_open_pulls),
        ("GET", r"/pullRequests/(\d+)/iterations", FakeForge._list_iterations),
        ("GET", r"/pullRequests/(\d+)/threads", FakeForge._list_comments),
        ("POST", r"/pullRequests/(\d+)/threads", FakeForge._add_comment),
        ("PATCH", r"/pullRequests/\d+/threads/(\d+)/comments/1", FakeForge._edit_comment),
    ],
}


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        forge, url = self.server.forge, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        forge.requests.append((self.command, url.path, self.headers.get("authorization")))
        if url.path.startswith("/git/"):
            self.send_content(*forge.app.serve_git(forge.git_directory, self, url, content))
            return
        body, credential = json.loads(content or "null"), self.headers.get("authorization", "").removeprefix("Bearer ")
        response = forge.fault_injector and forge.fault_injector(self.command, url.path)
        response = response or forge.app.handle_request(self.command, url.path, credential, body)
        if not response and url.path.startswith("/github/") and forge.app.is_valid_token(credential):
            if url.path == "/github/user":
                response = 403, {"message": "Resource not accessible by integration"}
        elif not response and not self.has_token(url.path.split("/")[1]):
            response = 401, {"message": "Bad credentials"}
        status_code, value, *headers = response or forge.route_request(
            self.command, url.path, parse_qs(url.query), body
        )
        self.send_content(status_code, json.dumps(value).encode(), dict(*headers))

    def send_content(self, status_code, content, headers):
        self.send_response(status_code)
        for name, header in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = handle_request

    def has_token(self, forge):
        scheme, _, credential = self.headers.get("authorization", "").partition(" ")
        if forge == "azure":
            return scheme == "Basic" and b64decode(credential).partition(b":")[2] == FORGE_TOKEN.encode()
        return (
            self.headers.get("private-token") == FORGE_TOKEN
            if forge == "gitlab"
            else (scheme, credential) == ("Bearer", FORGE_TOKEN)
        )

    def log_message(self, *arguments):
        pass
