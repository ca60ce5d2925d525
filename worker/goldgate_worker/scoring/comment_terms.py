"""Reduce a comment to the terms that stay the same when it is repeated with other names and numbers."""

import re
from functools import lru_cache

from goldgate_worker.scoring.judges.prose import CODE_SPAN, strip_markup
from goldgate_worker.scoring.judges.terms import extract_terms

_MAX_MARKUP_LENGTH = 4_000
_MAX_COMPARED_LENGTH = 300

_QUOTED_TEXT = re.compile(r"""(?<!\w)(?:'[^'\n]{1,80}'|"[^"\n]{1,80}"|“[^”\n]{1,80}”|‘[^’\n]{1,80}’)(?!\w)""")
_PATH_OR_NUMBER = re.compile(r"(?<![\w/.-])[A-Za-z_.-]*+[0-9/][\w/.-]*|[0-9]+", re.ASCII)
# A plain word counts as a name if it follows a kind of symbol, and ends the clause or precedes a verb or preposition.
_PLAIN_NAME = re.compile(
    r"\b(variable|parameter|argument|function|method|class|import|module|package|field|attribute|property|constant"
    r"|column|table|file|key):? [a-z]+(?=$|[.,;:)]| (?:is|was|has|does|should|may|shadows|in|from|of|at|on)\b)",
    re.IGNORECASE,
)


def extract_template_terms(detail: str) -> frozenset[str]:
    """Return the stemmed terms at the start of `detail`, without code, names, paths, numbers and a bot's markup.

    A comment that has no other terms yields its whole text, so that it equals only its exact copies.
    """
    return _extract_template_terms(strip_markup(detail[:_MAX_MARKUP_LENGTH])[:_MAX_COMPARED_LENGTH])


@lru_cache(maxsize=1024)
def _extract_template_terms(text: str) -> frozenset[str]:
    template = _PATH_OR_NUMBER.sub(" ; ", CODE_SPAN.sub(" ; ", _QUOTED_TEXT.sub(" ; ", text)))
    return frozenset(extract_terms(_PLAIN_NAME.sub(r"\1", template)) or (text,))
