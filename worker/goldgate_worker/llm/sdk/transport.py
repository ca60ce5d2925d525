"""The HTTP settings of both SDKs: no retries, no redirects, a limit on the response size, and stream decoding."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast, override
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2

from goldgate_worker.config import PROVIDERS
from goldgate_worker.gateway import LostReplyError
from goldgate_worker.llm.apis import MODEL_APIS
from goldgate_worker.llm.connection import ProviderConnection, is_loopback_url, redact_response_text
from goldgate_worker.llm.sdk.event_stream import EventStreamDecoder
from goldgate_worker.llm.sdk.sender import HttpResponse, build_sign_in_error
from goldgate_worker.util import MB, TransientError, TrialError, to_single_line

if TYPE_CHECKING:
    import anthropic
    import openai

MAX_REPLY_BYTES = 32 * MB
# A stream wraps each token in an event of about 300 bytes.
_STREAM_SIZE_RATIO = 4
CONNECT_TIMEOUT_S = 5
# High enough that the pool never queues a call at any concurrency. Connections are opened on demand.
MAX_CONNECTIONS = 20_000

_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S)
_TIMEOUT_EXTENSION = {"timeout": _TIMEOUT.as_dict()}
REQUEST_OPTIONS: Any = {"max_retries": 0, "timeout": _TIMEOUT, "headers": {}, "params": {}}
"""The gateway owns retries and timeouts. For each omitted option, an SDK makes a deep copy of its default."""


class HttpClient(httpx2.AsyncClient):
    """A mixin that must precede the SDK's aiohttp client in a subclass's bases."""

    def __init__(self, connection: ProviderConnection) -> None:
        self._api, url = MODEL_APIS[connection.api], connection.base_url or ""
        host = httpx2.URL(url).host
        super().__init__(
            # A mount of None exempts the host from the environment's proxy.
            mounts={f"all://{f'[{host}]' if ':' in host else host}": None} if is_loopback_url(url) else None,
            limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=15),
            # A redirect would send the API key to an address that is not in the config.
            follow_redirects=False,
            event_hooks={"response": [] if connection.is_batch else [self._wrap_response_stream]},
        )
        self._accept_encoding = self.headers["accept-encoding"]

    @override
    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        """Build a request without merging this client's defaults.

        The SDK's request is already complete, and the merge costs more than building the request.
        """
        request_options = {name: options.get(name) for name in ("params", "headers", "content", "data", "files")}
        request = httpx2.Request(method, url, **request_options, extensions=_TIMEOUT_EXTENSION)
        request.headers.setdefault("accept-encoding", self._accept_encoding)
        return request

    async def _wrap_response_stream(self, response: httpx2.Response) -> None:
        """Enforce MAX_REPLY_BYTES and decode events. This hook runs before the SDK reads the body without a limit."""
        headers = response.headers
        content_length = headers.get("content-length", "")
        is_event_stream = response.is_success and "text/event-stream" in headers.get("content-type", "")
        is_bounded = content_length.isdecimal() and int(content_length) <= MAX_REPLY_BYTES
        is_compressed = "content-encoding" in headers
        if is_event_stream or is_compressed or not is_bounded:
            stream = cast("httpx2.AsyncByteStream", response.stream)
            if is_compressed:
                # The limit applies to the decompressed size, so decompression moves inside the limited stream.
                stream = _DecompressedStream(httpx2.Response(response.status_code, headers=headers, stream=stream))
                del headers["content-encoding"]
            decoder = EventStreamDecoder(self._api.Assembler()) if is_event_stream else None
            response.stream = _ResponseStream(stream, decoder)


def build_client_options(connection: ProviderConnection, http_client: HttpClient) -> dict[str, Any]:
    url_parts = urlsplit(connection.base_url or "")
    return {
        "base_url": url_parts._replace(query="", fragment="").geturl() or None,
        "default_query": dict(parse_qsl(url_parts.query)),
        "http_client": http_client,
    }


@dataclass
class SdkClient:
    """Posts pre-encoded request bodies through either SDK."""

    client: openai.AsyncOpenAI | anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock
    connection: ProviderConnection
    status_error: type[openai.APIStatusError | anthropic.APIStatusError]
    connection_error: type[Exception]
    options: Any = field(default_factory=REQUEST_OPTIONS.copy, kw_only=True)

    def __post_init__(self) -> None:
        self._url = str(self.client.base_url).rstrip("/") + MODEL_APIS[self.connection.api].PATH
        self._is_cloud = PROVIDERS[self.connection.provider].is_cloud

    async def post(self, content: bytes) -> HttpResponse:
        try:
            response = await self.send_request(content)
        except self.status_error as error:
            response = error.response
        except (self.connection_error, aiohttp.ClientError, httpx2.TransportError) as error:
            raise _classify_connection_error(error) from None
        except Exception as error:
            if isinstance(error, TrialError) or not self._is_cloud:
                raise
            # Each platform's sign-in library has its own exception types.
            raise build_sign_in_error(self.connection, error) from None
        body = _redact_access_tokens(response) if self._is_cloud else response.content
        return HttpResponse(response.status_code, dict(response.headers.multi_items()), body)

    async def send_request(self, content: bytes) -> httpx2.Response:
        # The untyped API is used because the typed one spends more time on validation and models than on the call.
        return await self.client.post(self._url, cast_to=httpx2.Response, content=content, options=self.options)

    async def aclose(self) -> None:
        await self.client.close()


def _redact_access_tokens(response: httpx2.Response) -> bytes:
    """Return the body without the tokens that the SDK signed in with. AWS quotes one in a signature error."""
    headers = response.request.headers
    tokens = [headers.get("authorization", "").removeprefix("Bearer "), headers.get("x-amz-security-token", "")]
    return redact_response_text(response.content.decode(errors="replace"), tokens, is_reply=True).encode()


def _classify_connection_error(error: BaseException) -> TransientError:
    """Classify a connection failure by its root cause.

    The SDKs report every such failure as a connection error or a timeout. Only the transport's error shows whether the
    request was sent.
    """
    while error.__cause__ and not isinstance(error, aiohttp.ClientError | LostReplyError):
        error = error.__cause__
    if isinstance(error, LostReplyError):
        return error
    if isinstance(error, aiohttp.ClientConnectorError):
        return TransientError(to_single_line(re.sub(r" ssl:(<.*?>|\w+)", "", str(error)), 200))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return TransientError(f"the connection attempt timed out after {CONNECT_TIMEOUT_S} s")
    return LostReplyError(f"the connection was lost before the reply was complete ({type(error).__name__})")


class _DecompressedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    @override
    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_bytes()

    @override
    async def aclose(self) -> None:
        await self._response.aclose()


class _ResponseStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, decoder: EventStreamDecoder | None) -> None:
        self._stream, self._decoder = stream, decoder

    @override
    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder = self._decoder
        remaining_bytes = max_bytes = MAX_REPLY_BYTES * (_STREAM_SIZE_RATIO if decoder else 1)
        async with aclosing(cast("AsyncGenerator[bytes]", aiter(self._stream))) as chunks:
            async for chunk in chunks:
                if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
                    raise LostReplyError(f"the reply exceeds the limit of {max_bytes // MB} MB")
                if decoder:
                    decoder.add_chunk(chunk)
                else:
                    yield chunk
        if decoder:
            yield decoder.build_body()

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()
