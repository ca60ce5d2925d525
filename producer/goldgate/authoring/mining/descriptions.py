"""Drafting a label's detail from a fix's message, and testing whether it says what goes wrong. Assumes English."""

import re

from goldgate.authoring.mining.messages import (
    COMPONENT_PREFIX,
    FIX_PREFIX,
    ISSUE_REFERENCE,
    compile_keywords,
    extract_body,
)
from goldgate_worker.scoring import describes_defect
from goldgate_worker.util import to_single_line

MAX_DETAIL_LENGTH = 400

# Later paragraphs discuss the remedy, its tests and its alternatives.
_MAX_PARAGRAPHS = 3
_MIN_SUBJECT_WORDS = 4
_MIN_CLAUSE_WORDS = 6
_MIN_SENTENCE_WORDS = 7

_EXCEPTION_NAME = r"(?-i:[A-Z]\w+(?:Error|Exception))"
# Each of these names a kind of defect, so a short subject is enough, as in "Fix memory leak in parse_header()".
_DEFECT_KIND = compile_keywords(
    r"crash\w*|panic\w*|segfault\w*|segmentation fault|sig(?:segv|abrt|bus)|(?:mem)?leak\w*|races?|racy|deadlock\w*"
    r"|hang(?:s|ing)?|(?:over|under)flow\w*|off.by.one|infinite|endless\w*|corrupt\w*|xss"
    r"|(?:sql|code|command|shell|header|log|script|js|html|crlf) injection|injection attacks?"
    r"|(?:path|directory).traversal|ssrf|redos|open redirect|bypass\w*|use.after.free|double.(?:free|close)\w*"
    r"|out.of.(?:bounds?|range)|uninitiali[sz]ed|(?:null|nil).(?:pointer )?derefer\w+|division by zero|quadratic"
    r"|data loss|(?:code|command) execution|privilege escalation|csrf|xxe|denial.of.service"
)
_WRONG_BEHAVIOUR = compile_keywords(
    rf"(?:rais|throw|caus|trigger|lead|result|die|get|got)\w*\W+(?:\w+\W+){{0,3}}{_EXCEPTION_NAME}"
    rf"|{_EXCEPTION_NAME}\W+(?:\w+\W+){{0,4}}(?:when|if|because)"
    r"|incorrect\w*|wrong\w*|mistakenly|erroneous\w*|accidentally|unintentional\w*"
    r"|inadvertently|silently|spurious\w*|stale|forg[eo]t\w*|lost|los(?:es|ing)|twice|swallow(?:s|ed)|clobber\w*"
    r"|too (?:early|late|many|few|small|large|short|long)"
    r"|(?:is|are|was|were|gets?|got|be|being) (?:\w+ly )?(?:ignored|dropped|truncated|overwritten|discarded|missing)"
    r"|fail(?:s|ed|ing)? (?:to|with|when|if|because)|(?:would|will|could|to) (?:fail|raise|throw|error)"
    r"|never (?:\w+ly )?(?!need|use)\w+ed|(?:was|were)(?: not|n't) (?:being )?(?:\w+ly )?"
    r"(?!need|use|handl|work|implement)\w+(?:ed|ing)"
    r"|(?:did|would)(?: not|n't) (?!\w+ly|need|make|matter|seem|change|have|affect|exist|work|want"
    r"|cause|appear|be)\w+"
)
# A subject with none of these, such as "Record panics in the log", describes the new behaviour and not the old.
_CORRECTIVE_KEYWORD = compile_keywords(
    r"\w*fix\w*|bugs?|regression|avoid\w*|prevent\w*|protect\w*|mitigat\w+|plug|stop\w*|do not|don't|correct(?:s|ed)?"
)
_REMEDY_SENTENCE = re.compile(
    r"^(?:also,? |and )?(?:add|use|assert|treat|document|update|retry|make|return|raise|replace|detect|collapse|remove"
    r"|move|change|let's|keep|introduce|test|feat|chore|doc|style|refactor|revert|while at it)(?:s|e?d)?\b"
    r"|^this (?:pr|patch|commit|change|work|will)\b|\bnow\b|\bno longer\b|\bwhether\b|\binstead of being\b"
    r"|\bprotects\b",
    re.IGNORECASE,
)
# A clause in a subject, as in "Fix carts sharing their items" and "Fix the cache not expiring".
_FAILURE_CLAUSE = compile_keywords(
    r"(?<= )(?:that|which) (?!happen|occur)(?:\w+s|\w+ed|made|left)|not (?!work|handl)\w+(?:ing|ed)"
    r"|instead of|missing(?: \S+){5}"
    r"|(?<=[\w`)] )(?<!when )(?<!while )(?<!for )(?<!by )(?<!in )(?<!on )(?<!of )(?<!after )(?<!before )(?<!with )"
    r"(?<!the )(?<!and )(?<!per )(?<! a )(?<!not )"
    r"(?!(?:handl|pars|process|sett|str|dur|us|logg|encod|order|render|bind|mapp|match|regard|miss|break|tim)ing)"
    r"\w{2,}ing (?!(?:of|for|in|on|when|with|and|to|bugs?|issues?|logic|errors?)\b)[\w`'\"]\S*"
)
_NO_RUNTIME_DEFECT = compile_keywords(
    r"(?:build|compil\w+|link(?:er|ing)) (?:errors?|failures?|issues?|on|with\w*|for|when)|(?:fix\w*|broken) (?:the )?"
    r"(?:build|compil\w+)|syntax error|(?:error|log|debug|help) (?:messages?|logs?|texts?)"
    r"|^(?:added|add|implement\w*|introduc\w+|improv\w+|support\w*|optimi[sz]\w+"
    r"|simplif\w+|updat\w+|chang\w+|mov\w+|remov\w+|drop\w*|allow\w*|enabl\w+)"
)
# "Did not return properly" does not say what happened instead.
_VAGUE_ADVERB = compile_keywords(r"properly|appropriately|nicely|really")
_TICKET_PREFIX = re.compile(r"^\w+ #\d+(?:, (?:\w+ )?#\d+)*(?= -)")
_NON_PROSE = re.compile(
    r"```.*?(?:```|\Z)|<!--.*?-->|https?://\S+|^(?: {4}|\t|[#$>|]+ )[^\n]*", re.DOTALL | re.MULTILINE
)
_CITED_COMMIT = re.compile(r"(?:commit\s)?\b(?=[a-f]*\d)[0-9a-f]{7,64}\b(?:\s\((?:[^()]|\([^()]*\)){0,200}\))?", re.I)
_COURTESY = re.compile(
    r"(?:thanks?|(?:regression|bug) in an earlier|follow.up|reported by|see |refs?\b)", re.IGNORECASE
)
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)\s+(?=\D)|\n\s*[*-] ")
_LOWERCASE_FIRST_WORD = re.compile(r"^[a-z-]+ ")


