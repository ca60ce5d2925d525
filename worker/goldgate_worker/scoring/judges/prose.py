"""Text analysis for the lexical judge: markup removal, reassurance and language detection, and vague labels."""

import re
import unicodedata
from collections import Counter

from goldgate_worker.scoring.judges.terms import extract_terms
from goldgate_worker.scoring.judges.vocabulary import GENERIC_WORDS, STOP_WORDS

GENERIC_TERMS = frozenset(extract_terms(GENERIC_WORDS))

_MIN_QUOTED_LINE_LENGTH = 8

_MARKUP = re.compile(
    r"<!--.*?-->|<(su[bp]|details)\b[^<>]*>.*?</\1>"
    r"|\[?!\[[^\]\n]{0,200}\]\([^)\s]*\)(?:\]\([^)\s]*\))?|(?<=\])\([^)\s]*/[^)\s]*\)|https?://\S+"
    r"|</?(?:a|b|br|div|em|hr|i|img|p|picture|source|span|strong|su[bp]|summary|details)\b[^<>]{0,2000}>",
    re.DOTALL | re.IGNORECASE,
)
# A line in which a bot asks for feedback, names itself, or gives a badge in words.
_BOILERPLATE_LINE = re.compile(
    r"^[\W_]{0,20}(?:(?:rate|react to|reply to|was|is|did you find) this (?:\w+ )?(?:comment|review|helpful|useful)"
    r"|(?:helpful|useful|feedback)\?|react with|(?:auto-?|ai-)?(?:generated|powered|reviewed|posted) (?:by|with|using)"
    r"|(?:severity|priority|confidence|category|type)[\W_]{1,6}\w+[\W_]*$|potential issue[\W_]*\w*[\W_]*$"
    r").{0,300}$|^.{0,200}(?:👍.{0,40}👎|can make mistakes).{0,200}$",
    re.IGNORECASE | re.MULTILINE,
)
CODE_SPAN = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]+`|(?<![\w.])(?:\w++(?:\.\w++)++|\w++(?=\()|[a-z0-9]*+(?:_|(?<=[a-z0-9])[A-Z])\w*+"
    r"|[A-Z]++[a-z0-9]*+(?:_|(?<=[a-z0-9])[A-Z])\w*+)",
    re.DOTALL,
)
"""A fenced block, an inline span, or a word that is shaped like an identifier."""

_STATEMENT = re.compile(r"[^\n]*[;{}]|[\w.\[\]]++ [:+]?= [^\n]*")

_APPROVAL = r"(?:perfectly |completely |already |quite )?(?:safe|fine|correct|ok(?:ay)?|good|secure|harmless)"
_CLAUSE_END = r"(?=\s*(?:[.,;:!–—(]|- |$|here\b|as\b|to me\b|because\b|since\b|and\b|from\b|against\b))"
_FINAL_APPROVAL = re.compile(rf"\b(?:but|which) (?:(?:this|it|that)(?:'s| is)|is) {_APPROVAL}(?: here)?[.!]?$", re.I)
_REASSURANCE = re.compile(
    rf"(?:^|[.!;:\n])[^\w`]{{0,8}}(?:lgtm\b|false positive{_CLAUSE_END}|(?:looks |seems )?{_APPROVAL}\s*(?:[.,!;:]|$)"
    rf"|(?:this|it|that|the \w+|everything)(?: \w+){{0,2}}(?:'s| is| are| looks?| seems?) {_APPROVAL}{_CLAUSE_END})"
    r"|\b(?:no|not any) (?:changes?|actions?|fix(?:es)?) (?:(?:is|are) )?(?:needed|required|necessary)"
    r"|\bnothing to (?:fix|change|worry about)|\bno (?:issues?|problems?|bugs?|concerns?) (?:here|found|detected)"
    r"|\b(?:is|are)(?: not|n't) (?:vulnerable|exploitable|a (?:real )?(?:problem|bug|concern|vulnerability)|an issue)"
    r"|\bno (?:risk|danger) of\b|\bno (?:\w+ ){1,2}(?:risk|vulnerability) here"
    rf"|\b(?:is|are) (?:properly|correctly|safely) \w+ed\b|{_FINAL_APPROVAL.pattern}",
    re.IGNORECASE,
)
# Each match of _REASSURANCE contains one of these, and searching lowercase text for them is ten times as fast.
_REASSURANCE_KEYWORD = re.compile(r"\b(?:safe|fine|correct|ok|good|secure|harmless|lgtm|positive|proper|no)|n't")
_SENTENCE_END = re.compile(r"[.!?]\s+(?=\w)")
_CLAUSE_SEPARATOR = re.compile(r"[.,;:!?]\s")
_CONTRAST = re.compile(r"\b(?:but|however|although|though|whereas|except|yet)\b", re.IGNORECASE)
_CONDITION = re.compile(
    r"\b(?:if|unless|only|until|when|once|while|so|then|ensure|sure|verify|check|confirm|whether|assum\w+)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|without|miss(?:es|ing)?|lack\w*|absent|omit\w*|fail(?:s|ed)? to|un(?!der|it|i)\w{4,}"
    r"|in(?:secure|correct|valid)\w*)\b|n't\b",
    re.IGNORECASE,
)

