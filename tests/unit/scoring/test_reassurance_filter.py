"""The keyword filter that precedes the search for a reassurance rejects no text that the search would match."""

from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate_worker.scoring.judges import prose


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.from_regex(prose._REASSURANCE.pattern, alphabet=st.characters(codec="ascii")))
def test_every_reassurance_has_a_keyword(text):
    assert prose._REASSURANCE_KEYWORD.search(text.lower())