def draft_detail(message: str) -> str:
    """Return a label's detail: the subject without the word "fix", and the body's first paragraph with a failure.

    If no paragraph states a failure, the first is used.
    """
    subject, paragraphs = _split_message(message)
    sentences = paragraphs[0] if paragraphs else []
    if paragraph := next((paragraph for paragraph in paragraphs if any(map(_is_failure_sentence, paragraph))), None):
        # Leading sentences are dropped until the one that states the failure fits.
        stop = next(index for index, sentence in enumerate(paragraph, 1) if _is_failure_sentence(sentence))
        fitting_starts = (
            start for start in range(stop) if len(". ".join([subject, *paragraph[start:stop]])) < MAX_DETAIL_LENGTH
        )
        sentences = paragraph[next(fitting_starts, stop - 1) :]
    parts = dict.fromkeys(
        _LOWERCASE_FIRST_WORD.sub(lambda match: match[0].capitalize(), part) for part in (subject, *sentences) if part
    )
    return to_single_line(". ".join(parts) + "." if parts else message, MAX_DETAIL_LENGTH)


def states_failure(message: str) -> bool:
    """Return whether a fix's `message` says what goes wrong, and not only which area or which remedy it concerns."""
    subject, paragraphs = _split_message(message)
    summary = COMPONENT_PREFIX.sub("", subject)
    if _NO_RUNTIME_DEFECT.search(summary):
        return False
    if any(_is_failure_sentence(sentence) for paragraph in paragraphs for sentence in paragraph):
        return True
    summary = FIX_PREFIX.sub("", summary)
    word_count = len(summary.split())
    is_corrective = _CORRECTIVE_KEYWORD.search(_TICKET_PREFIX.sub("", message.partition("\n")[0]))
    if word_count < _MIN_SUBJECT_WORDS or not is_corrective or not describes_defect(summary):
        return False
    if _DEFECT_KIND.search(summary):
        return True
    if word_count < _MIN_CLAUSE_WORDS or _REMEDY_SENTENCE.search(summary) or _VAGUE_ADVERB.search(summary):
        return False
    return bool(_WRONG_BEHAVIOUR.search(summary) or _FAILURE_CLAUSE.search(summary))


def _is_failure_sentence(sentence: str) -> bool:
    if len(sentence.split()) < _MIN_SENTENCE_WORDS or _REMEDY_SENTENCE.search(sentence):
        return False
    return bool(_DEFECT_KIND.search(sentence)) or (
        bool(_WRONG_BEHAVIOUR.search(sentence)) and not _VAGUE_ADVERB.search(sentence)
    )


def _split_message(message: str) -> tuple[str, list[list[str]]]:
    """Return the subject and each paragraph's sentences, without trailers, links, quoted output and references."""
    subject = _NON_PROSE.sub("", extract_body(f"\n{message}").partition("\n\n")[0])
    body = _NON_PROSE.sub("", extract_body("\n" + message.partition("\n\n")[2]))
    paragraphs = (
        [
            cleaned
            for sentence in _SENTENCE_BOUNDARY.split(_CITED_COMMIT.sub("an earlier change", paragraph))
            if not _COURTESY.match(sentence) and (cleaned := _clean_sentence(sentence))
        ]
        for paragraph in re.split(r"\n\s*\n", body)
    )
    return _clean_sentence(subject), [paragraph for paragraph in paragraphs if paragraph][:_MAX_PARAGRAPHS]


def _clean_sentence(text: str) -> str:
    return (
        FIX_PREFIX.sub("", ISSUE_REFERENCE.sub("", " ".join(text.split())).lstrip(" .,:*-"))
        .removesuffix("[]")
        .strip(" .,:*-")
    )
