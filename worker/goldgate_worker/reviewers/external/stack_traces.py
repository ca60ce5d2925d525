"""Recognize the stack trace of Python, Node.js, Go or the JVM at the end of a program's log."""

import re
from collections.abc import Callable
from typing import NamedTuple

_MAX_LOG_LENGTH = 64 * 1024
_MAX_LINE_LENGTH = 1_000

_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# An exception group draws a margin to the left of its tracebacks.
_PYTHON_HEADER = re.compile(r"(  \+ Exception Group )?Traceback \(most recent call last\):|╭─+ Traceback .*╮")
# Rich, which Typer uses, draws a box around the frames, and Loguru marks the catching frame.
_PYTHON_FRAME_PREFIXES = (" ", "\t", "│", "╰", "> ")
_PYTHON_CHAIN = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_PYTHON_ENTRY_FRAME = re.compile(r'File ".*", line \d+, in (<module>|_run_module_as_main|_bootstrap_inner)$')
_PYTHON_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(:.*)?")
_NODE_FOOTER = re.compile(r"Node\.js v\d[\w.-]*")
_NODE_FRAME = re.compile(r"\s+at .*(:\d+:\d+\)?|\(<anonymous>\)|\(index \d+\))( \{)?")
_NODE_PROPERTY = re.compile(r"\s.*|\}")
_JVM_FRAME = re.compile(r"\s+(at [\w$./@<>-]+\(.*\).*|\.\.\. \d+ (more|common frames omitted))")
_JVM_CHAIN = re.compile(r"\s|Caused by: ")
_GO_HEADER = re.compile(r"panic: |fatal error: ")
_GO_GOROUTINE = re.compile(r"goroutine \d+ .*\[.*\]:")
_GO_LAST_LINE = re.compile(r"\t.*:\d+( .*)?|exit status \d+")
# Words that a program logs with an exception that it handles. Python's "Exception ignored in" is one example.
_RECOVERY_MESSAGE = re.compile(
    r"\b(warn(ing)?|retrying|will retry|ignor(ed|ing)|falling back|continuing|skipping)\b", re.IGNORECASE
)


class StackTrace(NamedTuple):
    is_uncaught: bool = False
    """The trace has the form that the runtime prints for an exception that nothing caught."""
    is_caught_in_main: bool = False
    has_recovery_message: bool = False

    def proves_crash(self, *, has_explicit_result: bool) -> bool:
        """Return whether the trace shows that a program which exited 0 with no findings did not review.

        A program that stated an empty result may have recovered, unless the exception unwound all of it.
        """
        if has_explicit_result:
            return (self.is_uncaught or self.is_caught_in_main) and not self.has_recovery_message
        return self.is_uncaught or not self.has_recovery_message


def strip_color_codes(log: str) -> str:
    return _COLOR_CODE.sub("", log)


def find_final_stack_trace(log: str) -> StackTrace | None:
    """Return the stack trace that ends `log`, or None if it ends in anything else."""
    text = strip_color_codes(log[-_MAX_LOG_LENGTH:])
    lines = [line[:_MAX_LINE_LENGTH].rstrip() for line in text.splitlines() if line.strip()]
    for match_trace in (_match_python, _match_node, _match_jvm, _match_go) if lines else ():
        if trace := match_trace(lines):
            return trace
    return None


def _find_last_index(lines: list[str], predicate: Callable[[str], object]) -> int | None:
    return next((index for index in reversed(range(len(lines))) if predicate(lines[index])), None)


def _follows_recovery_message(lines: list[str], index: int) -> bool:
    return index > 0 and bool(_RECOVERY_MESSAGE.search(lines[index - 1]))


def _match_python(lines: list[str]) -> StackTrace | None:
    header_index = _find_last_index(lines, _PYTHON_HEADER.fullmatch)
    if header_index is None or not (body := lines[header_index + 1 :]):
        return None
    if lines[header_index].startswith(" "):
        is_final = all(line.lstrip().startswith(("|", "+")) for line in body)
    else:
        # A later unindented line is the output of a program that kept running, unless it is inside a multi-line
        # message that ends indented, as pydantic's do.
        unindented = [line for line in body if not line.startswith(_PYTHON_FRAME_PREFIXES)]
        has_exception = bool(unindented and _PYTHON_EXCEPTION.fullmatch(unindented[0]))
        is_final = has_exception and (len(unindented) == 1 or body[-1][0].isspace())
    if not is_final:
        return None
    start_index = header_index
    while start_index and _PYTHON_CHAIN.match(lines[start_index - 1]):
        start_index = _find_last_index(lines[:start_index], _PYTHON_HEADER.fullmatch) or 0
    # A traceback starts at the frame that caught the exception.
    return StackTrace(
        is_uncaught=bool(_PYTHON_ENTRY_FRAME.search(body[0])),
        is_caught_in_main=body[0].endswith(", in main"),
        has_recovery_message=_follows_recovery_message(lines, start_index),
    )


def _match_node(lines: list[str]) -> StackTrace | None:
    if _NODE_FOOTER.fullmatch(lines[-1]):
        return StackTrace(is_uncaught=True)
    frame_index = _find_last_index(lines, _NODE_FRAME.fullmatch)
    if frame_index is None or not all(map(_NODE_PROPERTY.fullmatch, lines[frame_index + 1 :])):
        return None
    start_index = _find_last_index(lines[:frame_index], lambda line: not line[0].isspace()) or 0
    # console.warn("retrying", error) prints its message on the line of the exception.
    is_handled = _follows_recovery_message(lines, start_index) or _follows_recovery_message(lines, start_index + 1)
    return StackTrace(has_recovery_message=is_handled)


def _match_jvm(lines: list[str]) -> StackTrace | None:
    if not _JVM_FRAME.fullmatch(lines[-1]):
        return None
    start_index = _find_last_index(lines, lambda line: not _JVM_CHAIN.match(line)) or 0
    if lines[start_index].startswith('Exception in thread "'):
        return StackTrace(is_uncaught=True)
    return StackTrace(has_recovery_message=_follows_recovery_message(lines, start_index))


def _match_go(lines: list[str]) -> StackTrace | None:
    start_index = _find_last_index(lines, _GO_HEADER.match)
    if start_index is None or not _GO_LAST_LINE.fullmatch(lines[-1]):
        return None
    return StackTrace(is_uncaught=True) if any(map(_GO_GOROUTINE.fullmatch, lines[start_index:])) else None
