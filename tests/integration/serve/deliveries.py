"""Minimal webhook deliveries, in each sender's payload format and with its signature scheme."""

import hashlib
import hmac
import json
import time
from base64 import b64encode
from uuid import uuid4

from tests.integration.serve.forge import REPOSITORY_NAMES

WEBHOOK_SECRET = "a secret shared with the senders"
FORGES = ("github", "gitlab", "azure")


def build_auth_headers(sender, body, secret=WEBHOOK_SECRET, timestamp=None):
    key = secret.encode() if isinstance(secret, str) else secret
    if sender == "github":
        return {"x-hub-signature-256": "sha256=" + hmac.new(key, body, hashlib.sha256).hexdigest()}
    if sender == "gitlab":
        return {"x-gitlab-token": secret}
    if sender == "azure":
        return {"authorization": "Basic " + b64encode(b"anyone:" + key).decode()}
    message_id, timestamp = uuid4().hex, str(int(timestamp or time.time()))
    signature = b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,b2xk v1,{signature}"}


def build_delivery(sender, payload, event=None):
    """Return the path, body and headers of a webhook request."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return f"/webhooks/{sender}", body, build_auth_headers(sender, body) | ({"x-github-event": event} if event else {})


def build_push_delivery(forge, ref, commit, name=None, url="unused", sender="someone"):
    name, ref = name or REPOSITORY_NAMES[forge], ref if ref.startswith("refs/") else f"refs/heads/{ref}"
    if forge == "github":
        repository = {"full_name": name, "clone_url": url, "pushed_at": time.time_ns()}
        payload = {"ref": ref, "after": commit, "commits": [], "repository": repository, "sender": {"login": sender}}
        return build_delivery(forge, payload, "push")
    if forge == "gitlab":
        project = {"path_with_namespace": name, "git_http_url": url}
        return build_delivery(forge, {"object_kind": "push", "ref": ref, "after": commit, "project": project})
    resource = {"refUpdates": [{"name": ref, "newObjectId": commit}], "repository": _build_azure_repository(name, url)}
    return build_delivery(forge, {"id": uuid4().hex, "eventType": "git.push", "resource": resource})


def build_pull_delivery(forge, pull_number, branch, commit, *, is_fork=False, is_closed=False):
    name = REPOSITORY_NAMES[forge]
    if forge == "github":
        head = {"ref": branch, "sha": commit, "repo": {"full_name": "stranger/reviewer" if is_fork else name}}
        payload = {
            "action": "closed" if is_closed else "synchronize",
            "pull_request": {"number": pull_number, "head": head},
        }
        return build_delivery(forge, payload | {"repository": {"full_name": name}}, "pull_request")
    if forge == "gitlab":
        merge_request = {"iid": pull_number, "source_branch": branch, "last_commit": {"id": commit}}
        merge_request |= {"source_project_id": 2 if is_fork else 1, "target_project_id": 1}
        merge_request |= (
            {"state": "closed", "action": "close"} if is_closed else {"state": "opened", "action": "update"}
        )
        project = {"path_with_namespace": name}
        return build_delivery(
            forge, {"object_kind": "merge_request", "project": project, "object_attributes": merge_request}
        )
    resource = {"pullRequestId": pull_number, "sourceRefName": f"refs/heads/{branch}"}
    resource |= {"lastMergeSourceCommit": {"commitId": commit}, "status": "abandoned" if is_closed else "active"}
    resource |= {
        "repository": _build_azure_repository(name, "unused"),
        "forkSource": {"name": branch} if is_fork else None,
    }
    return build_delivery(forge, {"id": uuid4().hex, "eventType": "git.pullrequest.updated", "resource": resource})


def build_merge_group_delivery(branch, commit, action="checks_requested"):
    group = {"head_ref": f"refs/heads/{branch}", "head_sha": commit, "base_ref": "refs/heads/main"}
    payload = {"action": action, "merge_group": group, "repository": {"full_name": REPOSITORY_NAMES["github"]}}
    return build_delivery("github", payload, "merge_group")


def build_generic_delivery(kind, **data):
    return build_delivery("generic", {"type": kind, "data": data})


def _build_azure_repository(name, url):
    project, _, repository = name.partition("/")
    return {"name": repository, "project": {"name": project}, "remoteUrl": url}
