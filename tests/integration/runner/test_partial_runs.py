"""Partial and named runs, and runs with overrides: their reports, and their effect on what reads stored runs."""

import json

import pytest

import goldgate
from goldgate.project import open_project, open_run_project
from goldgate.reports.html.trend import load_recent_summaries
from goldgate.runner import run_history
from goldgate.runner.rescore import rescore_run
from goldgate_worker.store import RunStore
from tests.support.projects import SQL_DETAIL, build_finding, build_label, build_new_file_diff
from tests.support.provider import Provider, Turn

NOISE = build_finding(line=3, category="tests", detail="No test covers this.")


@pytest.fixture
def config(project):
    """Write a project with a mock baseline, in which one rule reaches only the case a/go."""
    project.write_case("a/hit", [build_label()], [build_finding()], tags=["auth"])
    project.write_case("a/silent", [build_label()], [])
    project.write_case("a/go", [], [], diff=build_new_file_diff("main.go"))
    project.write_case("b/hit", [build_label()], [build_finding()])
    project.write("rules/go.md", "---\nglobs: '*.go'\n---\nCheck errors.")
    config = project.write_config(reviewer={"rules": ["rules"]})
    goldgate.run(config=config, update_baseline=True, name="whole")
    return config


@pytest.fixture
def provider(project, config):
    """Add a live baseline, and yield a provider that finds nothing if the prompt says to be lenient."""

    def respond(received):
        is_silent = "lenient" in received.prompt or "main.go" in received.prompt
        return Turn(findings=[] if is_silent else [build_finding()])

    with Provider(respond) as provider:
        project.write_config(reviewer=provider.build_endpoint(rules=["rules"]))
        goldgate.run(config=config, live=True, update_baseline=True, repeats=3)
        yield provider


def test_one_case_prints_its_findings_and_every_report_says_that_it_is_partial(project, config):
    project.write_case(
        "a/hit", [build_label(), build_label(lines=[10, 12], detail="A race.")], [build_finding(), NOISE]
    )
    output = project.run("--case", "corpus/a/hit/", "--name", "try 1", exit_code=1).stdout
    assert f"hit: app/orders.py:40-44 [security] {SQL_DETAIL}" in output
    assert "miss: app/orders.py:10-12 [security] A race." in output
    assert "noise: app/orders.py:3 [tests] No test covers this." in output
    texts = [(project.root / "reports" / name).read_text() for name in ("report.md", "junit.xml", "report.html")]
    for text in (output, *texts):
        assert "partial run (a/hit)" in text.replace("\\", "")
    report = project.read_report()
    assert report["partial"] == {"cases": ["a/hit"], "tags": []}
    assert report["tenants"]["a"]["case_lists"]["removed"] == []
    assert "rule" not in output
    assert "regression (partial)  try 1" in project.run_command("runs", "list", exit_code=0).stdout


def test_a_partial_run_is_gated_on_its_own_cases(project, config):
    assert goldgate.run(config=config, cases="a/silent").verdict == "pass"
    project.write_mock("a/hit", [])
    assert goldgate.run(config=config, tags="auth").verdict == "regression"
    project.write_case("a/new", [build_label()], [])
    [reason] = goldgate.run(config=config, cases="a/new").tenants["a"].reasons
    assert reason.endswith("goldgate run --extend-baseline")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"cases": "a/hit", "update_baseline": True}, "a partial run cannot write a baseline"),
        ({"tags": "auth", "extend_baseline": True}, "a partial run cannot write a baseline"),
        ({"model": "openai:other"}, "cannot test --model or --prompt; add --live"),
        ({"prompt_text": "x", "live": True, "update_baseline": True}, "describe the configured reviewer"),
        ({"prompt_text": "x", "live": True, "record": True}, "describe the configured reviewer"),
        ({"prompt": "Two\nlines", "live": True}, "pass the prompt itself as prompt_text"),
        ({"prompt_text": "a\ud800", "live": True}, "lone surrogate at index 1"),
        ({"cases": []}, "cases is empty"),
        ({"name": "latest"}, "could be mistaken for"),
        ({"name": "20270108"}, "could be mistaken for"),
        ({"name": "a\nb"}, "printable characters"),
    ],
    ids=ascii,
)
def test_options_that_would_mislead_are_refused(project, arguments, expected_message):
    with pytest.raises(goldgate.InputError, match=expected_message):
        goldgate.run(config=project.write_config(), **arguments)


