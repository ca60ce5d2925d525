"""Tokenization and stemming of text in any script into the weighted terms that the lexical judge compares."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from math import sqrt
from operator import itemgetter

from goldgate_worker.scoring.judges.vocabulary import STOP_WORDS, SYNONYMS

type TermWeights = dict[str, float]

_MAX_STEM_LENGTH = 6
_SUFFIXES = ("ations", "ation", "ing", "ies", "ied", "ed", "es", "ly", "s", "e", "y")

_HAN = "\u3400-\u9fff"
_HIRAGANA = "\u3040-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_HANGUL = "\uac00-\ud7a3"
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
_SCRIPTS = (_HAN, _HIRAGANA, _KATAKANA, _HANGUL, _UNSPACED_SCRIPTS)

# Words are cached, so their length is bounded.
_WORD = re.compile(r"\w{1,80}")
_IDENTIFIER_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


def extract_terms(text: str) -> TermWeights:
    """Return each distinct term of `text`, with a weight of at most 1."""
    # In ascending order of weight, the highest weight of a term is the one that remains.
    return dict(sorted(_iterate_weighted_terms(text), key=itemgetter(1)))


def extract_term_set(text: str) -> set[str]:
    """Return the terms of `text` without their weights, which is faster."""
    return set(dict(_iterate_weighted_terms(text)))


def _iterate_weighted_terms(text: str) -> Iterator[tuple[str, float]]:
    words = _WORD.findall(text) if text.isascii() else _split_words_by_script(text)
    return chain.from_iterable(map(_extract_word_terms, words))


def _split_words_by_script(text: str) -> list[str]:
    return _compile_script_pattern().findall(_strip_combining_marks(text))


@cache
def _compile_script_pattern() -> re.Pattern[str]:
    """Return a regex for a run of one script.

    It is compiled on first use, because its wide ranges compile slowly and most runs do not need it.
    """
    character_classes = [*(f"[{script}]" for script in _SCRIPTS), rf"[^\W{''.join(_SCRIPTS)}]"]
    return re.compile("|".join(f"{character_class}{{1,80}}" for character_class in character_classes))


def _strip_combining_marks(text: str) -> str:
    """Remove combining marks, because accents are often omitted and `\\w` would split a word at each mark."""
    decomposed = unicodedata.normalize("NFKD", text)
    marks = {ord(character): None for character in set(decomposed) if unicodedata.category(character).startswith("M")}
    return unicodedata.normalize("NFC", decomposed.translate(marks) if marks else decomposed)


@lru_cache(maxsize=16_384)
def _extract_word_terms(word: str) -> tuple[tuple[str, float], ...]:
    if not word.isascii():
        terms = _extract_non_ascii_terms(word.casefold())
        return tuple((term, 1.0) for term in terms if term not in _NORMALIZED_STOP_WORDS)
    parts = [part.lower() for part in _IDENTIFIER_PART.findall(word)]
    # An identifier has the weight of one word regardless of its part count: two comments on one function both name it,
    # whether or not they describe the same issue.
    return tuple((_normalize_word(part), 1 / sqrt(len(parts))) for part in parts if part not in _NORMALIZED_STOP_WORDS)


def _extract_non_ascii_terms(word: str) -> list[str]:
    """Return the terms of a non-ASCII word in one script."""
    if word in _NORMALIZED_STOP_WORDS or re.match(f"[{_HIRAGANA}]", word):
        return []  # Hiragana is mostly particles and inflectional suffixes.
    if re.match(f"[{_HAN}]", word):
        return [*word, *(bigram for bigram in _list_ngrams(word, 2) if _NORMALIZED_STOP_WORDS.isdisjoint(bigram))]
    if re.match(f"[{_UNSPACED_SCRIPTS}]", word):
        return _list_ngrams(word, 3)
    if re.match(f"[{_HANGUL}]", word):
        return [word[:2]]  # Particles and suffixes follow the root, which is usually two syllables.
    # Without a suffix list for the language, a shorter prefix approximates the stem.
    return [word[: _MAX_STEM_LENGTH - 1]]


def _list_ngrams(word: str, size: int) -> list[str]:
    return [word[start : start + size] for start in range(max(1, len(word) - size + 1))]


def _normalize_word(word: str) -> str:
    stem = _stem_word(word)
    return _CANONICAL_STEMS.get(stem, stem)[:_MAX_STEM_LENGTH]


def _stem_word(word: str) -> str:
    if not word.isalpha():
        return word
    for suffix in _SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= 3 and not word.endswith("ss"):
            word = word.removesuffix(suffix)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


_NORMALIZED_STOP_WORDS = frozenset(_strip_combining_marks(" ".join(STOP_WORDS.values())).split())
_CANONICAL_STEMS = {
    _stem_word(word): _stem_word(line.split()[0]) for line in SYNONYMS.splitlines() for word in line.split()
}
