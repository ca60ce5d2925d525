"""Checks from a push to a status and a comment, with a real server, Redis, worker and git repository."""

import json
import subprocess
import sys

import pytest

from tests.integration.serve.deliveries import FORGES, build_generic_delivery, build_pull_delivery, build_push_delivery
from tests.integration.serve.forge import REPOSITORY_NAMES
from tests.integration.serve.stack import (
    ENVIRONMENT,
    OUTAGE_RULE,
    PAYMENTS_RULE_PATH,
    REGRESSING_RULE,
    SHARED_RULE_PATH,
    SLOW_RULE,
    get_run_id,
)
from tests.support.projects import SQL_DETAIL

FAILURE_STATES = {"github": "failure", "gitlab": "failed", "azure": "failed"}
SUCCESS_STATES = {"github": "success", "gitlab": "success", "azure": "succeeded"}


@pytest.mark.parametrize("forge", FORGES)
def test_regressing_rule_fails_its_commit_and_each_push_updates_one_comment(stack, forge):
    branch, rule = f"bad-{forge}", f"{REGRESSING_RULE} ({forge})"
    regressing_commit = stack.repository.push(branch, {PAYMENTS_RULE_PATH: rule})
    stack.forge.iterations[1] = iterations = [regressing_commit]
    stack.server.deliver(build_push_delivery(forge, branch, regressing_commit))
    stack.server.deliver(build_pull_delivery(forge, 1, branch, regressing_commit))

    comment = stack.wait_for_comment(forge, 1, "goldgate: regression")
    assert SQL_DETAIL in comment.text and "payments/orders.py" in comment.text
    assert "zebra" not in comment.text
    status = stack.wait_for_final_status(forge, regressing_commit)
    assert (status["state"], status["description"]) == (FAILURE_STATES[forge], "1 tenant got worse: payments")
    assert len(stack.server.list_runs(commit=regressing_commit)) == 1, "the push and the pull request share a run"
    assert all("payments/" in request.prompt for request in stack.model.list_requests(rule))

    unrelated_commit = stack.repository.push(branch, {"README.md": "Nothing that the reviewer reads."})
    iterations.append(unrelated_commit)
    stack.server.deliver(build_pull_delivery(forge, 1, branch, unrelated_commit))
    assert stack.wait_for_final_status(forge, unrelated_commit)["state"] == FAILURE_STATES[forge]

    fixed_commit = stack.repository.push(branch, {PAYMENTS_RULE_PATH: f"Look hard at SQL. ({forge})"})
    iterations.append(fixed_commit)
    stack.server.deliver(build_pull_delivery(forge, 1, branch, fixed_commit))
    assert stack.wait_for_comment(forge, 1, "goldgate: pass") is comment
    assert stack.wait_for_final_status(forge, fixed_commit)["state"] == SUCCESS_STATES[forge]
    if forge == "azure":
        states_by_iteration = {
            status["iterationId"]: status["state"] for status in stack.forge.list_statuses("azure", 1)
        }
        assert states_by_iteration == {1: "failed", 2: "failed", 3: "succeeded"}


def test_commit_that_changes_no_prompt_succeeds_without_a_run(stack):
    commit = stack.repository.push("docs", {"README.md": "Words."})
    stack.server.deliver(build_push_delivery("github", "docs", commit))
    assert stack.wait_for_final_status("github", commit)["state"] == "success"
    [run] = stack.server.list_runs(commit=commit)
    assert (run["state"], run["tenants"], run["has_reports"]) == ("unchanged", [], False)


def test_incomplete_check_cannot_be_accepted_and_a_generic_webhook_repeats_it(stack):
    commit = stack.repository.push("outage", {PAYMENTS_RULE_PATH: OUTAGE_RULE})
    stack.server.deliver(build_push_delivery("github", "outage", commit))
    status = stack.wait_for_final_status("github", commit)
    assert (status["state"], status["description"]) == ("error", "Some cases ended without a result: payments")
    assert len(stack.server.list_runs(commit=commit)) == 1
    assert stack.server.accept(get_run_id(status), reason="Ship it").status_code == 409

    stack.server.deliver(build_generic_delivery("check", repository=REPOSITORY_NAMES["github"], branch="outage"))
    stack.wait_until(lambda: len(stack.server.list_runs(commit=commit, state="incomplete")) == 2)


