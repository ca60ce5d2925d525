"""End-to-end tests of the live gate, with a scripted Python reviewer that logs its calls."""

import json
from collections import Counter

import pytest

from goldgate_worker.config.gate import GateSettings
from goldgate_worker.gate.statistics.sample_size import compute_confirmation_trials
from tests.support.projects import SQL_DETAIL, build_finding, build_label

REVIEWER_SOURCE = """
import json, pathlib

async def review(request):
    with open("calls.txt", "a") as calls:
        calls.write(request["title"] + "\\n")
    answers = json.loads(pathlib.Path("answers.json").read_text())
    script = answers.get(request["title"], answers["*"])
    call_count = pathlib.Path("calls.txt").read_text().split("\\n").count(request["title"])
    return {"findings": script[(call_count - 1) % len(script)]}
"""
HIT, MISS = [build_finding()], []


class LiveProject:
    """A project whose reviewer returns scripted findings."""

    def __init__(self, project):
        self.project = project
        project.write("scripted.py", REVIEWER_SOURCE)
        self.write_config()

    def write_config(self, version=None, **sections):
        self.project.write_config(
            reviewer={"kind": "python", "function": "scripted:review", "version": version}, **sections
        )

    def write_tenant(self, name, case_count, **label_fields):
        for index in range(case_count):
            self.project.write_case(f"{name}/c{index}", [build_label(**label_fields)], title=f"{name}{index}")

    def run(self, *flags, exit_code, command=("run", "--live"), **answers):
        """Run a command, and return the number of reviewer calls by case title.

        `answers` maps a case title, or `default`, to the list of findings lists that the reviewer cycles through.
        """
        self.project.write("answers.json", json.dumps({"*": answers.pop("default", [HIT])} | answers))
        call_log = self.project.write("calls.txt", "")
        self.output = self.project.run_command(*command, *flags, exit_code=exit_code).stdout
        return Counter(call_log.read_text().split())


@pytest.fixture
def live_project(project):
    return LiveProject(project)


def test_baseline_has_three_trials_and_an_unchanged_reviewer_needs_one(live_project):
    live_project.write_tenant("t", 12)
    assert set(live_project.run("--update-baseline", exit_code=0).values()) == {3}
    assert set(live_project.run(exit_code=0).values()) == {1}
    assert "this run could have seen" in live_project.output
    assert set(live_project.run("--repeats", "2", exit_code=0).values()) == {2}


def test_mock_and_live_baselines_are_independent(live_project):
    live_project.project.write_case("t/c", [build_label()], MISS)
    live_project.run("--update-baseline", exit_code=0)
    live_project.project.run(exit_code=2)
    live_project.project.run("--update-baseline", "--allow-weak-baseline", exit_code=0)
    live_project.run(default=[MISS], exit_code=1)
    live_project.project.run(exit_code=0)


def test_only_the_unclear_tenant_gets_more_rounds(live_project):
    live_project.write_tenant("a", 12)
    live_project.write_tenant("b", 12)
    live_project.run("--update-baseline", exit_code=0)
    call_counts = live_project.run(a0=[MISS], a1=[MISS], a2=[MISS], exit_code=1)
    assert call_counts["a5"] > 1
    assert call_counts["b5"] == 1
    assert {name: entry["verdict"] for name, entry in live_project.project.read_report()["tenants"].items()} == {
        "a": "regression",
        "b": "pass",
    }
    assert live_project.project.read_report()["tenants"]["a"]["findings"]["lost"]["count"] == 3


def test_zero_recall_fails_a_one_case_tenant_among_200(live_project):
    for index in range(200):
        live_project.write_tenant(f"t{index}-", 1)
    live_project.run("--update-baseline", exit_code=0)
    live_project.run(**{"t7-0": [MISS]}, exit_code=1)
    assert live_project.output.startswith("REGRESSION: 1 of 200 tenants got worse: t7-")


def test_must_catch_finding_fails_only_when_every_trial_misses_it(live_project):
    live_project.write_config(gate={"baseline_trials": 3})
    live_project.write_tenant("t", 30, must_catch=True)
    flaky_answers = {f"t{index}": [HIT, MISS, HIT] for index in range(1, 30)}
    live_project.run("--update-baseline", **flaky_answers, exit_code=0)
    assert live_project.run(t0=[MISS, MISS, HIT], exit_code=0)["t0"] == 3
    call_counts = live_project.run(t0=[MISS], exit_code=1)
    assert call_counts["t0"] == compute_confirmation_trials(3, 30, GateSettings()) == 15
    assert call_counts["t1"] == 1
    assert "a must_catch finding is lost in 1 case" in live_project.output
    assert "29 cases flaky" in live_project.output


def test_cached_baseline_answers_count_as_unchanged(live_project):
    live_project.write_config(version="1")
    live_project.write_tenant("t", 12)
    live_project.run("--update-baseline", default=[MISS, HIT, HIT], exit_code=0)
    assert not live_project.run(exit_code=0)
    tenant = live_project.project.read_report()["tenants"]["t"]
    assert tenant["cases"]["unchanged"] == 12
    assert tenant["findings"]["lost"]["count"] == 0
    assert all(change["before"] == change["after"] for change in tenant["changes"])


def test_rescore_applies_new_labels_and_a_new_judge_without_reviewer_calls(live_project):
    live_project.write_config(scoring={"match": "location"})
    live_project.write_tenant("t", 12)
    live_project.run("--update-baseline", exit_code=0)
    live_project.run(default=[[build_finding(line=50)]], exit_code=1)
    live_project.write_tenant("t", 13, lines=[40, 50])
    assert not live_project.run(command=["rescore"], exit_code=0)
    assert "left out, with no stored answer for the present pull request: t/c12" in live_project.output
    assert live_project.project.read_report()["tenants"]["t"]["totals"]["tp"] == 12

    live_project.project.write(
        "verdicts.jsonl", json.dumps({"expected": SQL_DETAIL, "comment": SQL_DETAIL, "match": False})
    )
    live_project.write_config(judge={"kind": "recorded"}, scoring={"match": "location"})
    assert not live_project.run("--baseline", "--live", command=["rescore"], exit_code=0)
    case = json.loads((live_project.project.root / "baselines/t.json").read_text())["live"]["cases"]["c0"]
    assert case["expected"][0]["lines"] == [40, 50]
    assert [entry["score"]["matches"][0]["same"] for entry in case["trials"]] == [False] * 3


def test_recorded_answers_replay_without_a_reviewer_even_with_linter_rule_ids(live_project):
    live_project.write_tenant("t", 2)
    live_project.run("--record", default=[[build_finding(rule="S608")]], exit_code=2)
    live_project.project.run("--update-baseline", exit_code=0)
    assert live_project.project.read_report()["tenants"]["t"]["totals"]["tp"] == 2


def test_no_detectable_drop_is_reported_for_a_zero_recall_baseline(live_project):
    live_project.write_tenant("t", 12)
    live_project.run("--update-baseline", "--allow-weak-baseline", default=[MISS], exit_code=0)
    live_project.run(default=[MISS], exit_code=0)
    assert "this run could have seen no drop" in live_project.output
