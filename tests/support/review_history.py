"""A loopback server with the merged pull requests of one repository, in the shapes that each forge's API documents."""

import json
import re
import threading
from base64 import b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "the-token-that-reads-pull-requests"
REPOSITORY_NAME = "acme/shop"
BOT = "reviewer[bot]"
AUTHOR = "dana"


@dataclass
class Comment:
    text: str
    line: int | None
    push: int = 0
    """The index of the head on which the comment was made."""
    last_line: int | None = None
    """The comment's line in the last head, or None if a push changed the line."""
    path: str | None = "app.py"
    side: str = "RIGHT"
    author: str = BOT
    replies: list = field(default_factory=list)
    """Pairs of an author and a text."""
    upvotes: int = 0
    downvotes: int = 0
    status: str = "active"


@dataclass
class Pull:
    number: int
    base: str
    heads: list
    comments: list = field(default_factory=list)
    title: str = "Add totals"
    description: str = ""
    month: str = "2026-03"
    is_merged: bool = True

    def get_time(self, push, hour):
        """Pushes are a week apart, from the second day of the month."""
        return f"{self.month}-{2 + 7 * push:02}T{hour:02}:00:00Z"

    @property
    def merged_at(self):
        return f"{self.month}-28T00:00:00Z"


class ReviewHistory(ThreadingHTTPServer):
    """`fail_request(path)` may return the status, headers and body with which to answer a request instead."""

    def __init__(self, pulls=(), max_page_size=100):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pulls, self.max_page_size, self.requests = list(pulls), max_page_size, []
        self.fail_request = lambda path: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def list_records(self, path):
        """Return the whole list or the one record at `path`, or None if there is no such resource."""
        newest_first = sorted(self.pulls, key=lambda pull: -pull.number)
        merged = [pull for pull in newest_first if pull.is_merged]
        lists = {
            "/repos/acme/shop/pulls": [_build_github_pull(pull) for pull in newest_first],
            "/projects/acme%2Fshop/merge_requests": [_build_merge_request(pull) for pull in merged],
            "/acme/_apis/git/repositories/shop/pullrequests": [_build_azure_pull(pull, 400) for pull in merged],
        }
        for prefix, records in lists.items():
            if match := re.fullmatch(rf"{prefix}(?:/(\d+)(.*))?", path, re.IGNORECASE):
                pull = next((pull for pull in self.pulls if str(pull.number) == match[1]), None)
                return list_pull_records(pull, match[2]) if pull else None if match[1] else records
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append(url.path)
        status, headers, body = self.server.fail_request(url.path) or self._build_response(url)
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def _build_response(self, url):
        scheme, _, credential = self.headers.get("Authorization", "").partition(" ")
        token = b64decode(credential).decode().partition(":")[2] if scheme == "Basic" else credential
        if TOKEN not in (token, self.headers.get("Private-Token")):
            return 401, {}, {"message": f"Bad credentials {token}"}
        if (records := self.server.list_records(url.path)) is None:
            return 404, {}, {"message": "Not Found"}
        query = dict(parse_qsl(url.query))
        if isinstance(records, dict):
            return 200, {}, records
        if "/_apis/" in url.path:
            if "$top" in query:
                records = records[int(query.get("$skip", 0)) :][: min(int(query["$top"]), self.server.max_page_size)]
            return 200, {}, {"count": len(records), "value": records}
        size, page = min(int(query.get("per_page", 30)), self.server.max_page_size), int(query.get("page", 1))
        has_next_page = page * size < len(records)
        if url.path.startswith("/projects"):
            headers = {"X-Next-Page": page + 1 if has_next_page else ""}
        else:
            headers = {"Link": f'<{self.server.url}{url.path}?page={page + 1}>; rel="next"'} if has_next_page else {}
        return 200, headers, records[(page - 1) * size : page * size]

    def log_message(self, *arguments):
        pass


def list_pull_records(pull, resource):
    numbered_comments = list(enumerate(pull.comments, 1))
    if award := re.fullmatch(r"/notes/(\d+)00/award_emoji", resource):
        comment = pull.comments[int(award[1]) - 1]
        return [{"name": "thumbsup"}] * comment.upvotes + [{"name": "thumbsdown"}] * comment.downvotes
    return {
        "": _build_azure_pull(pull),
        "/comments": build_github_comments(pull),
        "/discussions": [_build_discussion(pull, number, comment) for number, comment in numbered_comments],
        "/versions": [
            {"id": push, "head_commit_sha": head, "base_commit_sha": pull.base, "created_at": pull.get_time(push, 1)}
            for push, head in reversed(list(enumerate(pull.heads)))
        ],
        "/threads": [_build_azure_thread(pull, number, comment) for number, comment in numbered_comments],
        "/iterations": [
            {
                "id": push + 1,
                "createdDate": pull.get_time(push, 1),
                "sourceRefCommit": {"commitId": head},
                "commonRefCommit": {"commitId": pull.base},
            }
            for push, head in enumerate(pull.heads)
        ],
    }.get(resource)


