"""Merge groups, and open pull requests whose target branch moves."""

from tests.integration.serve.deliveries import build_merge_group_delivery, build_pull_delivery, build_push_delivery
from tests.integration.serve.stack import PAYMENTS_RULE_PATH, REGRESSING_RULE, get_run_id


def check_pull(stack, pull_number, files):
    commit = stack.repository.push(f"pull-{pull_number}", files)
    stack.server.deliver(build_pull_delivery("github", pull_number, f"pull-{pull_number}", commit))
    return get_run_id(stack.wait_for_final_status("github", commit))


def enqueue_pull(stack, pull_number, base):
    """Squash the pull request onto `base` as a merge queue does, and return the group's branch and commit."""
    branch = f"gh-readonly-queue/main/pr-{pull_number}-{stack.repository.run_git('rev-parse', base)}"
    stack.repository.run_git("switch", "--quiet", "--force-create", branch, base)
    stack.repository.run_git("merge", "--quiet", "--squash", f"pull-{pull_number}")
    return branch, stack.repository.commit()


def wait_for_state(stack, commit, state):
    stack.wait_until(lambda: stack.list_states("github", commit)[-1:] == [state])


def test_acceptance_carries_into_the_merge_groups_that_contain_its_pull_request(stack):
    files = {PAYMENTS_RULE_PATH: f"{REGRESSING_RULE} (queue)"}
    run_id = check_pull(stack, 50, files)
    stack.server.accept(run_id, reason="On purpose")
    stack.repository.push("pull-51", {"README.md": "Words."})
    stack.repository.push("pull-52", files)
    first_branch, first_commit = enqueue_pull(stack, 50, "main")
    second_branch, second_commit = enqueue_pull(stack, 51, first_commit)
    other_branch, other_commit = enqueue_pull(stack, 52, "main")

    stack.server.deliver(build_merge_group_delivery(second_branch, second_commit))
    stack.server.deliver(build_push_delivery("github", first_branch, first_commit, sender="github-merge-queue[bot]"))
    stack.server.deliver(build_merge_group_delivery(other_branch, other_commit))
    for commit in (first_commit, second_commit):
        assert stack.wait_for_final_status("github", commit)["description"] == "Regression accepted for payments"
        assert "failure" not in stack.list_states("github", commit)
    assert stack.wait_for_final_status("github", other_commit)["state"] == "failure"
    [run] = stack.server.list_runs(commit=second_commit)
    assert (run["pulls"], run["is_merge_group"]) == ([50, 51], True)
    assert stack.forge.list_comments("github", 51) == []

    stack.server.withdraw(run_id)
    wait_for_state(stack, second_commit, "failure")


def test_untested_changes_of_several_pull_requests_stay_accepted_together(stack):
    rule = "---\npaths: ['*.go']\n---\nA rule."
    run_ids = [check_pull(stack, number, {f"reviewer/rules/go-{number}.md": rule}) for number in (53, 54)]
    stack.server.accept(run_ids[0], reason="No Go case yet")
    branch, commit = enqueue_pull(stack, 54, enqueue_pull(stack, 53, "main")[1])
    stack.server.deliver(build_merge_group_delivery(branch, commit))
    assert stack.wait_for_final_status("github", commit)["state"] == "failure"
    stack.server.accept(run_ids[1], reason="No Go case yet")
    wait_for_state(stack, commit, "success")
    stack.server.withdraw(run_ids[0], tenants=["zebra"])
    wait_for_state(stack, commit, "failure")


def test_open_pull_requests_are_checked_again_when_the_gates_inputs_change(isolated_stack):
    stack, repository = isolated_stack, isolated_stack.repository
    stack.start_server()
    stack.start_worker()
    stack.forge.open_pulls = {1, 2}
    stack.server.accept(check_pull(stack, 1, {PAYMENTS_RULE_PATH: f"{REGRESSING_RULE} (moved)"}), reason="On purpose")
    check_pull(stack, 2, {"reviewer/rules/zebra/a.md": "One."})
    check_pull(stack, 3, {"README.md": "Closed."})

    for files in ({"README.md": "Words."}, {"reviewer/rules/zebra/a.md": "Two."}):
        stack.server.deliver(build_push_delivery("github", "main", main_commit := repository.push("main", files)))
        assert stack.wait_for_final_status("github", main_commit)["state"] == "success"
    assert "goldgate: accepted" in stack.wait_for_comment("github", 1, main_commit[:12]).text
    assert "a.md: conflicts with main" in stack.wait_for_comment("github", 2, "goldgate: conflict").text
    assert [len(stack.server.get(f"/api/runs?pull={number}").json["runs"]) for number in (1, 2, 3)] == [2, 2, 1]
