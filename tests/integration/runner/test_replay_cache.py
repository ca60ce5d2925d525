"""A mock run that uses the replay cache gives the results of one that does not, whatever has changed."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import goldgate
from goldgate.runner import cases, replay_cache
from goldgate_worker import trial
from tests.support.projects import REPOSITORY, Project, build_finding, build_label, build_new_file_diff

CASE_COUNT = 4


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_cache, "MIN_CACHED_CASES", CASE_COUNT)
    monkeypatch.setattr(replay_cache, "_IMPORT_TIME", float("inf"))
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.write_config(reviewer={"rules": "rules", "prompt": "prompt.md"})
    project.write("prompt.md", "Review this.")
    project.write("rules/sql.md", "---\npaths: ['app/**']\n---\nBind every value.")
    for index in range(CASE_COUNT):
        findings = [build_finding(rule="sql", category="injection")]
        project.write_case(f"team-{index % 2}/case-{index}", [build_label()], findings)
    assert goldgate.run(update_baseline=True).verdict == "pass"
    return project


@pytest.fixture
def calls(project, monkeypatch):
    """The names of the cases that are built from their files, and of those that are replayed."""
    calls = {"built": [], "replayed": []}
    build_case, replay = cases.CorpusCaseSource.build_case, trial.replay_recorded_answer
    monkeypatch.setattr(
        cases.CorpusCaseSource,
        "build_case",
        lambda self, case, blobs: calls["built"].append(case.directory.name) or build_case(self, case, blobs),
    )
    monkeypatch.setattr(
        trial, "replay_recorded_answer", lambda case: calls["replayed"].append(case.name) or replay(case)
    )
    return calls


def run_and_read_rows(project, **options):
    """Run, and return the verdict and everything that was planned and scored."""
    report = goldgate.run(**options)
    with closing(sqlite3.connect(project.root / f".goldgate/runs/{report.run_id}.sqlite")) as database:
        return report.verdict, [
            database.execute(query).fetchall()
            for query in (
                "SELECT * FROM cases",
                "SELECT * FROM blob_roots",
                "SELECT case_id, number, state, json_remove(data, '$.started_at', '$.ended_at') FROM trials",
            )
        ]


def replace_keeping_times(path, old, new):
    times = path.stat()
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_only_a_changed_case_is_parsed_and_scored_again(project, calls):
    project.write_mock("team-1/case-3", [])
    os.utime(project.root / "corpus/team-0/case-0/case.yaml", (0, 0))

    assert goldgate.run().verdict == "regression"
    assert calls == {"built": ["case-3"], "replayed": ["case-3"]}


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("corpus/team-0/case-0/mock.json", "42", "12"),
        ("corpus/team-0/case-0/case.yaml", "orders", "others"),
        ("corpus/team-0/case-0/pr.diff", "line 42", "mine 42"),
        ("rules/sql.md", "app/", "web/"),
        ("rules/sql.md", "every", "EVERY"),
        ("prompt.md", "this", "that"),
        ("goldgate.yaml", "reviewer:", "scoring: {match: location}\nreviewer:"),
    ],
)
def test_an_edit_is_seen_although_the_file_keeps_its_times(project, path, old, new):
    unedited_result = run_and_read_rows(project)
    replace_keeping_times(project.root / path, old, new)

    cached_result = run_and_read_rows(project)

    assert cached_result != unedited_result
    assert cached_result == run_and_read_rows(project, cache=False)


def test_an_invalid_file_is_reported_although_its_case_is_cached(project):
    (project.root / "corpus/team-0/case-0/mock.json").unlink()
    project.write("corpus/team-1/case-1/pr.diff", build_new_file_diff()[:-20])

    with pytest.raises(goldgate.InputError, match=r"(?s)case-0: has no mock\.json.*pr\.diff:5: this hunk"):
        goldgate.run()


def test_the_diffs_of_cached_cases_are_stored_again_after_the_blob_store_is_deleted(project):
    (project.root / ".goldgate/blobs.sqlite").unlink()

    project.run_command("runs", "pack", goldgate.run().run_id, exit_code=0)


def test_a_change_of_goldgates_code_invalidates_every_entry(project, calls, tmp_path, monkeypatch):
    code_directory = shutil.copytree(
        REPOSITORY / "producer/goldgate", tmp_path / "code", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(replay_cache, "__file__", str(code_directory / "runner/replay_cache.py"))
    goldgate.run()
    assert calls == {"built": [], "replayed": []}

    replace_keeping_times(code_directory / "runner/cases.py", "Conversion", "conversion")
    goldgate.run()
    assert len(calls["built"]) == len(calls["replayed"]) == CASE_COUNT


def test_a_process_whose_code_was_replaced_uses_no_cache(project, calls, monkeypatch):
    monkeypatch.setattr(replay_cache, "_IMPORT_TIME", 0)

    goldgate.run()

    assert len(calls["built"]) == len(calls["replayed"]) == CASE_COUNT


def test_a_damaged_cache_is_rebuilt_and_changes_no_result(project, calls):
    expected_result, path = run_and_read_rows(project), project.root / ".goldgate/replay-cache.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE entries SET value = replace(value, 'orders', 'others')")
    assert run_and_read_rows(project) == expected_result

    path.write_bytes(b"not a database" * 1_000)
    assert [run_and_read_rows(project) for _ in range(2)] == [expected_result] * 2
    calls["built"].clear()
    assert run_and_read_rows(project) == expected_result
    assert calls["built"] == []
