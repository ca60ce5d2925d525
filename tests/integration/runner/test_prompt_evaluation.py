"""`goldgate.evaluate_prompt` and `goldgate.list_cases`."""

import pytest

import goldgate
from tests.support.projects import SQL_DETAIL, build_finding, build_label, build_new_file_diff
from tests.support.provider import Provider, Turn

NOISE = build_finding(line=3, category="tests", detail="No test covers this.")


def respond(received):
    """Answer according to the words in the prompt."""
    if "garbled" in received.prompt:
        return Turn(text="No JSON.")
    if "outage" in received.prompt and "+clean" in received.prompt:
        return Turn(status=400, text="The request is too long.")
    findings = [build_finding()] if "injection" in received.prompt and "+clean" not in received.prompt else []
    return Turn(findings=findings + [NOISE] * ("pedantic" in received.prompt))


@pytest.fixture
def provider(project, monkeypatch):
    project.write_case("t/bug", [build_label()], tags=["train"])
    project.write_case("t/clean", [], diff=build_new_file_diff(word="clean"))
    project.write("baselines/t.json", "a baseline must not be read")
    monkeypatch.chdir(project.root)
    with Provider(respond) as provider:
        project.write_config(reviewer=provider.build_endpoint())
        yield provider


@pytest.mark.parametrize(
    ("prompt", "expected_scores"),
    [
        ("Find injection.", [1, 1]),
        ("Find nothing.", [0, 1]),
        ("pedantic injection", [2 / 3, 1 / 2]),
        ("garbled", [0, 0]),
    ],
)
def test_each_case_is_scored(provider, prompt, expected_scores):
    evaluation = goldgate.evaluate_prompt(prompt)
    assert [evaluation.cases[name].score for name in ("t/bug", "t/clean")] == pytest.approx(expected_scores)
    assert evaluation.score == pytest.approx(sum(expected_scores) / 2)


def test_feedback_names_the_misses_and_noise_and_nothing_is_stored(project, provider):
    evaluation = goldgate.evaluate_prompt("Be pedantic.", tags="train", repeats=2)
    [case] = evaluation.cases.values()
    assert f"miss in 2 of 2 trials: app/orders.py:40-44 [security] {SQL_DETAIL}" in case.feedback
    assert "noise in 2 of 2 trials: app/orders.py:3 [tests] No test covers this." in case.feedback
    assert case.diff == build_new_file_diff()
    assert evaluation.usage.reviewer_calls == 2
    assert goldgate.evaluate_prompt("Be pedantic.", cases=["t/bug", "t/bug"]).usage.reviewer_calls == 0
    assert not (project.root / "reports").exists()
    assert not list((project.root / ".goldgate/runs").iterdir())
    assert goldgate.list_cases() == ["t/bug", "t/clean"]
    assert goldgate.list_cases(tags="train") == ["t/bug"]


async def test_an_error_is_not_scored_as_a_bad_prompt(provider):
    with pytest.raises(goldgate.IncompleteEvaluationError, match="1 of 2 cases ended without a result") as error:
        await goldgate.evaluate_prompt_async("injection outage")
    assert {name: case.score for name, case in error.value.evaluation.cases.items()} == {"t/bug": 1, "t/clean": None}
