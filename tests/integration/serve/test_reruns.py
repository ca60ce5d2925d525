"""Running an errored check again, and what its page says to each token."""

import pytest

from goldgate.serve.checks.tenant_scope import find_named_tenants
from tests.integration.serve.deliveries import build_generic_delivery, build_pull_delivery
from tests.integration.serve.forge import REPOSITORY_NAMES
from tests.integration.serve.stack import OUTAGE_RULE, PAYMENTS_RULE_PATH, REGRESSING_RULE, get_run_id


def wait_for_run(stack, run_id, token="admin"):
    return stack.wait_until(lambda: (run := stack.server.get(f"/api/runs/{run_id}", token).json)["over"] and run)


@pytest.mark.parametrize(("pull_number", "method"), [(40, "api"), (41, "redelivery")])
def test_errored_check_of_a_fork_runs_again(stack, pull_number, method):
    stack.model.outage_texts.add(rule := f"Be careful. ({method})")
    commit = stack.repository.push(f"fork-{method}", {PAYMENTS_RULE_PATH: rule})
    stack.server.deliver(delivery := build_pull_delivery("github", pull_number, "main", commit, is_fork=True))
    comment = stack.wait_for_comment("github", pull_number, "goldgate: incomplete").text
    run_id = get_run_id(stack.wait_for_final_status("github", commit))
    page = stack.server.get(f"/runs/{run_id}", "payments-developer").text
    assert "the model is down" in page and "Run again" in page and "Run again" in comment
    assert "--resume" not in page + comment + stack.server.get(f"/runs/{run_id}/report.md").text
    assert "--resume" not in stack.server.get(f"/runs/{run_id}/report.html").text

    stack.model.outage_texts.remove(rule)
    if method == "api":
        assert stack.server.rerun(run_id, "reader").status_code == 403
        new_ids = {stack.server.rerun(run_id, "payments-developer").json["run_id"] for _ in range(2)}
        assert new_ids == {stack.server.get(f"/api/runs/{run_id}").json["rerun_id"]}
    else:
        assert stack.server.deliver(delivery) == "queued"
    stack.wait_for_comment("github", pull_number, "goldgate: pass")
    status = stack.wait_for_final_status("github", commit)
    assert status["state"] == "success"
    assert f'/runs/{get_run_id(status)}">Open the new run' in stack.server.get(f"/runs/{run_id}").text
    assert stack.server.deliver(delivery) == "duplicate"
    assert [run["pulls"] for run in stack.server.list_runs(commit=commit)] == [[pull_number]] * 2


def test_verdict_and_superseded_check_do_not_run_again(stack):
    errored_commit = stack.repository.push("final", {PAYMENTS_RULE_PATH: f"{OUTAGE_RULE} (final)"})
    stack.server.deliver(errored_delivery := build_pull_delivery("github", 42, "final", errored_commit))
    errored_id = get_run_id(stack.wait_for_final_status("github", errored_commit))
    commit = stack.repository.push("final", {PAYMENTS_RULE_PATH: f"{REGRESSING_RULE} (final)"})
    stack.server.deliver(delivery := build_pull_delivery("github", 42, "final", commit))
    run_id = get_run_id(stack.wait_for_final_status("github", commit))

    assert stack.server.rerun(run_id).json == {"error": "the check has no errors, so its verdict stands"}
    assert "superseded" in stack.server.rerun(errored_id).json["error"]
    assert [stack.server.deliver(delivery), stack.server.deliver(errored_delivery)] == ["duplicate"] * 2
    errored_run = stack.server.get(f"/api/runs/{errored_id}").json
    assert (errored_run["newer_run_id"], errored_run["pulls"], errored_run["can_rerun"]) == (run_id, [42], False)
    assert stack.server.accept(run_id, "payments-developer", reason="Mine").status_code == 403


def test_tenant_token_is_told_why_its_commit_was_refused_or_not_fetched(stack):
    commit = stack.repository.push("refused", {PAYMENTS_RULE_PATH: "---\npaths: [a\n"})
    stack.server.deliver(build_pull_delivery("github", 43, "refused", commit))
    run_id = get_run_id(stack.wait_for_final_status("github", commit))
    run = stack.server.get(f"/api/runs/{run_id}", "payments-lead").json
    assert run["state"] == "refused" and f"{PAYMENTS_RULE_PATH}:1: the front matter is never" in run["remarks"][0]
    assert stack.server.get(f"/api/runs/{run_id}", "zebra-reader").status_code == 404

    delivery = build_generic_delivery("check", repository=REPOSITORY_NAMES["github"], branch="unborn")
    stack.server.deliver(delivery)
    [run] = stack.wait_until(lambda: stack.server.list_runs("payments-lead", branch="unborn"))
    assert "couldn't find remote ref" in run["remarks"][0] and "zebra" not in str(run)
    commit = stack.repository.push("unborn", {"README.md": "Born."})
    rerun = wait_for_run(stack, stack.server.rerun(run["run_id"], "payments-lead").json["run_id"], "payments-lead")
    assert (rerun["state"], rerun["commit"]) == ("unchanged", commit)


@pytest.mark.parametrize(
    ("text", "expected_tenants"),
    [
        ("rules/pay/a.md", {"pay"}),
        ("prompts/pay_v2.md and c++.md", {"pay", "c++"}),
        ("rules/pay-eu/a.md", {"pay-eu"}),
        ("the payload is invalid", set()),
    ],
)
def test_cause_is_attributed_to_the_tenants_that_it_names(text, expected_tenants):
    assert find_named_tenants(text, ["pay", "pay-eu", "c++"]) == expected_tenants
