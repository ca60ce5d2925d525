"""Recognition of error records in the log of a program that kept running and exited 0."""

import re

from goldgate_worker.reviewers.external.stack_traces import strip_color_codes

_MAX_LINE_LENGTH = 1_000

_CANDIDATE_LINE = re.compile(
    r"^(?=[^\n]{0,1000}?(?:error|fatal|critical|traceback|unauthorized))[^\n]*", re.IGNORECASE | re.MULTILINE
)
_ERROR_RECORD = re.compile(
    # The level follows at most a timestamp and a logger's name.
    r"^(?:(?!\b(?:DEBUG|INFO|WARN))[^\"'=]){0,60}?(?<![\w.-])(?:ERROR|CRITICAL|FATAL)(?![\w.-])"
    r"|\"(?:level|levelname|severity)\": ?(?:\{[^{}]{0,80})?\"(?i:error|critical|fatal)\"|\blevel=(?i:error|fatal)\b"
    r"|^\W{0,4}(?:[\w.]*Error|error|fatal)(?::|\]) ?\S|^Traceback \(most recent call last\):"
)
_UNAUTHORIZED = re.compile(r"\b401\W{1,4}Unauthorized\b")
_MODEL_FAILURE = re.compile(
    r"\b(?:llm|model|completion|inference|prediction|openai|anthropic)\b[^\n]{0,40}\bfail"
    r"|\b(?:Authentication|RateLimit|APIConnection|APITimeout)Error\b"
    r"|\b(?:incorrect|invalid)[ _](?:x-)?api[ _-]key\b|\binsufficient_quota\b",
    re.IGNORECASE,
)


def find_logged_error(log: str, quoted_text: str, *, only_model_failures: bool) -> str | None:
    """Return the last error record of `log`, or None if it has none.

    A line that occurs in `quoted_text` is skipped, because a reviewer may log the diff or the prompt.
    """
    quoted_lines = {_strip_line_prefix(line) for line in quoted_text.splitlines()}
    patterns = [_ERROR_RECORD] if _UNAUTHORIZED.search(quoted_text) else [_ERROR_RECORD, _UNAUTHORIZED]
    for line in reversed(_CANDIDATE_LINE.findall(strip_color_codes(log))):
        head = line[:_MAX_LINE_LENGTH]
        is_error = any(pattern.search(head) for pattern in patterns) and _strip_line_prefix(line) not in quoted_lines
        if is_error and (not only_model_failures or _MODEL_FAILURE.search(head)):
            return str(line)
    return None


def _strip_line_prefix(line: str) -> str:
    """Remove a line number, a diff marker and indentation."""
    return line.lstrip("0123456789:+- \t").rstrip()