_ANNOUNCEMENT = re.compile(r"\b(?:bugs?|issues?|regressions?|fix(?:e[sd])?|problems?)\b", re.IGNORECASE)

_LETTER_RUN = re.compile(r"[^\W\d_]+")
_LATIN_STOP_WORDS = {
    language: frozenset(words.split())
    for language, words in STOP_WORDS.items()
    if unicodedata.name(words[0]).startswith("LATIN")
}


def strip_markup(text: str) -> str:
    """Remove badges, links, collapsed sections and footers, unless nothing else remains."""
    stripped = _MARKUP.sub(" ", text) if "<" in text or "](" in text or "://" in text else text
    if "\n" in stripped:
        stripped = _BOILERPLATE_LINE.sub("", stripped)
    return stripped.strip() or text


def strip_shared_footer(label: str, comment: str) -> tuple[str, str]:
    """Remove a last paragraph that both texts have, as when one bot wrote both."""
    label_body, _, label_footer = label.strip().rpartition("\n\n")
    comment_body, _, comment_footer = comment.strip().rpartition("\n\n")
    is_shared = label_body and comment_body and label_footer == comment_footer
    return (label_body, comment_body) if is_shared else (label, comment)


def strip_quoted_lines(text: str, code_lines: list[str]) -> str:
    """Remove each line of code that `text` quotes whole, because quoting a line says nothing about it."""
    for line in code_lines:
        if len(line) >= _MIN_QUOTED_LINE_LENGTH and line in text:
            text = text.replace(line, " ")
    return text


def is_statement(text: str) -> bool:
    """Return whether `text` has the form of one line of code."""
    return _STATEMENT.fullmatch(text) is not None


def is_reassurance(text: str) -> bool:
    """Return whether `text` says, without qualification, that the code is fine."""
    if text.isascii() and not _REASSURANCE_KEYWORD.search(text.lower()):
        return False
    if not (match := _REASSURANCE.search(text)):
        return False
    # An opening approval is the comment's conclusion. A later one may be a detail, or part of a suggested fix.
    is_opening = not _SENTENCE_END.search(text, 0, match.start())
    is_closing = not _SENTENCE_END.search(text, match.end() + 1)
    if is_opening and not _CONTRAST.search(text, match.end()) and not _CONDITION.search(text, 0, match.start()):
        return not _CONDITION.search(_SENTENCE_END.split(text[match.end() - 1 :], maxsplit=1)[0])
    last_sentence = _SENTENCE_END.split(text)[-1]
    if _CONDITION.search(last_sentence):
        return False
    return bool(_FINAL_APPROVAL.search(last_sentence)) or (is_closing and not _CONTRAST.search(last_sentence))


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_SEPARATOR.split(text)


def has_negation(text: str) -> bool:
    return _NEGATION.search(text) is not None


def describes_defect(detail: str) -> bool:
    """Return whether a label says enough to tell its defect from another, unlike "Fix #115" or "Routing bug"."""
    prose, identifier_count = CODE_SPAN.subn(" ", strip_markup(detail))
    words = [term for term in extract_terms(prose) if term not in GENERIC_TERMS and not any(map(str.isdigit, term))]
    # "SQL injection" names a defect in two words. "Cookie parsing bug" only names an area.
    return len(words) + identifier_count >= (3 if _ANNOUNCEMENT.search(prose) else 2)


def detect_language(text: str) -> str | None:
    """Return the language or script of the prose in `text`, or None if it is too short to tell."""
    words = _LETTER_RUN.findall(CODE_SPAN.sub(" ", text).casefold())
    if not text.isascii():
        scripts = Counter(_get_script(letter) for word in words for letter in word)
        if scripts["Japanese"]:
            scripts["Japanese"] += scripts.pop("Chinese", 0)
        latin_count = scripts.pop("Latin", 0)
        # Prose in another script keeps English technical terms, which take more letters per word.
        if scripts and (most_common := scripts.most_common(1)[0])[1] > max(latin_count / 3, 3):
            return most_common[0]
    # Single letters are variables more often than words.
    distinct_words = {word for word in words if len(word) > 1}
    counts = sorted((len(distinct_words & stop_words), name) for name, stop_words in _LATIN_STOP_WORDS.items())
    (second_count, _), (count, language) = counts[-2:]
    if language == "English":
        return language if count > second_count else None
    return language if count >= max(second_count + 2, 3) else None


def _get_script(letter: str) -> str:
    script = unicodedata.name(letter, "LATIN").partition(" ")[0].partition("-")[0].title()
    return {"Cjk": "Chinese", "Hiragana": "Japanese", "Katakana": "Japanese", "Hangul": "Korean"}.get(script, script)
