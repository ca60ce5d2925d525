"""Progress output, interrupt handling, and the exit code of a command that produces a report."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, override

from typer import Exit

from goldgate.reports import print_summary
from goldgate_worker.domain import Progress, Report
from goldgate_worker.util import replace_unprintable

INTERRUPTED_EXIT_CODE = 130


class ConsoleProgress(Progress):
    """Prints progress to standard error: one line updated in place on a terminal, and periodic lines otherwise."""

    def __init__(self, unit: str = "trials") -> None:
        self._unit = unit
        self._is_terminal = sys.stderr.isatty()
        self._update_interval_s = 0.1 if self._is_terminal else 5
        self._next_update_time = time.monotonic() + min(self._update_interval_s, 1)
        self._line_width = 0

    @override
    def advance(self, ended: int, planned: int) -> None:
        if (now := time.monotonic()) >= self._next_update_time:
            self._next_update_time = now + self._update_interval_s
            line = f"{ended:,} of {planned:,} {self._unit}"
            self._line_width = len(line) if self._is_terminal else 0
            print(line, end="\r" if self._is_terminal else "\n", file=sys.stderr, flush=True)

    @override
    def notice(self, message: str) -> None:
        self.clear()
        print(replace_unprintable(message), file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._line_width:
            print(" " * self._line_width, end="\r", file=sys.stderr, flush=True)


@contextmanager
def show_progress(
    interrupt_hint: str = "Finished trials are kept; --resume does the rest.", unit: str = "trials"
) -> Iterator[ConsoleProgress]:
    """Yield a `ConsoleProgress`. On SIGINT, or the SIGTERM of a cancelled CI job, print the hint and exit 130."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    progress = ConsoleProgress(unit)
    try:
        yield progress
    except KeyboardInterrupt:
        progress.notice(f"Interrupted. {interrupt_hint}")
        raise Exit(INTERRUPTED_EXIT_CODE) from None
    finally:
        progress.clear()


def exit_with_report(report: Report, output_directory: Path, hint: str | None = None) -> NoReturn:
    """Print the report's summary, any hint and the path of its HTML file, and exit with the verdict's exit code."""
    print_summary(report)
    if hint:
        print(replace_unprintable(hint))
    html_path = output_directory / "report.html"
    print(f"Report: {os.path.relpath(html_path) if html_path.is_relative_to(Path.cwd()) else html_path}")
    raise Exit(report.exit_code)
