"""The English titles and labels that give a summary comment its structure."""

import re

_WORD = re.compile(r"[^\W\d_]{2,}")
_MAX_TITLE_WORDS = 8

# The names of a finding's fields, and the words that introduce a reference.
_FIELD_WORD = re.compile(
    r"files?|paths?|lines?|locations?|where|code|affected|relevant|source|references?|links?|see|view|also|at|in|on|and"
    r"|description|details?|why|impact|evidence|fix|suggested|proposed|change|recommendation|problem|issue|suggestion"
)
_GROUP_TITLE = re.compile(
    r"\b(?:review(?:er)?|summary|overview|issues|findings|suggestions|comments|nitpicks|concerns|problems|bugs)\b"
)
_EXCLUDED_TITLE = re.compile(
    r".*\b(?:walkthrough|summary per file|prompts? (?:for|to)|agent prompt|suggestion importance"
    r"|context used|diagram)\b.*"
    r"|(?:(?:key|main|file|level|reviewed|important|summary of|list of|what) )*(?:changes|changed)(?: summary| made)?"
    r"|(?:important )?(?:files (?:changed|reviewed|selected.*)|(?:changed|reviewed) files)(?: files?)?"
    r"|(?:resolved|fixed|addressed|outdated|previous)(?: (?:issues?|findings?|comments?|suggestions?))?"
    r"|strengths|praise|positives?(?: \w+)?|what(?: is| was)? (?:good|looks good|done well)"
)
_CHANGE_COLUMN = re.compile(r"(?:changes? )?(?:summary|overview)|changes?|what changed|relevant files")
_FINDING_COLUMN = re.compile(r"\b(?:issue|finding|problem|severity|priority|suggestion|comment|concern)s?\b")


def has_prose(text: str) -> bool:
    """Return whether `text` has a word other than a field label, such as "Location"."""
    return any(not _FIELD_WORD.fullmatch(word[0].lower()) for word in _WORD.finditer(text))


def is_group_title(title: str) -> bool:
    """Return whether `title` names the review or a group of findings, and not one finding."""
    return bool(_GROUP_TITLE.search(_normalize_title(title)))


def is_excluded_title(title: str) -> bool:
    """Return whether `title` introduces a walkthrough, praise, resolved findings or a prompt that repeats findings."""
    return bool(_EXCLUDED_TITLE.fullmatch(_normalize_title(title)))


def is_walkthrough_header(column_titles: list[str]) -> bool:
    """Return whether a table with these columns describes the changes, and not their defects."""
    titles = [_normalize_title(title) for title in column_titles]
    return any(map(_CHANGE_COLUMN.fullmatch, titles)) and not any(map(_FINDING_COLUMN.search, titles))


def _normalize_title(title: str) -> str:
    """Return the lowercase words of `title`, or an empty string if it is long enough to be a sentence."""
    words = _WORD.findall(title[:400].lower())
    return " ".join(words) if len(words) <= _MAX_TITLE_WORDS else ""
