"""The interface that each API's module implements, and the types that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from goldgate_worker.domain import is_token_count
from goldgate_worker.llm.chat import ChatRequest, JsonObject, Message, StopReason

type ApiName = Literal["chat", "responses", "messages"]
type CacheMarkerStyle = Literal["anthropic", "openai"]


class TokenCounts(NamedTuple):
    input_tokens: int
    """Includes the tokens read from and written to the provider's prompt cache."""
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Completion(NamedTuple):
    message: Message
    stop_reason: StopReason
    token_counts: TokenCounts | None
    """None if the usage is absent or invalid. The budget then charges the call's whole reservation."""
    refusal_reason: str = ""


class GenerationError(Exception):
    """A response with status 200 reports an error in place of a reply."""

    def __init__(self, error: object) -> None:
        self.error = error
        """The provider's error object."""


@dataclass(frozen=True, slots=True)
class RequestFeatures:
    """The optional parts of a request. A server that rejects one is sent the request without it."""

    has_structured_output: bool = True
    is_streamed: bool = False
    cache_marker_style: CacheMarkerStyle | None = None
    has_encrypted_reasoning: bool = True
    """Responses only."""
    max_tokens_key: str = "max_tokens"
    """Chat Completions only."""


class StreamAssembler(Protocol):
    """Rebuilds the body of an unstreamed response from the events of a streamed one."""

    def add_event(self, event: JsonObject) -> None: ...

    def build_response(self) -> JsonObject | None:
        """Return the response body, or None if the stream ended before its final event."""


class ModelApi(Protocol):
    """A module of this package. Its parsers raise one of MALFORMED_REPLY_ERRORS for a body of the wrong shape."""

    @property
    def PATH(self) -> str:
        """The endpoint's path, relative to the SDK client's base URL."""

    @property
    def Assembler(self) -> Callable[[], StreamAssembler]: ...

    def build_request_body(
        self, request: ChatRequest, model_name: str, max_tokens: int, params: JsonObject, features: RequestFeatures
    ) -> JsonObject: ...

    def parse_response(self, response: JsonObject) -> Completion:
        """Parse a response body. Raises GenerationError if it reports that the reply failed."""


MALFORMED_REPLY_ERRORS = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def read_token_count(usage: object, key: str, default: int | None = None) -> int | None:
    """Return `usage[key]`, `default` if it is absent or null, or None if it is not a possible token count."""
    value = usage.get(key) if isinstance(usage, dict) else None
    if value is None:
        return default
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if is_token_count(value) else None


def parse_openai_usage(usage: Any, input_key: str, output_key: str) -> TokenCounts | None:
    """Parse the `usage` of either OpenAI API, which differ only in the names `input_key` and `output_key`."""
    if (input_tokens := read_token_count(usage, input_key)) is None:
        return None
    output_tokens = read_token_count(usage, output_key)
    total_tokens = read_token_count(usage, "total_tokens") or 0
    reasoning_tokens = read_token_count(usage.get(f"{output_key}_details"), "reasoning_tokens") or 0
    # OpenAI includes reasoning in the output tokens. Gemini and xAI bill it too, but include it only in total_tokens.
    if total_tokens > input_tokens:
        output_tokens = max(output_tokens or 0, total_tokens - input_tokens)
    if output_tokens is None:
        return None
    if reasoning_tokens > output_tokens:
        output_tokens += reasoning_tokens
    details = usage.get(f"{input_key}_details")
    cache_read = read_token_count(details, "cached_tokens") or 0
    # LiteLLM reports Claude's cache writes under Anthropic's name.
    cache_write = (
        read_token_count(details, "cache_write_tokens") or read_token_count(usage, "cache_creation_input_tokens") or 0
    )
    # An impossible cache count gets no discount.
    return TokenCounts(
        input_tokens, output_tokens, cache_read if cache_read <= input_tokens else 0, min(cache_write, input_tokens)
    )