def _build_github_user(name):
    return {"login": name, "type": "Bot" if name == BOT else "User"}


def _build_github_pull(pull):
    return {
        "number": pull.number,
        "state": "closed",
        "title": pull.title,
        "body": pull.description or None,
        "user": _build_github_user(AUTHOR),
        "head": {"sha": pull.heads[-1]},
        "base": {"sha": pull.base},
        "merged_at": pull.merged_at if pull.is_merged else None,
        "updated_at": pull.merged_at,
    }


def build_github_comments(pull):
    """GitHub lists only the comments on files here, with replies as separate records."""
    records = []
    for number, comment in enumerate(pull.comments, 1):
        record = {
            "id": number * 100,
            "body": comment.text,
            "user": _build_github_user(comment.author),
            "path": comment.path,
            "side": comment.side,
            "line": comment.last_line,
            "commit_id": pull.heads[-1 if comment.last_line else comment.push],
            "original_line": comment.line,
            "original_commit_id": pull.heads[comment.push],
            "created_at": pull.get_time(comment.push, 2),
            "reactions": {"+1": comment.upvotes, "-1": comment.downvotes},
        }
        replies = [
            record | {"id": record["id"] + index, "in_reply_to_id": record["id"], "body": text, "user": user}
            for index, (name, text) in enumerate(comment.replies, 1)
            if (user := _build_github_user(name))
        ]
        records += [record, *replies] if comment.path else []
    return records


def _build_gitlab_user(name):
    return {"username": "project_7_bot_1a2b" if name == BOT else name}


def _build_merge_request(pull):
    return {
        "iid": pull.number,
        "state": "merged",
        "title": pull.title,
        "description": pull.description,
        "author": _build_gitlab_user(AUTHOR),
        "sha": pull.heads[-1],
        "merge_commit_sha": None,
        "merged_at": pull.merged_at,
    }


def _build_discussion(pull, number, comment):
    """GitLab moves a note's position to each new head until a push changes the line, and then adds a system note."""
    position = comment.path and {
        "base_sha": pull.base,
        "head_sha": pull.heads[-1 if comment.last_line else comment.push],
        "old_path": comment.path,
        "new_path": comment.path,
        "new_line" if comment.side == "RIGHT" else "old_line": comment.last_line or comment.line,
    }
    notes = [
        {
            "id": number * 100 + index,
            "body": text,
            "author": _build_gitlab_user(name),
            "system": False,
            "created_at": pull.get_time(comment.push, 2 + index),
            "position": position,
        }
        for index, (name, text) in enumerate([(comment.author, comment.text), *comment.replies])
    ]
    if comment.path and not comment.last_line:
        notes.append(notes[0] | {"system": True, "body": "changed this line in [version 2 of the diff](/diffs)"})
    return {"id": f"{number:040x}", "notes": notes}


def _build_azure_identity(name):
    return {"displayName": "Shop Build Service (acme)" if name == BOT else name}


def _build_azure_pull(pull, max_description_length=None):
    return {
        "pullRequestId": pull.number,
        "status": "completed",
        "title": pull.title,
        "description": pull.description[:max_description_length],
        "createdBy": _build_azure_identity(AUTHOR),
        "closedDate": pull.merged_at,
        "lastMergeSourceCommit": {"commitId": pull.heads[-1]},
        "lastMergeTargetCommit": {"commitId": pull.base},
    }


def _build_azure_thread(pull, number, comment):
    """Azure DevOps has likes and statuses, but no downvotes."""
    side, iteration = comment.side.lower(), comment.push + 1
    position = {f"{side}File{end}": {"line": comment.line, "offset": 1} for end in ("Start", "End")}
    comments = [
        {
            "content": text,
            "commentType": "text",
            "author": _build_azure_identity(name),
            "publishedDate": pull.get_time(comment.push, 2 + index),
            "usersLiked": [] if index else [{"id": "1"}] * comment.upvotes,
        }
        for index, (name, text) in enumerate([(comment.author, comment.text), *comment.replies])
    ]
    return {
        "id": number,
        "status": comment.status,
        "comments": comments,
        "threadContext": comment.path and {"filePath": f"/{comment.path}", **position},
        "pullRequestThreadContext": {
            "iterationContext": {"firstComparingIteration": iteration, "secondComparingIteration": iteration}
        },
    }
