"""Seeded mutation of text and JSON values. GOLDGATE_FUZZ_RUNS sets the number of inputs of each fuzz test."""

import copy
import os
import random

RUN_COUNT = int(os.environ.get("GOLDGATE_FUZZ_RUNS", "150"))

_FRAGMENTS = [
    *"\n\r\t \0\"'`\\[]{}()<>&#*!|:,-@%?~/\ufeff\u2028\x85\x1cé😀²٣",
    *("\r\n", "---\n", "```", "<!--", "-->", "&a ", "*a", "../", "**", "null", "-1", "9" * 5_000, "1e999", "%00"),
    *("&#99999999999;", "\\u{110000}", "\\ud800", "@@ -1 +1 @@\n", "- ", "? ", ": "),
]
_JSON_VALUES = [None, True, -1, 0, 10**30, 1.5, "", "x", "\0", "9" * 30, [], [None], [[]], {}, {"type": None}]


def generate_mutated_texts(text):
    rng = random.Random(text)
    for _ in range(RUN_COUNT):
        mutated = text
        for _ in range(rng.randint(1, 4)):
            start = rng.randint(0, len(mutated))
            stop = start + rng.choice([0, 0, 1, 3, 20])
            replacement = rng.choice(["", mutated[start:stop] * 2, *rng.choices(_FRAGMENTS, k=4)])
            mutated = mutated[:start] + replacement + mutated[stop:]
        yield mutated


def generate_mutated_values(value):
    """Yield copies of the JSON `value`, each with one member deleted or replaced."""
    rng = random.Random(0)
    for _ in range(RUN_COUNT):
        mutated = copy.deepcopy(value)
        container, key = rng.choice(list(_list_members(mutated)))
        if rng.random() < 0.15:
            del container[key]
        else:
            container[key] = copy.deepcopy(rng.choice(_JSON_VALUES))
        yield mutated


def _list_members(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _list_members(value[key])
