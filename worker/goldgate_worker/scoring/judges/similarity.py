"""The two similarity measures of the lexical judge: one on text alone, and one that uses the code at a label."""

from functools import cached_property, lru_cache
from math import fsum, sqrt

from goldgate_worker.scoring.judges import prose
from goldgate_worker.scoring.judges.edited_code import EditedCode
from goldgate_worker.scoring.judges.terms import TermWeights, extract_term_set, extract_terms
from goldgate_worker.scoring.judges.vocabulary import CODE_KEYWORDS, COMMON_WORDS

# Text beyond this length is quoted code or runaway output; a finding states its issue much earlier.
_MAX_CHARACTERS = 10_000
# The cap on a comment's squared norm relative to the label's, so that length alone does not prevent a match.
_MAX_SQUARED_NORM_RATIO = 4

# These were fitted together with the thresholds; `python -m benchmarks.matching` measures the result.
_COMMON_TERM_WEIGHT = 0.5
_IDENTIFIER_WEIGHT = 0.5
_TOPIC_WEIGHT = 0.5
_UNKNOWN_TOPIC_WEIGHT = 0.75
_CODE_TERMS_ONLY_WEIGHT = 0.6
# Where code was edited, a comment can also cite the edit, so each piece of evidence counts less.
_EDITED_CODE_SCALE = 0.7
# An exponent above the cosine's 0.5 asks less of a short label, which has few words to share, and more of a long one.
_LABEL_NORM_EXPONENT = 0.8
_TYPICAL_LABEL_SQUARED_NORM = 8

_COMMON_TERMS = frozenset(extract_terms(COMMON_WORDS))
_KEYWORD_TERMS = frozenset(extract_terms(CODE_KEYWORDS))


class AnalyzedText:
    """A label or a comment without its markup. What only some pairs need is computed on first use."""

    def __init__(self, text: str) -> None:
        self.text = prose.strip_markup(text[:_MAX_CHARACTERS])
        self.terms = extract_terms(self.text)
        self.specific_terms = {
            term: weight * _COMMON_TERM_WEIGHT if term in _COMMON_TERMS else weight
            for term, weight in self.terms.items()
            if term not in prose.GENERIC_TERMS
        }
        """The terms without generic ones, and with common ones at a lower weight."""

    @cached_property
    def squared_norm(self) -> float:
        return _compute_squared_norm(self.terms)

    @cached_property
    def specific_squared_norm(self) -> float:
        return max(_compute_squared_norm(self.specific_terms), 1)

    @cached_property
    def prose_terms(self) -> frozenset[str]:
        """The specific terms that occur outside code spans and identifiers."""
        without_code, span_count = prose.CODE_SPAN.subn(" ", self.text)
        return frozenset(
            self.specific_terms.keys() & extract_term_set(without_code) if span_count else self.specific_terms
        )

    @cached_property
    def code_spans(self) -> list[str]:
        return [span.strip("`") for span in prose.CODE_SPAN.findall(self.text)]

    @cached_property
    def distinctive_terms(self) -> set[str]:
        """The terms that are neither generic nor common."""
        return self.specific_terms.keys() - _COMMON_TERMS

    @cached_property
    def is_reassurance(self) -> bool:
        return prose.is_reassurance(self.text)

    @cached_property
    def is_code(self) -> bool:
        return prose.is_statement(self.text) and self.language is None

    @cached_property
    def describes_defect(self) -> bool:
        return prose.describes_defect(self.text)

    @cached_property
    def language(self) -> str | None:
        return prose.detect_language(self.text)


class AnalyzedExcerpt:
    """The diff at a label, which is empty if the case has no diff or the diff does not show those lines."""

    def __init__(self, location: str, excerpt: str) -> None:
        lines = excerpt.split("\n")
        self.is_empty = not excerpt
        self.code_lines = sorted([line[1:].strip() for line in lines], key=len, reverse=True)
        lines_by_marker: dict[str, list[str]] = {"+": [], "-": [], " ": []}
        for line in lines:
            if line[:1] in lines_by_marker:
                lines_by_marker[line[0]].append(line[1:])
        code = list(map("\n".join, lines_by_marker.values()))
        self.edited_code = EditedCode(*code) if code[1] else None
        added, removed, context = [extract_term_set(text) - _KEYWORD_TERMS if text else set() for text in code]
        self.terms = added | removed | context
        self.removed_terms = removed - added - context
        """The terms that are only in removed lines. A comment that uses one is about the change itself."""
        self.topic_terms = (self.terms | extract_term_set(location.partition(":")[0])) - (added ^ removed)
        """The terms of the path and of unchanged code, which any comment on these lines may use."""

    def get_term_weight(self, term: str) -> float:
        return _UNKNOWN_TOPIC_WEIGHT if self.is_empty else _TOPIC_WEIGHT if term in self.topic_terms else 1


analyze_excerpt = lru_cache(maxsize=1024)(AnalyzedExcerpt)


def compute_text_similarity(label: AnalyzedText, comment: AnalyzedText) -> float:
    """Return the cosine similarity of two texts' terms, from 0 to 1."""
    if not label.terms or not comment.terms:
        return 0.0
    # fsum is independent of summation order, and a set's iteration order differs between processes.
    dot_product = fsum([label.terms[term] * comment.terms[term] for term in label.terms.keys() & comment.terms.keys()])
    capped_squared_norm = min(comment.squared_norm, _MAX_SQUARED_NORM_RATIO * label.squared_norm)
    return min(1.0, dot_product / sqrt(label.squared_norm * capped_squared_norm))


def compute_issue_similarity(label: AnalyzedText, comment: AnalyzedText, excerpt: AnalyzedExcerpt) -> float:
    """Return the evidence that a comment near a label describes its defect.

    Any comment on the same code names the same identifiers and topics, so other shared words count most. Terms that the
    change removes count too, even if the label does not use them, and so does citing the edited code.
    """
    label_terms, comment_terms = label.specific_terms, comment.specific_terms
    shared_prose_terms = label.prose_terms & comment.prose_terms
    shared_terms = label_terms.keys() & comment_terms.keys()
    evidence = [comment_terms[term] ** 2 for term in excerpt.removed_terms & comment_terms.keys()]
    scale = _CODE_TERMS_ONLY_WEIGHT if not evidence and shared_terms <= excerpt.terms else 1
    for term in shared_terms:
        weight = excerpt.get_term_weight(term) * (1 if term in shared_prose_terms else _IDENTIFIER_WEIGHT)
        evidence.append(weight * label_terms[term] * comment_terms[term])
    relative_label_norm: float = (label.specific_squared_norm / _TYPICAL_LABEL_SQUARED_NORM) ** _LABEL_NORM_EXPONENT
    norm = relative_label_norm * sqrt(_TYPICAL_LABEL_SQUARED_NORM * comment.specific_squared_norm)
    similarity = scale * fsum(evidence) / norm
    if not excerpt.edited_code:
        return similarity
    if shared_terms or not label.describes_defect:
        similarity += excerpt.edited_code.compute_citation_evidence(comment.code_spans)
    return _EDITED_CODE_SCALE * similarity


def _compute_squared_norm(terms: TermWeights) -> float:
    """Return the sum of the squared weights, which approximates the number of distinct words."""
    return fsum([weight * weight for weight in terms.values()])
