"""Authentication as a GitHub App, for API requests and for git."""

import pytest
from aiohttp import ClientSession

from goldgate.forges import ForgeError
from goldgate.serve.forges.base import CommitStatus
from goldgate.serve.forges.factory import create_forge_client
from goldgate_worker.config.serve import Repository
from goldgate_worker.util.errors import InputError
from tests.integration.serve.deliveries import build_pull_delivery
from tests.integration.serve.forge import FakeForge
from tests.integration.serve.github_app import APP_ID, BOT_ACCOUNT_ID, format_private_key
from tests.integration.serve.stack import ENVIRONMENT

APP_SETTINGS = {"token_env": None, "app_id": APP_ID, "private_key_env": "APP_KEY"}
STATUS = CommitStatus("a" * 40, "goldgate", "success", "Fine")


@pytest.fixture
def forge():
    with FakeForge() as fake_forge:
        yield fake_forge


@pytest.fixture
async def create_client(forge, monkeypatch):
    def create_with_key(private_key):
        monkeypatch.setenv("APP_KEY", private_key)
        repository = Repository(**forge.build_repository_config("github", "unused", **APP_SETTINGS))
        return create_forge_client(session, repository)

    async with ClientSession() as session:
        yield create_with_key


@pytest.mark.parametrize(("lifetime_s", "token_count"), [(3600, 1), (600, 2)])
async def test_token_is_reused_until_it_is_close_to_expiry(forge, create_client, lifetime_s, token_count):
    forge.app.token_lifetime_s = lifetime_s
    client = create_client(format_private_key().replace("\n", "\\n"))
    for _ in range(2):
        await client.post_status(STATUS)
    assert (len(forge.statuses), len(forge.app.token_requests)) == (2, token_count)


async def test_revoked_token_is_replaced_and_the_bots_comment_is_updated(forge, create_client):
    client = create_client(format_private_key())
    await client.post_comment(1, "First")
    forge.app.revoke_tokens()
    await client.post_comment(1, "Second")
    assert [(comment.author_id, comment.edit_count) for comment in forge.comments] == [(BOT_ACCOUNT_ID, 1)]


async def test_error_that_repeats_the_credential_is_redacted(forge, create_client):
    client = create_client(format_private_key())
    for failing_path in ("/installation", STATUS.commit):
        forge.fault_injector = lambda method, path, end=failing_path: path.endswith(end) and (403, forge.requests[-1])
        with pytest.raises(ForgeError, match=r"Bearer \[redacted\]"):
            await client.post_status(STATUS)


@pytest.mark.parametrize("private_key", ["not a key", "-----BEGIN RSA PRIVATE KEY-----\nAAAA\n"])
async def test_invalid_key_is_rejected_without_being_shown(create_client, private_key):
    with pytest.raises(InputError, match=r"^APP_KEY must contain the GitHub App's unencrypted RSA private key, in PEM"):
        create_client(private_key)


def test_server_fetches_and_posts_as_the_app_and_stores_no_credential(isolated_stack):
    stack, app = isolated_stack, isolated_stack.forge.app
    stack.forge.git_directory = stack.repository.root
    config = stack.forge.build_repository_config("github", f"{stack.forge.url}/git", **APP_SETTINGS)
    stack.server_project.write_config(
        serve={"repositories": [config], "tokens": [{"name": "admin", "env": "TOKEN_0", "may": "rerun"}]}
    )
    app.is_installed = False
    stack.start_server(ENVIRONMENT | {"APP_KEY": format_private_key()})
    commit = stack.repository.push("topic", {"README.md": "Words."})
    stack.server.deliver(build_pull_delivery("github", 1, "topic", commit))
    [run] = stack.wait_until(lambda: stack.server.list_runs(state="not judged"))
    assert run["remarks"][0] == f"Not judged: the GitHub App {APP_ID} is not installed on acme/reviewer"

    app.is_installed = True
    stack.server.rerun(run["run_id"])
    stack.wait_for_comment("github", 1, "goldgate: unchanged")
    app.revoke_tokens()
    commit = stack.repository.push("topic", {"README.md": "More words."})
    stack.server.deliver(build_pull_delivery("github", 1, "topic", commit))
    assert "goldgate: unchanged" in stack.wait_for_comment("github", 1, commit[:12]).text

    stack.fleet.redis.config_set("rdbcompression", "no")
    stack.fleet.redis.save()
    directories = (stack.server_project.root / ".goldgate", stack.fleet.directory, stack.fleet.directory / "../redis")
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    assert {"book.sqlite", "dump.rdb", "serve-0.log"} <= {path.name for path in files}
    stored = b"".join(path.read_bytes() for path in files) + stack.server.get("/api/runs").text.encode()
    credentials = {header.split()[1] for _, _, header in stack.forge.requests}
    assert not [text for text in (*credentials, format_private_key().split("\n")[1]) if text.encode() in stored]
