"""GitHub's rules for an App: its JWT, its installation tokens, and git over HTTP with such a token."""

import os
import subprocess
import time
from base64 import b64decode
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from secrets import token_hex

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

APP_ID, APP_SLUG, INSTALLATION_ID, BOT_ACCOUNT_ID = "Iv23liExample", "acme-gate", 31, 41
GRANTED_PERMISSIONS = {"contents": "read", "pull_requests": "write", "statuses": "write", "merge_queues": "read"}


@cache
def generate_private_key():
    return rsa.generate_private_key(65537, 2048)


def format_private_key():
    """Return the key in PKCS #1, the format that GitHub issues."""
    pem, pkcs1 = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return generate_private_key().private_bytes(pem, pkcs1, serialization.NoEncryption()).decode()


@dataclass
class FakeGitHubApp:
    is_installed: bool = True
    token_lifetime_s: float = 3600
    expiry_times: dict = field(default_factory=dict)
    """When each installation token that was issued expires."""
    token_requests: list = field(default_factory=list)

    def is_valid_token(self, token):
        return self.expiry_times.get(token, 0) > time.time()

    def revoke_tokens(self):
        self.expiry_times = dict.fromkeys(self.expiry_times, 0)

    def handle_request(self, method, path, credential, body):
        """Return the response of an endpoint that takes the App's JWT, or None for another endpoint."""
        is_lookup = (method, path) == ("GET", "/github/repos/acme/reviewer/installation")
        if not is_lookup and (method, path) != ("POST", f"/github/app/installations/{INSTALLATION_ID}/access_tokens"):
            return None
        try:
            options = {"require": ["iat", "exp"]}
            claims = jwt.decode(
                credential,
                jwt.Key.load(generate_private_key().public_key(), "RS256"),
                ["RS256"],
                options,
                issuer=APP_ID,
            )
        except jwt.PyJWTError:
            return 401, {"message": "A JSON web token could not be decoded"}
        if claims["exp"] > time.time() + 600:
            return 401, {"message": "'Expiration time' claim ('exp') is too far in the future"}
        if not self.is_installed:
            return 404, {"message": "Not Found"}
        if is_lookup:
            return 200, {"id": INSTALLATION_ID, "app_slug": APP_SLUG}
        if body["repositories"] != ["reviewer"] or not body["permissions"].items() <= GRANTED_PERMISSIONS.items():
            return 422, {"message": "The repositories or permissions requested are not granted to this installation."}
        self.token_requests.append(body)
        self.expiry_times[token := f"ghs_{token_hex()}"] = expires_at = time.time() + self.token_lifetime_s
        return 201, {"token": token, "expires_at": f"{datetime.fromtimestamp(expires_at, UTC):%Y-%m-%dT%H:%M:%SZ}"}

    def serve_git(self, repository_directory, handler, url, body):
        """Return the status code, content and headers of a request to /git/..., from `git http-backend`."""
        credentials = b64decode(handler.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if not self.is_valid_token(credentials.removeprefix("x-access-token:")):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(repository_directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": handler.headers.get("git-protocol", ""),
            "PATH_INFO": url.path.removeprefix("/git"),
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": handler.command,
            "CONTENT_TYPE": handler.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": handler.headers.get("content-encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True).stdout
        header_lines, _, content = output.partition(b"\r\n\r\n")
        return 200, content, dict(line.split(": ", 1) for line in header_lines.decode().splitlines())
