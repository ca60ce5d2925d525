"""The server's responses to webhook deliveries, and its validation of secrets and settings at startup."""

import json
import re
import signal
import socket
import time
from base64 import b64encode
from urllib.parse import urlencode

import pytest

from goldgate.serve.webhooks.routes import MAX_WEBHOOK_BODY_BYTES, WEBHOOK_SENDERS
from goldgate.serve.webhooks.signatures import verify_standard_signature
from goldgate.serve.webhooks.triggers import IgnoredDeliveryError
from goldgate_worker.config.serve import ServeSettings
from tests.integration.serve.deliveries import (
    FORGES,
    WEBHOOK_SECRET,
    build_auth_headers,
    build_delivery,
    build_generic_delivery,
    build_pull_delivery,
    build_push_delivery,
)
from tests.integration.serve.forge import REPOSITORY_NAMES
from tests.integration.serve.stack import ServerProcess
from tests.support.fleet import Processes

COMMIT = "a" * 40
UNREACHABLE_REDIS_ENVIRONMENT = {"GOLDGATE_WEBHOOK_SECRET": WEBHOOK_SECRET, "GOLDGATE_REDIS_URL": "redis://127.0.0.1:1"}


def build_settings(names=REPOSITORY_NAMES, **overrides):
    access = {"clone_url": "unused", "api_url": "http://127.0.0.1:1", "token_env": "UNUSED"}
    return ServeSettings(
        repositories=[{"forge": forge, "name": name} | access | overrides for forge, name in names.items()]
    )


def parse_triggers(delivery, settings=None):
    path, body, headers = delivery
    return WEBHOOK_SENDERS[path.rpartition("/")[2]].parse_delivery(settings or build_settings(), headers, body).triggers


@pytest.mark.parametrize("sender", WEBHOOK_SENDERS)
def test_only_a_delivery_signed_with_the_secret_is_accepted(stack, sender):
    path, body, headers = build_delivery(sender, {"zen": "A ping."}, "ping")
    response = stack.server.post((path, body, headers))
    assert (response.status_code, response.json["status"]) == (200, "ignored")
    other_scheme = build_auth_headers("gitlab" if sender == "azure" else "azure", body)
    malformed_headers = dict.fromkeys(headers, "v1,é Basic ÿ")
    for invalid_headers in (
        {},
        build_auth_headers(sender, body, WEBHOOK_SECRET + "x"),
        build_auth_headers(sender, body, ""),
        other_scheme,
        malformed_headers,
    ):
        assert stack.server.post((path, body, invalid_headers)).status_code == 401
    if sender in ("github", "generic"):
        assert stack.server.post((path, body + b" ", headers)).status_code == 401


@pytest.mark.parametrize("sender", WEBHOOK_SENDERS)
@pytest.mark.parametrize("body", [b"", b"{not json", b"[]", b"\xff\xfe", b'{"a":' * 9_999], ids=range(5))
def test_signed_body_that_is_not_a_json_object_returns_400(stack, sender, body):
    assert stack.server.post(build_delivery(sender, body, "push")).status_code == 400


def test_invalid_commit_id_returns_400_with_the_field_name(stack):
    response = stack.server.post(build_push_delivery("github", "main", "--upload-pack=x"))
    assert response.status_code == 400 and response.json["error"].startswith("after: ")


