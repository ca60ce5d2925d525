"""The limit on open files, which an evaluator with many variants would exceed under common defaults."""

import sys
from contextlib import suppress

_FILES_PER_RUN = 8
"""A run's lock, and the database, log and shared memory of the run and of the blob store."""
_OTHER_FILE_COUNT = 1_024


def raise_open_file_limit(run_count: int) -> None:
    """Raise this process's soft limit, as far as its hard limit allows, so that `run_count` runs can stay open."""
    if sys.platform == "win32":
        return
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed_count = _OTHER_FILE_COUNT + _FILES_PER_RUN * run_count
    if hard_limit != resource.RLIM_INFINITY:
        needed_count = min(needed_count, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < needed_count:
        # macOS rejects a value above a kernel limit that the hard limit does not show.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed_count, hard_limit))
