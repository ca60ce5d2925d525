"""Test the counts of misses and the groups of repeated noise."""

import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate_worker.config.project import TenantSettings
from goldgate_worker.domain.baseline import ScoredTrial
from goldgate_worker.domain.findings import Finding
from goldgate_worker.domain.labels import Expected
from goldgate_worker.domain.snapshot import Case
from goldgate_worker.domain.trials import Answer, Match, Score
from goldgate_worker.gate import bounded_counter, miss_breakdown, noise_groups
from goldgate_worker.gate.miss_breakdown import MissAccumulator
from goldgate_worker.gate.noise_groups import NoiseAccumulator
from goldgate_worker.scoring.misses import MissExplainer
from tests.support.projects import build_finding, build_label


def build_case(name="c", labels=(), **fields):
    hashes = dict.fromkeys(("input_sha", "wording_sha", "prompt_sha"), "")
    return Case(tenant="t", name=name, title="", expected=[Expected(**label) for label in labels], **hashes, **fields)


def build_trial(findings=(), caught_indexes=(), **fields):
    matches = [Match(expected=index, finding=number, same=True) for number, index in enumerate(caught_indexes)]
    findings = [*(build_finding() for _ in matches), *findings]
    return ScoredTrial(answer=Answer(findings=findings, **fields), score=Score(matches=matches))


def build_scoring(**fields):
    return TenantSettings(scoring=fields).scoring


def count_misses(cases):
    accumulator = MissAccumulator(build_scoring())
    for case, trials in cases:
        accumulator.add(case, trials)
    return accumulator.build_breakdown()


def group_noise(details, rules=None):
    accumulator = NoiseAccumulator()
    for index, detail in enumerate(details):
        finding = Finding(detail=detail, rule=rules and rules[index])
        accumulator.add(build_case(f"c{index}"), [build_trial([finding])])
    return accumulator.build_breakdown(20)


@pytest.mark.parametrize(
    ("scoring", "trial", "case_fields", "expected_cause"),
    [
        ({}, build_trial(), {}, "no_comment"),
        ({}, build_trial([build_finding(line=2)]), {}, "no_comment"),
        ({}, build_trial([build_finding()]), {}, "not_described"),
        ({}, build_trial([build_finding(line=60)]), {}, "wrong_lines"),
        ({}, build_trial([build_finding(line=line) for line in range(900, 59, -1)]), {}, "wrong_lines"),
        ({"match": "location"}, build_trial([build_finding(category="style")]), {}, "wrong_category"),
        ({}, build_trial(unusable="cut off"), {}, "unusable_reply"),
        ({}, build_trial(), {"recorded": {"findings": [build_finding(rule="gone")]}}, "rule_not_routed"),
        ({}, build_trial(), {"visible": {"other.py": [(1, 9)]}}, "label_outside_diff"),
        ({"only_in_diff": True}, build_trial([build_finding()]), {"visible": {}}, "comment_outside_diff"),
    ],
)
def test_miss_has_the_cause_of_its_nearest_comment(scoring, trial, case_fields, expected_cause):
    case = build_case(labels=[build_label()], **case_fields)
    assert MissExplainer(case, trial.answer, trial.score, build_scoring(**scoring)).explain(0).cause == expected_cause


def test_misses_are_means_over_trials_with_the_number_of_labels():
    labels = [build_label(severity="High."), build_label(file="ci/Dockerfile"), {"detail": "No tests."}]
    trials = [build_trial(caught_indexes=[0]), build_trial(unusable="cut off")]
    misses = count_misses([(build_case(labels=labels, tags=["auth", "api"]), trials)])
    assert misses.by_cause == {"unusable_reply": 1.5, "no_comment": 1}
    assert misses.by_path == {"(none)": 1, "ci/Dockerfile": 1, "app/orders.py": 0.5}
    assert misses.by_language == {"(none)": 1, "Dockerfile": 1, "Python": 0.5}
    assert misses.by_severity == {"(none)": 2, "high": 0.5}
    assert misses.by_tag == {"api": 2.5, "auth": 2.5}
    assert misses.expected["tag"] == {"api": 3, "auth": 3}


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 150))
def test_every_miss_is_counted_once_when_keys_exceed_their_limit(seed, case_count):
    rng, cases = random.Random(seed), []
    for _ in range(case_count):
        path = "/".join(str(rng.randrange(40)) for _ in range(rng.randint(1, 4))) + f".x{rng.randrange(80)}"
        trial = build_trial(caught_indexes=[0] * (rng.random() < 0.3))
        cases.append((build_case(labels=[build_label(file=path, severity=path)]), [trial]))
    with pytest.MonkeyPatch.context() as monkeypatch:
        for module in (bounded_counter, miss_breakdown):
            monkeypatch.setattr(module, "MAX_TRACKED_KEYS", 60)
        misses = count_misses(cases)
    miss_count = sum(not trial.score.matches for _, [trial] in cases)
    for counts in (misses.by_cause, misses.by_path, misses.by_language, misses.by_tag, misses.by_severity):
        assert sum(counts.values()) == misses.count == miss_count
        assert len(counts) <= 51


def test_many_files_are_rolled_up_into_directories():
    paths = [f"src/{'api' if index % 3 else 'web'}/{index}.py" for index in range(90)]
    misses = count_misses((build_case(labels=[build_label(file=path)]), [build_trial()]) for path in paths)
    assert misses.by_path == {"src/api/": 60, "src/web/": 30}


@pytest.mark.parametrize(
    "details",
    [
        ["Unused variable `total`", "Unused variable count", "unused variable 'user_id'."],
        ["Line too long (131 > 120)", "Line too long (88 > 79)"],
        ["Consider adding a docstring to loadUser()", "Consider adding a docstring to process."],
        ["Avoid the magic number 86400 in app/a.py", "**Avoid** the magic number 3.14 in lib/b.go <!-- id 7 -->"],
        ["变量 `total` 没有被使用", "变量 `count` 没有被使用"],
    ],
)
def test_comments_that_differ_in_names_and_numbers_are_one_group(details):
    [group] = group_noise(details).groups
    assert group.count == group.case_count == len(details)


def test_different_comments_and_different_rules_are_separate():
    details = [
        "Possible SQL injection",
        "Possible race condition",
        "Unused import os",
        "Unused variable x",
        "`a`",
        "`b`",
    ]
    assert group_noise(details).groups == []
    noise = group_noise(["Add a test."] * 5, ["tests", "tests", "tests", None, None])
    assert [(group.rule, group.count) for group in noise.groups] == [("tests", 3), (None, 2)]
    assert noise.by_rule == {"tests": 3, "(none)": 2}


def test_comment_in_every_trial_of_one_case_is_not_repeated_noise():
    accumulator = NoiseAccumulator()
    accumulator.add(build_case(), [build_trial([build_finding()])] * 3)
    noise = accumulator.build_breakdown(20)
    assert (noise.count, noise.groups) == (1, [])


def test_frequent_comment_survives_the_eviction_of_rare_ones(monkeypatch):
    monkeypatch.setattr(noise_groups, "MAX_TRACKED_GROUPS", 80)
    rng = random.Random(2)
    rare_details = (" ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(6)) for _ in range(500))
    noise = group_noise(
        detail if index % 10 else f"Add a test for f{index}." for index, detail in enumerate(rare_details)
    )
    assert [group.count for group in noise.groups] == [50]
    assert (noise.count, noise.is_exact) == (500, False)
