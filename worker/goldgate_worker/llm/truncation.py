"""Detection of a prompt that a self-hosted server truncated to its context size, and then answered."""

import re
from dataclasses import replace

from goldgate_worker.llm.chat import ChatRequest
from goldgate_worker.util import TrialError

# Tokenizers split text at least between runs of Latin letters and runs of digits.
_MIN_TOKEN_PATTERN = re.compile(r"[A-Za-z]+|[0-9]{1,3}")
# No server's context is smaller, so a lower count omits cached tokens or is a placeholder.
_MIN_CONTEXT_TOKENS = 1_024
_COUNT_TOLERANCE = 0.9
# A truncated prompt has the length of the context or of half of it, give or take the few tokens that are always kept.
_CONTEXT_SIZE_STEPS = (500, 512)
_KEPT_TOKENS = 8
_PROBE_PADDING = " x1" * 32
_PROBE_REPLY_TOKENS = 16


class TruncatedPromptError(TrialError):
    """The server discarded part of the prompt and answered the rest."""

    def __init__(self, evidence: str) -> None:
        remedy = "raise its context size (OLLAMA_CONTEXT_LENGTH for Ollama)"
        super().__init__(f"the server truncated the prompt: {evidence}; {remedy}")


def check_prompt_was_read(request: ChatRequest, input_tokens: int) -> None:
    """Raise TruncatedPromptError if `input_tokens` is below what any tokenizer would count for the request."""
    if input_tokens < _MIN_CONTEXT_TOKENS:
        return
    min_tokens = sum(len(_MIN_TOKEN_PATTERN.findall(message.text)) for message in request.messages)
    if input_tokens < min_tokens * _COUNT_TOLERANCE:
        raise TruncatedPromptError(f"it read {input_tokens:,} tokens of at least {min_tokens:,}")


def is_near_context_size(input_tokens: int) -> bool:
    shifted_tokens = input_tokens + _KEPT_TOKENS
    return shifted_tokens >= _MIN_CONTEXT_TOKENS and any(
        shifted_tokens % step <= 2 * _KEPT_TOKENS for step in _CONTEXT_SIZE_STEPS
    )


def build_probe_request(request: ChatRequest) -> ChatRequest:
    """Return `request` with a longer task prompt and a minimal reply. Its count rises if the server reads it whole."""
    messages = list(request.messages)
    index = next(index for index, message in enumerate(messages) if message.role == "user")
    messages[index] = replace(messages[index], text=messages[index].text + _PROBE_PADDING)
    return replace(request, messages=messages, max_tokens=_PROBE_REPLY_TOKENS)


def check_probe_was_longer(input_tokens: int, probe_input_tokens: int) -> None:
    if abs(probe_input_tokens - input_tokens) <= _KEPT_TOKENS:
        raise TruncatedPromptError(f"it read {input_tokens:,} tokens, and no more of a longer prompt")