def test_oversized_content_length_is_rejected_before_the_body_is_sent(stack):
    with socket.create_connection(("127.0.0.1", stack.server.port), timeout=60) as connection:
        connection.sendall(b"POST /webhooks/github HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % 10**10)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_client_that_sends_a_whole_oversized_body_receives_413(stack):
    body = b" " * (MAX_WEBHOOK_BODY_BYTES + 1)
    assert stack.server.request("POST", "/webhooks/github", body, {"connection": "close"}).status_code == 413


def test_chunked_body_is_rejected_at_the_size_limit(stack):
    chunks = (b" " * size for size in (MAX_WEBHOOK_BODY_BYTES, 1))
    assert stack.server.request("POST", "/webhooks/github", chunks).status_code == 413


@pytest.mark.parametrize("forge", FORGES)
def test_url_in_a_payload_is_never_fetched(stack, forge):
    url = f"{stack.forge.url}/payload-url.git"
    response = stack.server.post(build_push_delivery(forge, "main", COMMIT, "stranger/reviewer", url))
    assert (response.status_code, response.json["status"]) == (200, "ignored")
    commit = stack.repository.push(f"payload-url-{forge}", {})
    stack.server.deliver(build_push_delivery(forge, f"payload-url-{forge}", commit, url=url))
    assert stack.wait_for_final_status(forge, commit)["state"].startswith("succe")
    assert not [path for _, path, _ in stack.forge.requests if "payload-url.git" in path]


@pytest.mark.parametrize("forge", FORGES)
def test_tags_closed_pull_requests_forks_and_other_forges_names_are_ignored(forge):
    other_forge_name = REPOSITORY_NAMES["github" if forge == "azure" else "azure"]
    for delivery in (
        build_push_delivery(forge, "refs/tags/v1", COMMIT),
        build_push_delivery(forge, "main~1", COMMIT),
        build_push_delivery(forge, "main", COMMIT, other_forge_name),
        build_pull_delivery(forge, 1, "topic", COMMIT, is_closed=True),
        build_pull_delivery(forge, 1, "topic", COMMIT, is_fork=True),
    ):
        with pytest.raises(IgnoredDeliveryError):
            parse_triggers(delivery)
    [fork_trigger] = parse_triggers(
        build_pull_delivery(forge, 1, "topic", COMMIT, is_fork=True), build_settings(forks=True)
    )
    assert (fork_trigger.fork, fork_trigger.pull) == (True, 1)


def test_github_form_encoding_is_parsed_and_repository_names_are_case_insensitive():
    form = urlencode({"payload": build_push_delivery("github", "a+b/é", COMMIT, "Acme/Reviewer")[1]}).encode()
    [trigger] = parse_triggers(build_delivery("github", form, "push"))
    assert (trigger.repository, trigger.branch) == ("acme/reviewer", "a+b/é")


def test_generic_event_type_selects_the_trigger_kind():
    assert [
        (trigger.kind, trigger.branch, trigger.tenants)
        for trigger in parse_triggers(build_generic_delivery("sweep", tenants="a"))
    ] == [("sweep", "main", ["a"])] * 3
    [check] = parse_triggers(
        build_generic_delivery("check", repository=REPOSITORY_NAMES["gitlab"], branch="topic", tenants=["a"])
    )
    assert (check.kind, check.tenants) == ("check", [])
    with pytest.raises(IgnoredDeliveryError):
        parse_triggers(build_generic_delivery("prompt.updated"))
    assert parse_triggers(
        build_generic_delivery("prompt.updated"), build_settings().model_copy(update={"sweep_on": ["prompt.updated"]})
    )


def test_standard_signature_accepts_each_secret_encoding_and_rejects_an_expired_timestamp():
    key = bytes(range(24))
    for secret in (f"whsec_{b64encode(key).decode()}", b64encode(key).decode()):
        assert verify_standard_signature(secret, build_auth_headers("generic", b"{}", key), b"{}")
        assert verify_standard_signature(secret, build_auth_headers("generic", b"{}", secret), b"{}")
        assert not verify_standard_signature(
            secret, build_auth_headers("generic", b"{}", key, timestamp=time.time() - 600), b"{}"
        )
    assert not verify_standard_signature("!?!?!?!?!?!?!?!?QQ", build_auth_headers("generic", b"{}", b"A"), b"{}")


def test_public_sample_payloads_of_each_forge_are_parsed(public_data):
    def parse_sample(file, event=None, *, names):
        text = next(public_data.glob(f"webhooks/*/{file}")).read_text(encoding="utf-8")
        body = re.sub(r"https?://[^/\"]+", "http://127.0.0.1:1", text).encode()
        [trigger] = parse_triggers(build_delivery(next(iter(names)), body, event), build_settings(names, forks=True))
        return trigger.kind, trigger.branch, trigger.commit[:7], trigger.pull, trigger.fork

    github = {"github": "Codertocat/Hello-World"}
    assert parse_sample("push.with-new-branch.*", "push", names=github) == ("check", "master", "6113728", None, False)
    assert parse_sample("pull_request.opened.*", "pull_request", names=github) == (
        "check",
        "changes",
        "ec26c3e",
        2,
        False,
    )
    assert parse_sample("gitlab.push-*", names={"gitlab": "mike/diaspora"}) == (
        "check",
        "master",
        "da15608",
        None,
        False,
    )
    gitlab = {"gitlab": "gitlabhq/gitlab-test"}
    assert parse_sample("gitlab.merge-*", names=gitlab) == ("check", "ms-viewport", "da15608", 1, False)
    azure = {"azure": "Fabrikam-Fiber-Git/Fabrikam-Fiber-Git"}
    assert parse_sample("azuredevops.git.push.*", names=azure) == ("check", "main", "33b55f7", None, False)
    azure = {"azure": "Fabrikam/Fabrikam"}
    assert parse_sample("azuredevops.*.created.*", names=azure) == ("check", "mytopic", "53d54ac", 1, False)
    for file, event, names in (
        ("ping.*", "ping", github),
        ("push.payload.*", "push", github),
        ("pull_request.closed.*", "pull_request", github),
        ("azuredevops.*.updated.*", None, azure),
    ):
        with pytest.raises(IgnoredDeliveryError):
            parse_sample(file, event, names=names)


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_server_needs_only_the_webhook_secret_and_shuts_down_cleanly(project, redis_server, signal_number, exit_code):
    with Processes(project.root / "logs") as processes:
        server = ServerProcess(
            processes, project.root, redis_server.url, {"GOLDGATE_WEBHOOK_SECRET": WEBHOOK_SECRET + "\n"}
        )
        assert server.post(build_push_delivery("github", "main", COMMIT)).json["status"] == "ignored"
        assert server.post(build_generic_delivery("sweep")).json["status"] == "ignored"
        assert server.get("/api/runs").status_code == 401
        second_server = processes.start("serve", "--port", 0, cwd=project.root, env=UNREACHABLE_REDIS_ENVIRONMENT)
        second_server.assert_exit_code(2)
        assert "another server is using this directory" in second_server.output
        server.process.send_signal(signal_number)
        server.process.assert_exit_code(exit_code)
        assert "Traceback" not in server.process.output


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"GOLDGATE_WEBHOOK_SECRET": " "}, "GOLDGATE_WEBHOOK_SECRET is not set"),
        ({"READER": ""}, "READER is not set"),
        ({"READER": "short"}, "READER must have at least 16 characters"),
        ({"READER": WEBHOOK_SECRET}, "READER is the same as another token or as the webhook secret"),
    ],
)
def test_server_does_not_start_with_a_missing_short_or_reused_secret(project, variables, cause):
    project.write_config(serve={"tokens": [{"name": "reader", "env": "READER"}]})
    assert (
        cause
        in project.run_command("serve", "--port", 0, exit_code=2, env=UNREACHABLE_REDIS_ENVIRONMENT | variables).stderr
    )


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"tokens": [{"name": "a", "env": "A", "tenants": None}]}, "tenants has no value"),
        ({"tokens": [{"name": "a", "env": "A", "tenants": []}]}, "at least 1 item"),
        ({"repositories": [{"name": "a/b", "clone_url": "c", "forge": "github"}]}, "needs api_url and token_env"),
        ({"repositories": [{"name": "a/b", "clone_url": "c", "app_id": 1}]}, "a GitHub App needs forge: github"),
        ({"repositories": [{"name": "a", "clone_url": "c", "folder": "../x"}]}, "inside the repository"),
        ({"repositories": [{"name": "a", "clone_url": "c"}, {"name": "A", "clone_url": "d"}]}, "two repositories"),
    ],
)
def test_ambiguous_serve_settings_are_rejected(section, cause):
    with pytest.raises(ValueError, match=cause):
        ServeSettings.model_validate_json(json.dumps(section))
