"""Sends requests from this process, with one SDK client per base URL and API key."""

import sys
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from goldgate_worker.config import PROVIDERS
from goldgate_worker.util import FatalError, TransientError, TrialError, import_with_lazy_exports, to_single_line
lazy from goldgate_worker.llm.connection import ProviderConnection, redact_response_text
lazy from goldgate_worker.llm.sdk.transport import SdkClient


class HttpResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    content: bytes


def load_sdk(provider: str) -> ModuleType:
    """Import the adapter module of `provider`, which imports its SDK."""
    if (package := PROVIDERS[provider].sdk) not in sys.modules:
        import_with_lazy_exports(package)
    return import_module(f"{__package__}.{package}")


def build_sign_in_error(connection: ProviderConnection, error: Exception) -> TrialError:
    """Return the error for a failure to create a client or to obtain a cloud platform's credentials."""
    cause = to_single_line(redact_response_text(str(error), connection.list_secrets()), 300)
    if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
        extra = PROVIDERS[connection.provider].extra
        return FatalError(f"signing in to {connection.provider} needs goldgate's `{extra}` extra; install it ({cause})")
    # These are google-auth's and azure-core's names for a token server that cannot be reached.
    is_network_error = type(error).__name__ in ("TransportError", "ServiceRequestError", "ServiceResponseError")
    return (TransientError if is_network_error else FatalError)(f"cannot sign in to {connection.provider}: {cause}")


class RequestSender:
    def __init__(self) -> None:
        self._clients: dict[ProviderConnection, SdkClient] = {}
        self._fatal_errors: dict[ProviderConnection, str] = {}

    async def open(self, connection: ProviderConnection) -> None:
        """Create the SDK client for `connection`.

        Call this before `post`, so that importing the SDK counts towards no call's timeout or latency and occupies no
        rate-limit permit. Raises FatalError if a setting or a package that the client needs is missing.
        """
        # Looking for absent credentials can take seconds, so it is done once.
        if cause := self._fatal_errors.get(connection):
            raise FatalError(cause)
        if connection not in self._clients:
            try:
                self._clients[connection] = load_sdk(connection.provider).create_client(connection)
            except Exception as error:
                if isinstance(sign_in_error := build_sign_in_error(connection, error), FatalError):
                    self._fatal_errors[connection] = str(sign_in_error)
                raise sign_in_error from None

    async def post(self, connection: ProviderConnection, content: bytes) -> HttpResponse:
        """Send one request, and return a response of any status. Raises TransientError if there is no response."""
        return await self._clients[connection].post(content)

    async def aclose(self) -> None:
        clients, self._clients, self._fatal_errors = self._clients, {}, {}
        for client in clients.values():
            await client.aclose()
