"""The HTTP server that serves one pull request on loopback for the duration of one review."""

import base64
import json
import re
import secrets
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from anyio import CancelScope, Lock, to_thread

from goldgate_worker.config import ForgeName
from goldgate_worker.reviewers.fake_forge.api import ForgeApi, ForgeHttpError, ForgeRequest, ForgeResponse, ForgeRoute
from goldgate_worker.reviewers.fake_forge.azure import AzureApi
from goldgate_worker.reviewers.fake_forge.git_http import build_git_routes
from goldgate_worker.reviewers.fake_forge.github import GitHubApi
from goldgate_worker.reviewers.fake_forge.gitlab import GitLabApi
from goldgate_worker.reviewers.fake_forge.pull_request import FULL_NAME, PULL_NUMBER, FakePullRequest
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.reviewers.summaries.review import ReviewOutcome, read_review
from goldgate_worker.util import MB, InputError, TrialError, UnusableReplyError, describe_error

MAX_POSTED_BYTES = 32 * MB
MAX_LISTED_CALLS = 50

_WRITE_METHODS = ("POST", "PUT", "PATCH")
# A review on GitHub, a vote on Azure DevOps, and an approval on GitLab.
_REVIEW_PATH = re.compile(r"/(reviews|reviewers|approve)(/|$)", re.IGNORECASE)
_COMMENT_PATH = re.compile(
    r"/(comments|reviews|threads|discussions|(draft_)?notes|check-runs|graphql)(/|$)", re.IGNORECASE
)
_NO_SUCH_ENDPOINT = "no such endpoint"
_API_CLASSES: dict[ForgeName, Callable[[FakePullRequest, str], ForgeApi]] = {
    "github": GitHubApi,
    "gitlab": GitLabApi,
    "azure": AzureApi,
}


class _GraphQlQueryError(ForgeHttpError):
    """Rejects a GraphQL query, which is a read although its method is POST."""


