"""An update reports what it accepts, and replaces the gate's reference only deliberately or for a better reviewer."""

import json
import shutil

import pytest

from goldgate.project.history import find_stored_run
from goldgate.project.layout import open_project
from goldgate.reports import compare_results, open_results
from goldgate.runner.baseline_reference import build_updated_section
from goldgate.runner.baseline_update import update_baseline
from goldgate.runner.rescore import rescore_baselines
from goldgate_worker.domain.progress import Progress
from goldgate_worker.gate import choose_reference_action
from goldgate_worker.store.run_store import RunStore
from tests.support.baseline_project import HIT, MISS, build_names
from tests.support.projects import SQL_DETAIL, build_label

NAMES = build_names(20)


def build_script(lost_count):
    """Return a reviewer that always misses the first `lost_count` cases, and misses the last 8 in one trial of 3."""

    def get_findings(name, call_index):
        index = NAMES.index(name)
        return MISS if index < lost_count or (index >= 12 and (index + call_index) % 3 == 0) else HIT

    return get_findings


def get_recall(tenant):
    return next(change for change in tenant.changes if (change.metric, change.category) == ("recall", None))


def update(team, lost_count, **options):
    team.write_config(version=str(lost_count))
    return team.run(build_script(lost_count), update_baseline=True, **options)


@pytest.fixture
def team(team):
    team.write_cases(NAMES)
    update(team, 0)
    return team


def test_small_drops_add_up_against_the_reference_until_they_are_accepted(team):
    original_cases = team.read_cases()
    for lost_count in range(1, 6):
        tenant = update(team, lost_count)
        assert tenant.baseline_change.keeps_reference
        assert get_recall(tenant).before - get_recall(tenant).after == pytest.approx(lost_count / 20)
    assert "worse than the reference, which was kept: t" in team.read_markdown_report()
    assert all(case.reference.trials == original_cases[name].trials for name, case in team.read_cases().items())
    assert not team.read_cases()["c04"].trials[0].score.matches

    # The cache holds the last update's answers, which must not count as unchanged.
    tenant = team.run(build_script(5))
    assert tenant.verdict == "regression"
    assert "compared with the reference, recorded 5 updates earlier" in tenant.notes

    assert not update(team, 5).baseline_change.keeps_reference
    assert "accepts a regression in: t" in team.read_markdown_report()
    assert team.run(build_script(5), cache=False).verdict == "pass"


def test_a_clear_regression_is_accepted_and_reported_against_the_old_baseline(team):
    tenant = update(team, 10)
    assert tenant.verdict == "pass"
    assert tenant.reasons[0].startswith("against the old baseline, recall fell")
    assert tenant.findings.lost.count == 10
    assert not any(case.reference for case in team.read_cases().values())


def test_a_better_reviewer_raises_the_reference(team):
    update(team, 10)
    tenant = update(team, 0)
    assert not tenant.baseline_change.keeps_reference
    assert not tenant.baseline_change.is_worse
    assert team.run(build_script(8), cache=False).verdict == "regression"


def test_cached_answers_of_the_last_update_count_as_unchanged(team):
    update(team, 1)
    assert team.run().cases.unchanged == 20
    assert not team.call_counts


def test_reset_reference_accepts_a_small_drop_and_compare_flags_it(team):
    update(team, 1)
    old_directory = shutil.copytree(team.project.root / "baselines", team.project.root / "old")

    def list_review_items():
        project = open_project(team.config_file)
        with open_results(project, str(old_directory)) as old, open_results(project, str(project.baselines)) as new:
            return compare_results(old, new, "").needs_review

    assert update(team, 1).baseline_change.keeps_reference
    assert list_review_items() == []
    assert not update(team, 1, reset_reference=True).baseline_change.keeps_reference
    assert "the reference was replaced in 20 cases: recall fell" in list_review_items()[0]


def test_an_unaccepted_drop_can_be_accepted_without_reviewer_calls(team):
    for lost_count in range(1, 6):
        update(team, lost_count)
    team.call_counts.clear()
    report = rescore_baselines(open_project(team.config_file), "live", (), Progress(), reset_reference=True)
    assert report.tenants["t"].reasons[0].startswith("against the old baseline, recall fell")
    assert not team.call_counts
    assert team.run(build_script(5), cache=False).verdict == "pass"


