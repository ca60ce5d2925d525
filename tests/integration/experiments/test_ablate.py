"""`goldgate ablate`, against the scripted provider."""

import json

import pytest

import goldgate
from goldgate.experiments import format_ablation
from tests.support.projects import SQL_DETAIL, build_finding, build_new_file_diff
from tests.support.provider import Turn
from tests.support.variant_project import parse_case_index

NOISE = build_finding(line=3, detail="Consider adding a docstring.")


@pytest.fixture
def ruled_project(variant_project):
    """`sql` helps cases 0 to 3, `docs` adds noise to the clean cases 4 to 7, and `tone` has no effect on any."""
    project = variant_project.project
    variant_project.write_cases(range(4), diff=build_new_file_diff() + build_new_file_diff("db/query.py"))
    for index in range(4, 8):
        project.write_case(f"shop/case-{index}", [], title=f"case-{index}", diff=build_new_file_diff("docs/conf.py"))
    for name, paths in (("sql", "[db/]"), ("docs", "[docs/]"), ("go", "['*.go']"), ("tone", "['*']")):
        project.write(f"rules/{name}.md", f"---\npaths: {paths}\n---\nText of {name}. {'Word. ' * 60}")
    variant_project.write_config(reviewer={"rules": "rules"})
    variant_project.finds_label = lambda model, prompt, index: (
        Turn(findings=[NOISE], output_tokens=15) if "Text of docs" in prompt else "Text of sql" in prompt
    )
    return variant_project


def test_each_rule_gets_its_effect_from_only_the_cases_that_it_reaches(ruled_project, redis_url):
    result = goldgate.ablate(config=ruled_project.config_file, redis=redis_url).model_dump()
    rules = {rule["rule"]: rule for rule in result["rules"]}
    assert {name: rule["effect"] for name, rule in rules.items()} == {
        "docs": "hurts",
        "go": "unclear",
        "sql": "helps",
        "tone": "unclear",
    }
    assert (rules["sql"]["findings"]["value"], rules["sql"]["noise"]["value"]) == (4, 0)
    assert (rules["docs"]["findings"]["value"], rules["docs"]["noise"]["value"]) == (0, 4)
    assert rules["sql"]["findings"]["examples"]["items"][0]["detail"] == SQL_DETAIL
    assert rules["docs"]["noise"]["examples"]["items"][0]["detail"] == NOISE["detail"]
    assert rules["tone"]["tokens"] == pytest.approx(rules["tone"]["prompt_tokens"], rel=0.1)
    assert rules["docs"]["cost_usd"] == pytest.approx(0.005)
    assert rules["go"]["note"] == "it reaches no selected case"
    requests = ruled_project.provider.received
    assert result["usage"]["reviewer_calls"] == len(requests) < 144
    for name, indices in (("sql", range(4)), ("docs", range(4, 8))):
        calls = [request for request in requests if parse_case_index(request) in indices]
        assert sum(f"Text of {name}" not in request.prompt for request in calls) == 4 * rules[name]["trials"]


def test_a_dry_run_calls_nothing_and_a_spent_budget_decides_nothing(ruled_project):
    ruled_project.write_config(reviewer={"rules": "rules"}, limits={"budget_usd": 0.2})
    completed = ruled_project.project.run_command(
        "ablate", "--live", "--dry-run", "--json", "--rule", "sql", exit_code=0
    )
    estimate = "\n".join(json.loads(completed.stdout)["notes"])
    assert "takes from 16 to 48 trials" in estimate
    assert "Total: 48 calls" in estimate
    assert ruled_project.provider.received == []

    ablation = goldgate.ablate(config=ruled_project.config_file, rules=["sql"], repeats=4)
    assert (ablation.exit_code, ablation.rules[0].effect, ablation.rules[0].findings) == (3, "unclear", None)
    assert len(ruled_project.provider.received) <= 20

    ruled_project.write_config(reviewer={"rules": "rules"})
    text = format_ablation(goldgate.ablate(config=ruled_project.config_file, rules="sql", repeats=4, resume=True))
    assert text.startswith("1 rule: hurts 0, helps 1, unclear 0")
    assert f"brings  shop/case-0: {SQL_DETAIL} (in 4 of 4 trials, 0 without)" in text
    assert len(ruled_project.provider.received) == 32


def test_a_tenants_own_rule_is_measured_apart_from_the_shared_one(ruled_project):
    ruled_project.write_cases(range(8, 12), tenant="bank")
    ruled_project.project.write("rules/bank/sql.md", "Another text.")
    ablation = goldgate.ablate(config=ruled_project.config_file, rules="sql")
    assert [(rule.tenants, rule.effect) for rule in ablation.rules] == [(["bank"], "unclear"), (["shop"], "helps")]


def test_unknown_or_missing_rules_are_rejected(ruled_project):
    with pytest.raises(goldgate.InputError, match="there is no rule 'sqll'; did you mean 'sql'"):
        goldgate.ablate(config=ruled_project.config_file, rules="sqll")
    ruled_project.write_config()
    with pytest.raises(goldgate.InputError, match="the reviewer has no rules"):
        goldgate.ablate(config=ruled_project.config_file)
