"""A view of a large diff's lines equals the list of them."""

from dataclasses import replace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate_worker.domain import diff, line_view, parse_diff
from tests.support.projects import REPOSITORY

FRAGMENTS = st.sampled_from([b"\n", b"\r\n", b"+a", "é🙂".encode(), b"\xf0\x9f", b"\xff"])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(FRAGMENTS).map(b"".join), st.integers(0, 8), st.slices(20))
def test_a_view_has_the_lines_of_the_decoded_text(content, block_bytes, selection):
    expected = content.decode(errors="replace").removesuffix("\n").split("\n")
    with patch.object(line_view, "_BLOCK_BYTES", block_bytes):
        view = line_view.LineView.from_bytes(content)

    assert list(view) == expected
    assert [view[-index] for index in range(1, len(view) + 1)] == expected[::-1]
    assert list(view[selection]) == expected[selection]


def test_a_diff_is_parsed_alike_through_a_view(monkeypatch):
    content = b"".join(path.read_bytes() for path in sorted(REPOSITORY.glob("corpus/*/*/pr.diff")))
    monkeypatch.setattr(diff, "_MAX_DECODED_BYTES", 0)
    monkeypatch.setattr(line_view, "_BLOCK_BYTES", 100)

    files = parse_diff(content)

    assert isinstance(files[0].hunks[0].lines, line_view.LineView)
    for file in files:
        file.hunks = [replace(hunk, lines=list(hunk.lines)) for hunk in file.hunks]
    assert files == parse_diff(content.decode())