def test_a_name_refers_to_its_newest_run(config, monkeypatch):
    monkeypatch.chdir(config.parent)
    for name in ("rules", "v1.2"):
        goldgate.run(cases="a/go", name=name)
        newest = goldgate.run(cases="a/hit", name=name)
        assert goldgate.load_run(name).run_id == newest.run_id
    with pytest.raises(goldgate.InputError, match="there is no stored run 'whol'; did you mean 'whole'"):
        goldgate.load_run("whol")


def test_comparing_a_partial_run_removes_no_case_or_tenant(project, config):
    partial = goldgate.run(config=config, cases="a/hit")
    for old, new in (("whole", partial), (partial, "whole"), (project.root / "baselines", partial)):
        comparison = goldgate.compare_runs(old, new, config=config)
        assert comparison.needs_review == []
        assert [item for section in comparison.listed for item in section.items] == [
            "a partial run, so only 1 case can be compared"
        ]
    assert goldgate.compare_runs(partial, goldgate.run(config=config, cases="a/go"), config=config).exit_code == 1
    with pytest.raises(goldgate.InputError, match="nothing is compared"):
        goldgate.compare_runs(partial, goldgate.run(config=config, cases="b/hit"), config=config)


def test_the_trend_and_triage_skip_a_partial_run_and_its_rescoring(config):
    whole = goldgate.load_run(config=config)
    goldgate.run(config=config, tags="auth")
    rescored = rescore_run(open_project(config), "latest", (), goldgate.Progress())
    assert rescored.partial.cases == ["a/hit"]
    assert open_run_project(config, None, None)[1] == whole.path
    report = goldgate.run(config=config)
    with RunStore.open(goldgate.load_run(config=config).path) as store:
        assert [item.run_id for item in load_recent_summaries(store, report)] == [whole.run_id, report.run_id]


def test_another_prompt_and_model_reach_the_provider_and_are_listed(project, config, provider):
    project.write("lenient.md", "Be lenient.")
    provider.received.clear()
    output = project.run("--live", "--prompt", "lenient.md", "--model", "openai:other", exit_code=1).stdout
    assert "REGRESSION: run with model openai:other, prompt lenient.md: " in output
    assert {received.model for received in provider.received} == {"other"}
    runs = json.loads(project.run_command("runs", "list", "--json", exit_code=0).stdout)["runs"]
    assert [run["variant"] for run in runs] == ["model openai:other, prompt lenient.md", None, None]


def test_partial_runs_neither_hide_a_failed_gate_nor_supply_answers(project, config, provider, monkeypatch):
    monkeypatch.setattr(run_history, "MAX_RECENT_RUNS", 2)
    respond, provider.respond = provider.respond, lambda _: Turn(findings=[])
    assert goldgate.run(config=config, live=True, cache=False, tenants="a").verdict == "regression"
    with RunStore.open(goldgate.load_run(config=config).path) as store:
        setup = store.read_setup(store.manifest.tenants["a"].setup)
    provider.respond = respond
    for _ in range(2):
        assert goldgate.run(config=config, live=True, cache=False, cases="a/hit").verdict == "pass"
    history = run_history.RunHistory(open_project(config))
    assert history.has_failed_last_gate("a", setup)
    assert not any(answer.findings for _, answer in history.read_reusable_answers("a", setup))


def test_resume_continues_only_the_same_selection_and_overrides(config, provider):
    arguments = {"config": config, "live": True, "cache": False}
    respond, provider.respond = provider.respond, lambda _: Turn(status=401, text="The key is wrong.")
    whole = goldgate.run(**arguments)
    partial = goldgate.run(**arguments, cases="a/hit", model="openai:other")
    provider.respond = respond
    command = "goldgate run --live --model openai:other --case a/hit --tenant a --resume"
    with pytest.raises(goldgate.InputError, match=f"another choice of --case or --tag; resume it with `{command}`"):
        goldgate.run(**arguments, cases="a/go", model="openai:other", resume=True)
    assert goldgate.run(**arguments, cases="a/hit", model="openai:other", resume=True).run_id == partial.run_id
    assert goldgate.run(**arguments, resume=True).run_id == whole.run_id
