"""Authenticate a request by its bearer token, or by the session cookie that a browser gets in exchange for a token."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass, field

from fastapi import Request

from goldgate.serve.environment import read_secret
from goldgate.serve.sessions import SessionStore
from goldgate.serve.webhooks.signatures import compare_secrets, get_header_bytes
from goldgate_worker.config import Token
from goldgate_worker.util import InputError

SESSION_COOKIE_NAME = "goldgate"
SESSION_LIFETIME_S = 12 * 3600
MIN_TOKEN_CHARACTERS = 16


@dataclass(frozen=True, slots=True)
class Principal:
    """An authenticated client: its token's settings and secret value."""

    token: Token
    token_value: bytes = field(repr=False)

    def filter_visible_tenants(self, tenants: Iterable[str]) -> list[str]:
        return [name for name in tenants if self.token.tenants is None or name in self.token.tenants]

    @property
    def has_all_tenants(self) -> bool:
        return self.token.tenants is None

    @property
    def can_rerun(self) -> bool:
        return self.token.may in ("rerun", "accept")

    @property
    def csrf_token(self) -> str:
        """The CSRF token that each form includes, and that another origin cannot read."""
        return self._sign_text("form")

    def sign_session(self, session_id: str) -> str:
        """Return a session's cookie value. It does not contain the token, and is invalid once the token changes."""
        return f"{session_id}.{self._sign_text(f'session {session_id}')}"

    def _sign_text(self, text: str) -> str:
        return hmac.digest(self.token_value, text.encode(), "sha256").hex()


class Authenticator:
    def __init__(self, tokens: list[Token], webhook_secret: str) -> None:
        self._principals: list[Principal] = []
        used_secrets = {webhook_secret}
        for token in tokens:
            value = read_secret(token.env, f"the token {token.name!r} of serve.tokens")
            if len(value) < MIN_TOKEN_CHARACTERS:
                raise InputError(f"{token.env} must have at least {MIN_TOKEN_CHARACTERS} characters")
            if value in used_secrets:
                raise InputError(f"{token.env} is the same as another token or as the webhook secret")
            used_secrets.add(value)
            self._principals.append(Principal(token, value.encode()))

    def authenticate_request(self, request: Request, sessions: SessionStore) -> Principal | None:
        scheme, _, credential = get_header_bytes(request.headers, "authorization").partition(b" ")
        if scheme.lower() == b"bearer":
            return self.authenticate_token(credential)
        return self._authenticate_session(request, sessions)

    def authenticate_token(self, credential: bytes) -> Principal | None:
        """Return the principal that has this token, or None.

        Every token is compared, so that timing does not reveal which one matched.
        """
        matches = [
            principal for principal in self._principals if compare_secrets(credential.strip(), principal.token_value)
        ]
        return matches[0] if matches else None

    def _authenticate_session(self, request: Request, sessions: SessionStore) -> Principal | None:
        session_id, cookie = get_session_id(request), request.cookies.get(SESSION_COOKIE_NAME, "").encode()
        matches = [
            principal
            for principal in self._principals
            if compare_secrets(cookie, principal.sign_session(session_id).encode())
        ]
        return matches[0] if matches and sessions.is_active(session_id) else None


def get_session_id(request: Request) -> str:
    return request.cookies.get(SESSION_COOKIE_NAME, "").partition(".")[0]
