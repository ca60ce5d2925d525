"""A baseline update deepens a new reference whose trials vary."""

import pytest

import goldgate
from tests.support.baseline_project import HIT, MISS, BaselineProject, build_names
from tests.support.projects import build_finding, build_label
from tests.support.provider import Turn

NAMES = build_names(12)
DEEPENING_COMMAND = "--extend-baseline --repeats 12"


@pytest.fixture
def team(project):
    team = BaselineProject(project)
    team.write_config(gate={})
    team.write_cases(NAMES)
    return team


def build_flaky_script(flaky_count):
    return lambda name, call_index: MISS if name in NAMES[:flaky_count] and call_index % 3 == 1 else HIT


def get_reference_sizes(team):
    return {len(case.reference_trials) for case in team.read_cases().values()}


@pytest.mark.parametrize(("flaky_count", "expected_size"), [(0, 3), (2, 3), (3, 12)])
def test_a_first_baseline_is_deepened_in_every_case_if_three_vary(team, flaky_count, expected_size):
    report = team.run(build_flaky_script(flaky_count), update_baseline=True)
    assert set(team.call_counts.values()) == get_reference_sizes(team) == {expected_size}
    assert not any(DEEPENING_COMMAND in note for note in report.notes)


def test_an_update_that_keeps_the_reference_is_not_deepened(team):
    team.run(build_flaky_script(4), update_baseline=True)
    team.write_config(version="2", gate={})
    team.run(build_flaky_script(4), update_baseline=True)
    assert (set(team.call_counts.values()), get_reference_sizes(team)) == ({3}, {12})


def test_an_improvement_replaces_a_deep_reference_with_a_deep_one(team):
    team.run(lambda name, call_index: HIT if call_index % 3 == 0 else MISS, update_baseline=True)
    team.write_config(version="2", gate={})
    team.run(build_flaky_script(3), update_baseline=True)
    assert set(team.call_counts.values()) == get_reference_sizes(team) == {12}
    assert not any(case.reference for case in team.read_cases().values())


@pytest.mark.parametrize(("gate", "repeats"), [({"baseline_trials": 3}, None), ({}, 3)])
def test_a_fixed_depth_gets_the_command_that_deepens_it(team, gate, repeats):
    team.write_config(gate=gate)
    report = team.run(build_flaky_script(3), update_baseline=True, repeats=repeats)
    assert get_reference_sizes(team) == {3}
    assert any(DEEPENING_COMMAND in note for note in report.notes)


def test_a_budget_that_does_not_cover_deepening_still_records_the_baseline(project, provider):
    for name in NAMES:
        project.write_case(f"t/{name}", [build_label()], title=name)
    provider.respond = lambda _: Turn(findings=[build_finding()] * (provider.stats.requests % 5 > 0), output_tokens=100)
    reviewer = provider.build_endpoint(max_reply_tokens=100)
    prices = {reviewer["model"]: {"input": 0, "output": 10_000}}
    config = project.write_config(reviewer=reviewer, prices=prices, limits={"budget_usd": 100, "concurrency": 1})
    report = goldgate.run(config=config, live=True, update_baseline=True)
    assert (report.verdict, report.usage.cost_usd) == ("pass", pytest.approx(36))
    assert any("limits.budget_usd does not cover more" in note for note in report.tenants["t"].notes)
    assert (
        "the baseline gets up to 108 more trials"
        in project.run_command("run", "--live", "--update-baseline", "--dry-run").stdout
    )
