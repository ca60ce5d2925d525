"""Checks that read the candidate's source and never import it."""

import io
from pathlib import Path

from pyflakes.api import checkRecursive
from pyflakes.reporter import Reporter

APP = Path("/sandbox/work/app")


def test_pyflakes_is_clean():
    complaints = io.StringIO()
    assert checkRecursive([str(APP)], Reporter(complaints, complaints)) == 0, complaints.getvalue()