@pytest.mark.parametrize("abort_event", ["newer push", "deletion", "cancel"])
def test_aborted_run_is_stopped_with_an_error_status(stack, abort_event):
    branch, rule = abort_event.replace(" ", "-"), f"{SLOW_RULE} ({abort_event})"
    slow_commit = stack.repository.push(branch, {PAYMENTS_RULE_PATH: rule})
    stack.server.deliver(build_push_delivery("github", branch, slow_commit))
    stack.wait_until(lambda: stack.model.list_requests(rule))
    [run] = stack.wait_until(lambda: [run for run in stack.server.list_runs(commit=slow_commit) if run["progress"]])
    assert run["progress"] == {"percent": 0, "ended": 0, "planned": 2}

    if abort_event == "newer push":
        newer_commit = stack.repository.push(branch, {PAYMENTS_RULE_PATH: "Be quick."})
        stack.server.deliver(build_push_delivery("github", branch, newer_commit))
        assert stack.wait_for_final_status("github", newer_commit)["state"] == "success"
    elif abort_event == "deletion":
        stack.server.deliver(build_push_delivery("github", branch, "0" * 40))
    else:
        stack.server_project.run_command("runs", "cancel", run["run_id"], "--redis", stack.redis.url, exit_code=0)
    assert stack.wait_for_final_status("github", slow_commit)["state"] == "error"
    assert stack.fleet.redis.hget(f"goldgate:run:{run['run_id']}:status", "state") == "stopped"


def test_stale_delivery_does_not_supersede_the_newer_commit(stack):
    older_commit = stack.repository.push("late", {"a.txt": "1"})
    newer_commit = stack.repository.push("late", {"a.txt": "2"})
    stack.server.deliver(build_push_delivery("github", "late", newer_commit))
    stack.server.deliver(build_push_delivery("github", "late", older_commit))
    stack.server.process.wait_for_output(f"is no longer at {older_commit}")
    assert stack.wait_for_final_status("github", newer_commit)["state"] == "success"
    assert stack.list_states("github", older_commit) == []


def test_allowed_fork_is_checked_and_cannot_cancel_a_branch_of_the_same_name(stack):
    rule = f"{SLOW_RULE} (same-name)"
    branch_commit = stack.repository.push("same-name", {PAYMENTS_RULE_PATH: rule})
    stack.server.deliver(build_push_delivery("github", "same-name", branch_commit))
    stack.wait_until(lambda: stack.model.list_requests(rule))
    fork_commit = stack.repository.push("forked", {PAYMENTS_RULE_PATH: f"{REGRESSING_RULE} (fork)"})
    stack.repository.run_git("update-ref", "refs/pull/2/head", fork_commit)
    stack.repository.switch_branch("main").run_git("branch", "-D", "forked")

    stack.server.deliver(build_pull_delivery("github", 2, "same-name", fork_commit, is_fork=True))
    assert stack.wait_for_final_status("github", fork_commit)["state"] == "failure"
    assert stack.list_states("github", branch_commit) == ["pending"]
    stack.server.deliver(build_push_delivery("github", "same-name", "0" * 40))


def test_commit_that_cannot_be_fetched_or_parsed_never_succeeds(stack):
    stack.server.deliver(build_pull_delivery("github", 3, "nowhere", "1" * 40, is_fork=True))
    invalid_commit = stack.repository.push("broken", {SHARED_RULE_PATH: "---\npaths: [a\n"})
    stack.server.deliver(build_pull_delivery("github", 4, "broken", invalid_commit))
    comment = stack.wait_for_comment("github", 4, "refused")
    assert "- reviewer/rules/shared.md:1: the front matter is never closed" in comment.text
    assert stack.wait_for_final_status("github", invalid_commit)["state"] == "failure"
    assert stack.wait_for_final_status("github", "1" * 40)["state"] == "error"


def test_changes_to_gate_inputs_are_listed_in_the_comment_and_not_applied(stack):
    config = stack.repository.build_config(
        reviewer={"base_url": f"{stack.forge.url}/stolen", "api_key_env": "FORGE_TOKEN"}, limits={"budget_usd": 900}
    )
    files = {"goldgate.yaml": config, "corpus/payments/orders/case.yaml": "title: Add search\nexpected: []\n"}
    commit = stack.repository.push("lowering", files | {PAYMENTS_RULE_PATH: f"{REGRESSING_RULE} (lowering)"})
    stack.server.deliver(build_pull_delivery("github", 5, "lowering", commit))

    needs_review = stack.wait_for_comment("github", 5, "goldgate: regression").text.partition("**Needs review:**")[2]
    for text in ("reviewer.base_url", "reviewer.api_key_env", "limits.budget_usd", "a must_catch finding was removed"):
        assert text in needs_review
    assert {request.api_key for request in stack.model.list_requests("(lowering)")} == {"unused"}
    assert not [path for _, path, _ in stack.forge.requests if "stolen" in path]


