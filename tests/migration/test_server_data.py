"""The current server opens the data directory that the server of commit 2684a33 wrote."""

import shutil
from pathlib import Path

import pytest

from goldgate_worker.domain.report import REPORT_FILE_NAMES
from goldgate_worker.repository.git import Git
from goldgate_worker.repository.mirror import GitMirror
from tests.integration.serve.stack import ReviewerRepository, ServerStack

RELEASED_DIRECTORY = Path(__file__).parent / "format1/server"
REGRESSION_RUN_ID, UNCHANGED_RUN_ID = "20270108-050657-25826597b", "20270108-050656-6627230f2"
REGRESSION_COMMIT = "d62991b6fb4d77d3ce3fddde842e103502265154"


@pytest.fixture
def stack(tmp_path):
    Git(tmp_path, uses_user_config=False).run(
        "clone", "--branch=main", str(RELEASED_DIRECTORY / "repository.bundle"), "clone"
    )
    redis_executable = shutil.which("redis-server") or "valkey-server"
    with ServerStack(tmp_path, redis_executable, ReviewerRepository(tmp_path / "clone"), None) as server_stack:
        data_directory = shutil.copytree(
            RELEASED_DIRECTORY / "data", server_stack.server_project.root / ".goldgate/serve"
        )
        # The mirror's directory is named after the clone URL, which differs in each test run.
        GitMirror(str(server_stack.repository.root), data_directory).fetch_commit("main")
        server_stack.start_server()
        yield server_stack


def test_checks_reports_and_the_acceptance_are_served(stack):
    server = stack.server
    assert [(run["run_id"], run["state"], run["pulls"]) for run in server.list_runs()] == [
        (REGRESSION_RUN_ID, "regression", [2]),
        (UNCHANGED_RUN_ID, "unchanged", [1]),
    ]
    assert [run["run_id"] for run in server.list_runs("zebra-reader")] == [REGRESSION_RUN_ID]
    assert "no-sql" in server.get("/runs").text
    assert "unchanged" in server.get(f"/runs/{UNCHANGED_RUN_ID}").text
    run_path = f"/runs/{REGRESSION_RUN_ID}"
    assert "By payments-lead, 2027-01-08 05:06 UTC: A linter covers SQL now" in server.get(run_path).text
    for name in REPORT_FILE_NAMES:
        assert "payments" in server.get(f"{run_path}/{name}").text
        # A tenant's own reports are rendered again from the archived run.
        tenant_report = server.get(f"{run_path}/{name}", "zebra-reader").text
        assert "zebra" in tenant_report and "payments" not in tenant_report
    assert server.get(f"{run_path}/run.sqlite").text.startswith("SQLite format 3")
    baseline = server.get(f"{run_path}/baselines/payments.json?allow_weak_baseline=true").json
    assert list(baseline["live"]["cases"]) == ["orders", "users"]
    assert stack.forge.statuses == []


def test_stored_regression_can_be_accepted(stack):
    assert stack.server.accept(REGRESSION_RUN_ID, reason="Agreed").json["state"] == "accepted"
    assert stack.wait_for_final_status("github", REGRESSION_COMMIT)["state"] == "success"
    comment = stack.wait_for_comment("github", 2, "goldgate: accepted").text
    assert "Accepted by payments-lead for payments" in comment and "Accepted by admin for zebra" in comment


def test_withdrawal_of_a_stored_acceptance_persists_across_a_restart(stack):
    assert stack.server.withdraw(REGRESSION_RUN_ID).status_code == 200
    assert (
        stack.wait_for_final_status("github", REGRESSION_COMMIT)["description"]
        == "2 tenants got worse: payments, zebra"
    )
    stack.server.process.kill()
    stack.start_server()
    [run] = stack.server.list_runs(run_id=REGRESSION_RUN_ID)
    assert [tenant["state"] for tenant in run["tenants"]] == ["regression", "regression"]


def test_stored_run_shows_its_evidence_and_is_found_by_its_pull_request(stack):
    assert [run["run_id"] for run in stack.server.get("/api/runs?pull=2").json["runs"]] == [REGRESSION_RUN_ID]
    page = stack.server.get(f"/runs/{REGRESSION_RUN_ID}", "zebra-reader").text
    assert "zebra/orders.py" in page and "Never comment on SQL" in page and "payments" not in page