def test_finalizing_an_update_again_does_not_undo_a_reset(team):
    update(team, 1)
    project = open_project(team.config_file)
    rescore_baselines(project, "live", (), Progress(), reset_reference=True)
    reset_files = team.read_files()
    with RunStore.open(find_stored_run(project, team.report.run_id)) as store:
        update_baseline(project, store, "t", team.report.tenants["t"])
    assert team.read_files() == reset_files


def test_a_recorded_cost_is_not_reported_again_and_can_then_be_gated(team):
    def run_at_cost(cost_usd, **options):
        script = build_script(0)
        return team.run(
            lambda *call: {"findings": script(*call), "usage": {"cost_usd": cost_usd}}, cache=False, **options
        )

    team.write_config(gate={"max_cost_ratio": 2})
    assert run_at_cost(0.1).verdict == "no-baseline"
    assert not run_at_cost(0.1, update_baseline=True).baseline_change.keeps_reference
    assert run_at_cost(1).verdict == "regression"
    assert run_at_cost(0.1).verdict == "pass"
    team.write_config()
    assert "cost" in [change.metric for change in run_at_cost(1, update_baseline=True).usage_rises]
    assert "cost" not in [change.metric for change in run_at_cost(1).usage_rises]


@pytest.mark.parametrize(("lost_count", "expected_reference_count"), [(0, 20), (10, 0)])
def test_a_baseline_that_the_server_builds_from_a_gate_keeps_the_reference_only_after_a_pass(
    team, lost_count, expected_reference_count
):
    tenant = team.run(build_script(lost_count), cache=False)
    with RunStore.open(find_stored_run(open_project(team.config_file))) as store:
        _, cases = build_updated_section(store, "t", choose_reference_action(store, "t", tenant))
        assert sum(case.reference is not None for _, case in cases) == expected_reference_count


def test_more_trials_replace_only_a_reference_of_the_same_reviewer(team):
    assert not update(team, 0, repeats=6).baseline_change.keeps_reference
    assert "although it has fewer trials" in update(team, 1, repeats=9).notes[-1]


def test_a_newly_caught_must_catch_finding_is_guarded_at_once(team):
    team.project.write_case("t/c00", [build_label(must_catch=True)], title="c00")
    update(team, 1, reset_reference=True)
    assert update(team, 0).baseline_change.keeps_reference
    assert [name for name, case in team.read_cases().items() if not case.reference] == ["c00"]
    assert team.run(build_script(1), cache=False).verdict == "regression"


def test_the_reference_survives_relabelling_and_rescoring(team):
    update(team, 1)
    team.project.write_case("t/c00", [build_label(lines=[1, 2], detail="A leak."), build_label()], title="c00")
    rescore_baselines(open_project(team.config_file), "live", (), Progress())
    case = team.read_cases()["c00"]
    assert [trial.score.matches[0].expected for trial in case.reference.trials] == [1, 1, 1]
    assert not any(trial.score.matches for trial in case.trials)
    assert team.baseline_file.read("live")[0].reference.update_count == 1


def test_trials_are_added_only_to_a_reference_of_the_same_reviewer(team):
    update(team, 0)
    team.run(build_script(0), extend_baseline=True, repeats=4)
    assert {len(case.reference.trials) for case in team.read_cases().values()} == {4}
    update(team, 1)
    assert "no trials were added to 20 cases" in team.run(extend_baseline=True, repeats=6).notes[0]
    assert not team.call_counts


def test_a_mock_update_reports_what_it_accepts_even_if_the_judge_cannot_rescore(team):
    team.run(live=False, update_baseline=True)
    team.project.write_mock("t/c00", MISS)
    tenant = team.run(live=False, update_baseline=True)
    assert [finding.case for finding in tenant.findings.lost.items] == ["c00"]
    assert "accepts a regression in: t" in team.read_markdown_report()

    team.write_config(judge={"kind": "recorded"})
    comment = "The name is concatenated into the query."
    team.project.write("verdicts.jsonl", json.dumps({"expected": SQL_DETAIL, "comment": comment, "match": True}))
    for name in NAMES:
        team.project.write_mock(f"t/{name}", [HIT[0] | {"detail": comment}])
    tenant = team.run(live=False, update_baseline=True)
    assert tenant.verdict == "pass"
    assert tenant.case_lists.added == []
    assert "20 cases not compared with the old baseline" in tenant.notes[-1]