class FakeForge:
    def __init__(self, kind: ForgeName, pull_request: FakePullRequest, origin: str) -> None:
        self._kind, self._pull_request = kind, pull_request
        self._api = _API_CLASSES[kind](pull_request, origin)
        self._routes = [*self._api.build_routes(), *build_git_routes(pull_request.git)]
        self._origin = origin
        # Other local users can reach loopback too, and a late comment must not be attributed to another trial.
        self.token = secrets.token_hex(20)
        self._handler_lock = Lock()
        self._has_authenticated = False
        self._posted_bytes = 0
        self._last_rejection: str | None = None
        self._rejected_write: str | None = None
        self._rejected_comment: str | None = None
        self._ends_in_unknown_endpoint = False
        self._call_count = 0
        self._first_calls: list[str] = []
        self._last_calls: deque[str] = deque(maxlen=MAX_LISTED_CALLS // 2)
        self.has_submitted_review = False

    def build_payload(self) -> dict[str, Any]:
        """Build the `forge` object of the request that is sent to the reviewer."""
        connection_fields = {"kind": self._kind, **self._api.urls._asdict(), "token": self.token}
        return connection_fields | {
            "repository": FULL_NAME,
            "number": PULL_NUMBER,
            "event": self._api.build_webhook_event(),
        }

    def build_environment(self) -> dict[str, str]:
        api_url, pull_url, clone_url = self._api.urls
        forge_variables = {
            "FORGE": self._kind,
            "FORGE_URL": api_url,
            "PULL_URL": pull_url,
            "CLONE_URL": clone_url,
            "FORGE_TOKEN": self.token,
        }
        return self._api.build_ci_variables(self.token) | {
            f"GOLDGATE_{name}": value for name, value in forge_variables.items()
        }

    def read_review(self, *, counts_summaries: bool = False) -> ReviewOutcome:
        """Return the findings that the reviewer posted.

        Raises TrialError if there is none and the requests show that the reviewer did not finish: it never
        authenticated, a comment was rejected, or it stopped after another rejection without stating a result.
        """
        if not self._has_authenticated:
            raise TrialError(
                "the reviewer never called the fake forge with its token; check that it uses the forge's URL"
            )
        if self._posted_bytes > MAX_POSTED_BYTES:
            raise UnusableReplyError(f"the reviewer posted more than the limit of {MAX_POSTED_BYTES // MB} MB")
        paths = PathIndex(self._pull_request.files.values(), self._pull_request.head.tree.blobs, FULL_NAME)
        outcome = read_review(self._api.collect_review(), paths, counts_summaries=counts_summaries)
        rejection = self._rejected_comment
        if not (outcome.has_summary or self.has_submitted_review):
            rejection = self._last_rejection if self._ends_in_unknown_endpoint else self._rejected_write
        if rejection and not outcome.findings:
            raise TrialError(f"the reviewer left no finding, and the fake forge refused {rejection}")
        return outcome

    def append_last_rejection(self, message: str) -> str:
        """Append the last rejected request to an error `message`, since it is the likely cause."""
        if self._last_rejection is None or self._last_rejection in message:
            return message
        return f"{message} (the fake forge refused {self._last_rejection})"

    def list_calls(self) -> list[str]:
        """List the first and the last calls as `STATUS METHOD PATH`. The caller redacts and truncates each."""
        omitted_count = self._call_count - len(self._first_calls) - len(self._last_calls)
        omission_marker = [f"({omitted_count:,} omitted)"] if omitted_count else []
        return [*self._first_calls, *omission_marker, *self._last_calls]

    async def handle_request(self, request: web.Request) -> web.Response:
        call_summary = f"{request.method} {request.rel_url.raw_path}"
        try:
            response = _build_response(await self._dispatch_request(request))
        except Exception as error:
            # A write that fails for any reason is a lost comment, and must not be mistaken for a clean review.
            status, cause = (
                (error.status, str(error)) if isinstance(error, ForgeHttpError) else (500, describe_error(error))
            )
            # Git sends its credentials only in response to a challenge.
            challenge_headers = {"WWW-Authenticate": 'Basic realm="forge"'} if status == 401 else {}
            response = _build_response(ForgeResponse({"message": cause}, status, challenge_headers))
            self._last_rejection = call_summary = f"{call_summary}: {cause}"
            if request.method in _WRITE_METHODS and not isinstance(error, _GraphQlQueryError):
                self._rejected_write = call_summary
                if _COMMENT_PATH.search(request.path):
                    self._rejected_comment = call_summary
            self._ends_in_unknown_endpoint = cause == _NO_SUCH_ENDPOINT
        else:
            self._ends_in_unknown_endpoint = False
            self.has_submitted_review |= request.method in _WRITE_METHODS and bool(_REVIEW_PATH.search(request.path))
        self._call_count += 1
        calls = self._first_calls if self._call_count <= MAX_LISTED_CALLS // 2 else self._last_calls
        calls.append(f"{response.status} {call_summary}")
        return response

    async def _dispatch_request(self, request: web.Request) -> ForgeResponse:
        gitlab_token = request.headers.get("Private-Token") or request.headers.get("Job-Token", "")
        if not any(map(self._has_valid_token, (request.headers.get("Authorization", ""), f"Bearer {gitlab_token}"))):
            raise ForgeHttpError(401, "Bad credentials")
        self._has_authenticated = True
        content = await self._read_body(request)
        if request.path.endswith("/graphql") and b"mutation" not in content:
            raise _GraphQlQueryError(404, _NO_SUCH_ENDPOINT)
        route, path_params = self._match_route(request.method, re.sub("/+", "/", request.path).rstrip("/"))
        query = {name.lower(): value for name, value in request.query.items()}
        forge_request = ForgeRequest(
            self._origin + request.rel_url.raw_path,
            path_params,
            query,
            request.headers.get("Accept", ""),
            content,
            request.headers.get("Content-Type", ""),
            request.rel_url.raw_query_string,
        )
        try:
            async with self._handler_lock:
                result = await to_thread.run_sync(route.handler, forge_request)
        except InputError as error:
            raise ForgeHttpError(422 if self._kind == "github" else 400, str(error)) from error
        return result if isinstance(result, ForgeResponse) else ForgeResponse(result)

    async def _read_body(self, request: web.Request) -> bytes:
        content = bytearray()
        async for chunk in request.content.iter_any():
            content += chunk
            self._posted_bytes += len(chunk)
            if self._posted_bytes > MAX_POSTED_BYTES:
                raise ForgeHttpError(413, f"posted data exceeds the limit of {MAX_POSTED_BYTES} bytes")
        return bytes(content)

    def _match_route(self, method: str, path: str) -> tuple[ForgeRoute, dict[str, str]]:
        for route in self._routes:
            if ("GET" if method == "HEAD" else method) in route.methods.split() and (
                match := re.fullmatch(route.pattern, path, re.IGNORECASE)
            ):
                return route, match.groupdict("")
        raise ForgeHttpError(404, _NO_SUCH_ENDPOINT)

    def _has_valid_token(self, authorization: str) -> bool:
        scheme, _, credentials = authorization.partition(" ")
        candidates = [credentials.strip().encode(errors="replace")]
        if scheme.lower() == "basic":
            with suppress(ValueError):
                candidates = base64.b64decode(credentials).split(b":", 1)
        return any(secrets.compare_digest(candidate, self.token.encode()) for candidate in candidates)


def _build_response(response: ForgeResponse) -> web.Response:
    if isinstance(response.body, bytes):
        return web.Response(body=response.body, status=response.status, headers=response.headers)
    # python-gitlab does not recognize the media type if it has a charset.
    headers = {"Content-Type": "application/json", **response.headers}
    return web.Response(body=json.dumps(response.body).encode(), status=response.status, headers=headers)


@asynccontextmanager
async def serve_fake_forge(kind: ForgeName, checkout: Path, title: str, description: str) -> AsyncIterator[FakeForge]:
    """Serve the pull request in `checkout` on a free loopback port until the context exits."""
    ref_namespace = "merge-requests" if kind == "gitlab" else "pull"
    pull_request = await to_thread.run_sync(FakePullRequest, checkout, title, description, ref_namespace)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        forge = FakeForge(kind, pull_request, f"http://127.0.0.1:{listener.getsockname()[1]}")
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", forge.handle_request)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield forge
        finally:
            with CancelScope(shield=True):
                await runner.cleanup()
