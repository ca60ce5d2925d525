"""Classification of a conversation comment that cites no code location, by its structure and its English wording."""

import re
from enum import Enum, auto
from itertools import islice

from goldgate_worker.reviewers.summaries.document import Element
from goldgate_worker.reviewers.summaries.vocabulary import is_excluded_title, is_group_title

_MAX_OPENING_CHARACTERS = 300

_TARGET = r"(?:this|the|your) (?:pr|mr|pull request|merge request|changes?|code|diff)\b"
_FAILURE = re.compile(
    r"\b(?:failed to|unable to|could not|couldn't|cannot) (?:(?:generate|complete|run|perform) (?:\w+ ){0,3})?"
    r"(?:review|code suggestions)\b|\breview (?:has )?(?:failed|errored|was not run|could not be|timed out)\b"
    r"|\berror (?:occurred )?(?:while|during) (?:\w+ ){0,3}review"
    r"|\b(?:insufficient|not (?:have )?enough|out of) (?:credits|balance|quota) to \w+ (?:\w+ ){0,2}(?:review|pull)",
    re.IGNORECASE,
)
_FAILED_FILE = re.compile(r"File .{1,500} was skipped(?: due to error|: LLM response failed)")
_PROGRESS = re.compile(
    r"\b(?:preparing|generating|starting|started|running) (?:\w+ ){0,3}(?:review|suggestions|analysis|answer)\b"
    r"|^\W*(?:\w+ ){0,3}(?:reviewing|analy[sz]ing)\b(?:\W*$| (?:this|the|your)\b)|^\W*(?:working )?on it\b"
    r"|\b(?:review|work|analysis) (?:is )?(?:in progress|started|triggered|queued)\b",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"^\W*(?:(?:overall|lgtm|approved?)\b|(?:\w+,? ){0,3}looks? (?:good|great|fine)\b)"
    r"|\bno (?:\w+ ){0,2}(?:issues?|problems?|bugs?|concerns?|findings?|suggestions?|comments?)\b"
    r"(?: (?:were |was )?(?:found|detected|identified|to report)|\W*$)"
    r"|\b(?:found|posted|left|generated) (?:\d+|no|some|one|two|three|a few) (?:\w+ ){0,3}"
    r"(?:issues?|comments?|findings?|suggestions?|problems?)\b"
    r"|\b\d+ (?:\w+ )?(?:issues?|comments?|findings?|suggestions?) (?:found|posted)|\b\d+ files? reviewed"
    rf"|\breview (?:is )?(?:completed?|finished|done|updated|found)\b|\breviewed (?:{_TARGET}|\d)"
    r"|\bsee (?:the |my )?inline comments?\b|^\W*(?:\w+ ){0,2}(?:summary|overview|walkthrough)\s*:",
    re.IGNORECASE | re.MULTILINE,
)
_CHANGE_DESCRIPTION = re.compile(
    rf"\W*(?:{_TARGET} (?:\w+ly )?)?(?:adds|introduces|implements|updates|refactors|fixes|improves|replaces|renames"
    r"|migrates|extends|enhances|moves)\b",
    re.IGNORECASE,
)
_DEFECT = re.compile(
    r"\b(?:bug|regression|injection|vulnerab\w+|leak|race|deadlock|crash|without|but|no|not|missing|unsafe)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)")
# A hidden marker or a hashtag, with which a bot finds its summary again.
_SUMMARY_MARKER = re.compile(r"(?:<!--[^<>]{0,80}|#[\w-]{0,40})(?:summary|walkthrough|overview)", re.IGNORECASE)


class CommentKind(Enum):
    FINDING = auto()
    SUMMARY = auto()
    PROGRESS = auto()
    FAILURE = auto()
    """The reviewer reports that it could not review."""


def classify_comment(markdown: str, document: Element) -> CommentKind:
    lines = [line.text.strip() for line in document.iter_lines()]
    opening = "\n".join(islice(lines, 3))[:_MAX_OPENING_CHARACTERS]
    if _FAILURE.search(opening) or any(map(_FAILED_FILE.match, lines)):
        return CommentKind.FAILURE
    is_verdict = _VERDICT.search(opening)
    if not opening or (_PROGRESS.search(opening) and not is_verdict):
        return CommentKind.PROGRESS
    describes_change = _CHANGE_DESCRIPTION.match(opening) and not _DEFECT.search(_SENTENCE_END.split(opening)[0])
    if is_verdict or describes_change or _SUMMARY_MARKER.search(markdown) or _has_summary_structure(document):
        return CommentKind.SUMMARY
    return CommentKind.FINDING


def _has_summary_structure(document: Element) -> bool:
    """Return whether the comment starts with a table, or has a top-level title that names a review or walkthrough."""
    elements = [child for child in document.children if isinstance(child, Element)]
    if elements and elements[0] is document.children[0] and elements[0].tag == "table":
        return True
    titles = ("".join(line.text for line in element.title) for element in elements)
    return any(is_group_title(title) or is_excluded_title(title) for title in titles)
