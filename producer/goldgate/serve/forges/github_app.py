"""The GitHub client that authenticates as an installation of a GitHub App."""

import asyncio
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, override
from urllib.parse import quote

import jwt
from aiohttp import ClientSession

from goldgate.forges import ForgeApi, ForgeError
from goldgate.serve.forges.github import GitHubClient
from goldgate_worker.config import Repository
from goldgate_worker.util import InputError

INSTALLATION_PERMISSIONS = {"contents": "read", "pull_requests": "write", "statuses": "write"}
MIN_TOKEN_VALIDITY_S = 35 * 60
"""A token lasts an hour, and must outlast the planner process that receives it."""

# GitHub rejects a JWT that was issued in the future, or that expires more than ten minutes from now.
_JWT_CLOCK_SKEW_S, _JWT_LIFETIME_S = 60, 540


class GitHubAppClient(GitHubClient):
    """Exchange the App's JWT for an installation token that is limited to one repository, and keep it fresh."""

    def __init__(self, session: ClientSession, repository: Repository, private_key: str) -> None:
        """Raises InputError if `private_key` cannot sign a JWT."""
        super().__init__(session, repository, "")
        self._expires_at, self._token_lock = 0.0, asyncio.Lock()
        try:
            # An environment file cannot always hold line breaks.
            self._private_key = jwt.Key.load(private_key.replace("\\n", "\n"), "RS256")
            self._sign_jwt()
        except jwt.PyJWTError, ValueError, TypeError, AttributeError:
            raise InputError(
                f"{repository.private_key_env} must contain the GitHub App's unencrypted RSA private key, in PEM format"
            ) from None

    @override
    async def fetch_token(self) -> str:
        async with self._token_lock:
            if not self._token or time.time() > self._expires_at - MIN_TOKEN_VALIDITY_S:
                installation_id = int((await self._fetch_installation())["id"])
                response = await self._create_app_api().send_request(
                    "POST",
                    f"app/installations/{installation_id}/access_tokens",
                    {"repositories": [self.repository.name.partition("/")[2]], "permissions": INSTALLATION_PERMISSIONS},
                )
                self._expires_at = datetime.fromisoformat(response["expires_at"]).timestamp()
                self._token = str(response["token"])
            return self._token

    def discard_token(self) -> None:
        self._expires_at = 0

    @override
    async def fetch_response(
        self, method: str, path: str, body: Mapping[str, object] | None = None
    ) -> tuple[Any, Mapping[str, str]]:
        """Send the request, and repeat it once with a new token if the cached one was revoked."""
        try:
            return await super().fetch_response(method, path, body)
        except ForgeError as error:
            if error.status_code != 401:
                raise
        self.discard_token()
        return await super().fetch_response(method, path, body)

    @override
    async def fetch_account_id(self) -> object:
        """Return the id of the App's bot user. An installation token cannot call `GET /user`."""
        login = f"{(await self._fetch_installation())['app_slug']}[bot]"
        return (await self.send_request("GET", f"users/{quote(login, safe='')}"))["id"]

    async def _fetch_installation(self) -> Any:
        """Return the repository's installation. It is not cached, because reinstalling the App changes its id."""
        try:
            return await self._create_app_api().send_request("GET", f"{self.repository_path}/installation")
        except ForgeError as error:
            if error.status_code != 404:
                raise
            raise ForgeError(
                f"the GitHub App {self.repository.app_id} is not installed on {self.repository.name}", status_code=404
            ) from None

    def _create_app_api(self) -> ForgeApi:
        return ForgeApi(self._session, "github", self._api_url, self.repository.name, self._sign_jwt())

    def _sign_jwt(self) -> str:
        now = int(time.time())
        claims = {"iss": str(self.repository.app_id), "iat": now - _JWT_CLOCK_SKEW_S, "exp": now + _JWT_LIFETIME_S}
        return jwt.encode(claims, self._private_key, "RS256")
