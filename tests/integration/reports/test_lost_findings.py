"""Test that every report keeps "lost" for what the trials support, and explains misses and noise."""

import json

import pytest

from goldgate.reports.comparison.compare import compare_results
from goldgate.reports.comparison.results import read_run_results
from goldgate.reports.terminal import print_summary
from goldgate_worker.store.run_store import RunStore
from tests.support.projects import build_finding, build_label
from tests.support.stored_runs import StoredRunBuilder, build_caught_trial, build_missed_trial

HIT, MISS = build_caught_trial(), build_missed_trial()
FLAKY_CASES = [([HIT, HIT, MISS], [HIT])] * 9


def write_run(directory, cases):
    run = StoredRunBuilder(directory, "live")
    for index, (baseline_trials, candidate_trials) in enumerate(cases):
        run.add_case(f"shop/c{index:02}", baseline_trials, candidate_trials)
    run.write_html_report()
    return run.store.path


@pytest.fixture
def read_reports(tmp_path, capsys):
    """Provide a function that gates cases, and returns the tenant's JSON and the text of each other format."""

    def gate_cases(cases):
        with RunStore.open(write_run(tmp_path, cases)) as store:
            print_summary(store.get_report())
        texts = {name: (tmp_path / "reports" / name).read_text() for name in ("report.md", "junit.xml")}
        tenant = json.loads((tmp_path / "reports/report.json").read_text())["tenants"]["shop"]
        return tenant, texts | {"terminal": capsys.readouterr().out}

    return gate_cases


def test_chance_misses_of_a_passing_run_are_counted_but_not_lost(read_reports):
    tenant, texts = read_reports([*FLAKY_CASES, *[([HIT] * 3, [MISS])] * 3])
    assert tenant["verdict"] == "pass"
    assert (tenant["findings"]["lost"]["count"], tenant["findings"]["missed_more_often"]["count"]) == (0, 3)
    assert tenant["case_lists"]["worse"] == []
    assert not any("lost" in text.lower() for text in texts.values())
    assert "3 findings missed more often than in the baseline" in texts["terminal"]


def test_regression_separates_lost_findings_from_weaker_evidence(read_reports):
    flaky_cases = [([HIT, MISS, MISS], [HIT] * 4 + [MISS] * 2)] * 20
    tenant, texts = read_reports([([HIT] * 3, [HIT] * 2 + [MISS] * 4), *[([HIT] * 3, [MISS] * 6)] * 14, *flaky_cases])
    assert tenant["verdict"] == "regression"
    assert tenant["findings"]["lost"]["count"] == 14
    [weak_finding] = tenant["findings"]["missed_more_often"]["items"]
    assert weak_finding["trials"] == {"baseline_caught": 3, "baseline_total": 3, "caught": 2, "total": 6}
    for text in texts.values():
        assert "caught in 0 of 6 trials, and in 3 of 3 in the baseline" in text
        assert "caught in 2 of 6 trials, and in 3 of 3 in the baseline" in text


def test_regression_without_a_large_drop_names_the_likeliest_losses(read_reports):
    tenant, texts = read_reports([*[([HIT] * 4, [HIT] * 3 + [MISS])] * 40, ([HIT] * 4, [HIT, HIT, MISS, MISS])])
    assert tenant["verdict"] == "regression"
    assert tenant["findings"]["lost"]["count"] == 0
    assert tenant["findings"]["missed_more_often"]["items"][0]["case"] == "c40"
    assert all("caught in 2 of 4 trials, and in 4 of 4 in the baseline" in text for text in texts.values())


@pytest.mark.parametrize(
    ("trial_count", "expected_text"),
    [
        (1, "is missed more often, which may be chance (caught in 0 of 1 trial, and in 1 of 1 in the baseline)"),
        (4, "is no longer caught (caught in 0 of 4 trials, and in 4 of 4 in the baseline)"),
    ],
)
def test_comparison_words_a_drop_according_to_its_evidence(tmp_path, trial_count, expected_text):
    old_path, new_path = (
        write_run(tmp_path / name, [([], [trial] * trial_count)]) for name, trial in (("old", HIT), ("new", MISS))
    )
    with RunStore.open(old_path) as old, RunStore.open(new_path) as new:
        comparison = compare_results([*read_run_results(old)], [*read_run_results(new)], "")
    assert expected_text in comparison.to_markdown()


def test_run_explains_its_misses_by_tag_and_groups_its_noise(project):
    for name in ("total", "count"):
        noise = build_finding(line=2, detail=f"Unused variable `{name}`", rule="tidy")
        project.write_case(f"shop/{name}", [build_label(severity="high")], [noise], tags=["auth"])
    project.write_config(reviewer={"rules": "rules"})
    project.write("rules/tidy.md", "Be tidy.\n")
    output = project.run(exit_code=2).stdout
    assert project.read_report()["tenants"]["shop"]["misses"]["by_cause"] == {"no_comment": 2}
    assert "misses by tag: auth 2 of 2\n  misses by severity: high 2 of 2" in output
    assert "repeated noise, 2 times in 2 cases, rule tidy: Unused variable `count`" in output
