"""`goldgate.load_run`, its rows, and `goldgate.compare_runs`."""

import pytest

import goldgate
from tests.support.projects import build_finding, build_label, build_new_file_diff
from tests.support.provider import Provider, Turn


def select_columns(rows, *columns):
    assert len({tuple(row) for row in rows}) == 1
    assert all(isinstance(value, str | int | float | None) for row in rows for value in row.values())
    return [tuple(row[column] for column in columns) for row in rows]


def test_rows_describe_each_trial_finding_and_label(project):
    acceptable = {"file": "app/orders.py", "lines": [20, 20], "detail": "The cursor is never closed."}
    labels = [build_label(), build_label(lines=[55, 56], detail="A race.")]
    project.write_case("t/a", labels, acceptable=[acceptable], tags=["x", "y"])
    project.write_case("t/b", [build_label()], diff=build_new_file_diff(word="rejected"))
    findings = [build_finding(line=1, detail="Rename it."), build_finding(line=20, detail=acceptable["detail"])]

    def respond(received):
        return Turn(status=400) if "+rejected" in received.prompt else Turn(findings=[*findings, build_finding()])

    with Provider(respond) as provider:
        config = project.write_config(reviewer=provider.build_endpoint())
        report = goldgate.run(config=config, live=True)
    run = goldgate.load_run(report, config=config)
    assert run.report.verdict == "incomplete"
    assert select_columns(run.read_trials(), "case", "tags", "state", "tp", "fp", "fn") == [
        ("a", "x,y", "scored", 1, 1, 1),
        ("b", "", "errored", None, None, None),
    ]
    assert run.read_trials()[0]["input_tokens"] == report.usage.input_tokens
    assert select_columns(run.read_findings(), "line", "outcome", "label") == [
        (1, "noise", None),
        (20, "ignored", None),
        (42, "hit", 0),
    ]
    assert select_columns(run.read_labels(), "line", "caught", "finding", "miss_cause") == [
        (40, True, 2, None),
        (55, False, None, "no_comment"),
    ]


def test_comparing_two_runs_gives_the_commands_result_and_metric_rows(project):
    for name in "ab":
        project.write_case(f"t/{name}", [build_label()], [build_finding()])
    config = project.write_config()
    goldgate.run(config=config, name="old", update_baseline=True)
    project.write_mock("t/b", [])
    goldgate.run(config=config, name="new")
    comparison = goldgate.compare_runs("old", "new", config=config)
    assert comparison.to_markdown() == project.run_command("compare", "old", "new", exit_code=1).stdout
    rows = select_columns(comparison.metrics, "tenant", "metric", "category", "before", "after", "cases")
    assert ("t", "recall", None, 1, 0.5, 2) in rows
    with pytest.raises(goldgate.InputError, match="is not a run"):
        goldgate.load_run(project.root / "baselines", config=config)
