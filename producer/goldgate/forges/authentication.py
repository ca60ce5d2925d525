"""The request headers by which each forge authenticates a token."""

from base64 import b64encode

from goldgate_worker.config import ForgeName


def format_basic_authorization(token: str, user_name: str = "x-access-token") -> str:
    """Return a Basic Authorization header value. Every forge accepts a token as the password of `x-access-token`."""
    return f"Basic {b64encode(f'{user_name}:{token}'.encode()).decode()}"


def build_request_headers(forge: ForgeName, token: str | None) -> dict[str, str]:
    """Return the headers of an API request. Without a token, the request is anonymous."""
    match forge:
        case "github":
            headers = {"Accept": "application/vnd.github+json", "User-Agent": "goldgate"}
            return headers | ({"Authorization": f"Bearer {token}"} if token else {})
        case "gitlab":
            return {"PRIVATE-TOKEN": token} if token else {}
        case "azure":
            headers = {"Accept": "application/json"}
            return headers | ({"Authorization": format_basic_authorization(token)} if token else {})
