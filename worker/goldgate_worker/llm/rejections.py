"""Handles rejected requests: falls back to a simpler request, or detects that every call would be rejected."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from goldgate_worker.llm.apis.base import ApiName, RequestFeatures
from goldgate_worker.llm.chat import ChatRequest, ContextOverflowError, JsonObject
from goldgate_worker.llm.error_classification import STRUCTURED_OUTPUT_PATTERN, RequestRejectedError
from goldgate_worker.util import FatalError

MIN_REPLY_TOKENS = 1_000

_STREAM_PATTERN = re.compile(r"\bstream(ing|_options)?\b", re.IGNORECASE)
_CACHE_PATTERN = re.compile(r"cache_control|prompt.cach|cachePoint", re.IGNORECASE)
_ENCRYPTED_REASONING_PATTERN = re.compile(r"encrypted.content is not supported|^include|'include'", re.I | re.MULTILINE)
_MAX_TOKENS_PATTERN = re.compile(r"max(imum)?.?(completion|output|new)?.?tokens", re.IGNORECASE)
_USE_RESPONSES_PATTERN = re.compile(r"v1/responses|Responses API")
_COMMON_WORD_PARAMS = ("text", "thinking", "reasoning", "user", "stop", "provider", "metadata")
# Request ids, offsets and token counts differ between otherwise equal errors.
_VARIABLE_WORD_PATTERN = re.compile(r"\b[^\W\d]*+\d\w*")
_MIN_REJECTED_PROMPTS, _MIN_REJECTED_PROMPTS_AFTER_SUCCESS = 3, 20


def remove_named_feature(features: RequestFeatures, request: ChatRequest, error_text: str) -> RequestFeatures | None:
    """Return `features` without the one that `error_text` names, or None if it names none that the request used."""
    if features.max_tokens_key == "max_tokens" and "max_completion_tokens" in error_text:
        return replace(features, max_tokens_key="max_completion_tokens")
    if features.cache_marker_style and _CACHE_PATTERN.search(error_text):
        return replace(features, cache_marker_style=None)
    if features.has_encrypted_reasoning and _ENCRYPTED_REASONING_PATTERN.search(error_text):
        return replace(features, has_encrypted_reasoning=False)
    # A server that cannot stream structured output names both, and only the schema affects the answer.
    if features.is_streamed and _STREAM_PATTERN.search(error_text):
        return replace(features, is_streamed=False)
    if request.schema and features.has_structured_output and STRUCTURED_OUTPUT_PATTERN.search(error_text):
        return replace(features, has_structured_output=False)
    return None


def remove_optional_features(features: RequestFeatures) -> RequestFeatures:
    return replace(features, has_structured_output=False, is_streamed=False, cache_marker_style=None)


def list_dropped_features(requested: RequestFeatures, sent: RequestFeatures, request: ChatRequest) -> list[str]:
    is_dropped = {
        "structured output": request.schema and requested.has_structured_output and not sent.has_structured_output,
        "streaming": requested.is_streamed and not sent.is_streamed,
        "prompt caching": requested.cache_marker_style and not sent.cache_marker_style,
        "encrypted reasoning": request.tools and requested.has_encrypted_reasoning and not sent.has_encrypted_reasoning,
    }
    return [name for name, value in is_dropped.items() if value]


def is_reply_limit_rejected(error: RequestRejectedError | ContextOverflowError, max_tokens: int) -> bool:
    """Return whether `error` quotes `max_tokens`, or names that parameter together with a lower limit."""
    text = (isinstance(error, RequestRejectedError) and error.error_text) or str(error)
    numbers = {int(number.replace(",", "")) for number in re.findall(r"\b\d[\d,]{3,8}\b", text)}
    has_lower_limit = any(MIN_REPLY_TOKENS <= number < max_tokens for number in numbers)
    return max_tokens // 2 >= MIN_REPLY_TOKENS and (
        max_tokens in numbers or (has_lower_limit and bool(_MAX_TOKENS_PATTERN.search(text)))
    )


def describe_config_error(error_text: str, params: JsonObject, api: ApiName) -> str | None:
    """Return the remedy for a rejection that names a setting, and so would recur on every call."""
    if api == "chat" and _USE_RESPONSES_PATTERN.search(error_text):
        return "this request needs the Responses API, so set api: responses"
    for key in params:
        # Responses names reasoning_effort as reasoning.effort. A common word counts only where it is quoted as a name.
        name = re.escape(key).replace("_", "[._]")
        pattern = rf"""['"`]{name}['"`.]|^{name}(\.|:|$)""" if key in _COMMON_WORD_PARAMS else rf"\b{name}\b"
        if re.search(pattern, error_text, re.MULTILINE):
            alternative = ", or set api: chat" if api == "responses" and "Unknown parameter" in error_text else ""
            return f"the server rejects params.{key}, so change or remove it{alternative}"
    return None


class RepeatedRejectionDetector:
    """Detects that one model rejects every call with the same error, whatever the error says."""

    def __init__(self) -> None:
        self._in_flight_calls: set[object] = set()
        self._awaited_calls: set[object] = set()
        """The calls that were in flight at the first rejection. A rejection arrives long before a reply would."""
        self._error_signature = ""
        self._rejected_prompts: set[int] = set()
        self._has_succeeded = False

    def is_repeated(self, error: RequestRejectedError) -> bool:
        return _compute_signature(error) == self._error_signature

    @contextmanager
    def track_call(self, request: ChatRequest, route_name: str) -> Iterator[None]:
        """Record the outcome of a call. Raises FatalError in place of the rejection that shows every call to fail."""
        call = object()
        self._in_flight_calls.add(call)
        try:
            try:
                yield
            finally:
                self._in_flight_calls.discard(call)
                self._awaited_calls.discard(call)
        except RequestRejectedError as error:
            if self._record_rejection(request, error):
                raise FatalError(f"{route_name}: every call fails in the same way: {error}") from None
            raise
        self._has_succeeded, self._error_signature = True, ""

    def _record_rejection(self, request: ChatRequest, error: RequestRejectedError) -> bool:
        """Return whether enough calls in a row have had this rejection."""
        if not self.is_repeated(error):
            self._error_signature, self._rejected_prompts = _compute_signature(error), set()
            self._awaited_calls = set(self._in_flight_calls)
        # The trials of one case count once, because the cause may be in that case.
        self._rejected_prompts.add(hash(next(message.text for message in request.messages if message.role == "user")))
        min_count = _MIN_REJECTED_PROMPTS_AFTER_SUCCESS if self._has_succeeded else _MIN_REJECTED_PROMPTS
        return len(self._rejected_prompts) >= min_count and not self._awaited_calls


def _compute_signature(error: RequestRejectedError) -> str:
    return _VARIABLE_WORD_PATTERN.sub("", str(error))