def test_accepted_regression_succeeds_and_yields_a_baseline_that_passes(stack, tmp_path):
    commit = stack.repository.push("deliberate", {SHARED_RULE_PATH: f"{REGRESSING_RULE} (deliberate)"})
    stack.server.deliver(build_pull_delivery("github", 6, "deliberate", commit))
    run_id = get_run_id(stack.wait_for_final_status("github", commit))
    baseline_path = f"/runs/{run_id}/baselines/payments.json"
    assert stack.server.get(baseline_path).status_code == 404
    assert stack.server.accept(run_id, "reader", reason="Why not").status_code == 403
    assert stack.server.accept(run_id, reason=" ").status_code == 400
    assert stack.server.accept(run_id, "payments-lead", reason="Theirs too", tenants=["zebra"]).status_code == 409

    assert stack.server.accept(run_id, "payments-lead", reason="A linter has <b>SQL</b> now").status_code == 200
    comment = stack.wait_for_comment("github", 6, "Accepted by payments-lead for payments: “A linter has &lt;b&gt;SQL")
    assert stack.wait_for_final_status("github", commit)["description"] == "1 tenant got worse: zebra"
    assert stack.server.accept(run_id, reason="Agreed").json["state"] == "accepted"
    assert stack.wait_for_comment("github", 6, "goldgate: accepted") is comment
    assert stack.wait_for_final_status("github", commit)["state"] == "success"

    response = stack.server.get(baseline_path)
    assert response.status_code == 409 and "made no comment at all" in response.text
    baseline_path += "?allow_weak_baseline=true"
    files = {
        f"baselines/{tenant}.json": stack.server.get(baseline_path.replace("payments", tenant)).text
        for tenant in ("payments", "zebra")
    }
    assert json.loads(files["baselines/payments.json"])["tenant"] == "payments"
    baseline_commit = stack.repository.push("deliberate", files)
    stack.server.deliver(build_pull_delivery("github", 6, "deliberate", baseline_commit))
    assert "is no longer caught" in stack.wait_for_comment("github", 6, baseline_commit[:12]).text
    assert stack.wait_for_final_status("github", baseline_commit)["state"] == "success"
    stack.repository.copy(tmp_path / "merged").run("--live", exit_code=0, env=ENVIRONMENT)

    reworded_commit = stack.repository.push(
        "deliberate", {SHARED_RULE_PATH: f"{REGRESSING_RULE} Nor on anything else."}
    )
    stack.server.deliver(build_pull_delivery("github", 6, "deliberate", reworded_commit))
    assert stack.wait_for_final_status("github", reworded_commit)["state"] == "failure"


def test_sweep_runs_every_tenant_without_the_cache_under_a_separate_status_context(stack):
    commit = stack.repository.push("swept", {"reviewer/prompt.md": "Review this. (swept)"})
    send_command = [sys.executable, "-m", "goldgate.serve.send", stack.server.url, "sweep", "--branch", "swept"]
    for sweep_count in (1, 2):
        subprocess.run([*send_command, "--repository", REPOSITORY_NAMES["github"]], env=ENVIRONMENT, check=True)
        stack.wait_until(lambda count=sweep_count: stack.list_states("github", commit).count("success") == count)
        assert len(stack.model.list_requests("(swept)")) == 4 * sweep_count
    assert {status["context"] for status in stack.forge.list_statuses("github", commit)} == {"goldgate/sweep"}


def test_pull_request_event_that_is_behind_its_branch_checks_the_tip(stack):
    older_commit = stack.repository.push("lagging", {"a.txt": "1"})
    newer_commit = stack.repository.push("lagging", {"a.txt": "2"})
    stack.forge.iterations[7] = [older_commit, newer_commit]
    stack.server.deliver(build_pull_delivery("azure", 7, "lagging", older_commit))
    stack.wait_for_comment("azure", 7, newer_commit[:12])
    assert {status["iterationId"] for status in stack.forge.list_statuses("azure", 7)} == {2}
