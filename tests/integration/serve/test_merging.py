"""A check evaluates the result of merging its commit into the trusted branch."""

import pytest

from goldgate_worker.store.run_store import RunStore
from tests.integration.serve.stack import ENVIRONMENT, PAYMENTS_RULE_PATH, SHARED_RULE_PATH

LONG_TEXT = "".join(f"Line {number}.\n" for number in range(20))


def read_rules(tmp_path):
    with RunStore.open(tmp_path / "scratch/run.sqlite") as store:
        return store.read_setup(store.manifest.tenants["payments"].setup).rules


def test_branch_behind_a_new_rule_and_baseline_runs_nothing(plan_commit, repository):
    repository.push("topic", {"README.md": "Words."})
    repository.push("main", {SHARED_RULE_PATH: "Be thorough."})
    repository.run("--live", "--update-baseline", "--repeats", 2, exit_code=0, env=ENVIRONMENT)
    repository.commit()
    plan = plan_commit()
    assert (plan.tenants, plan.skipped_tenants, plan.untested, plan.problems) == ({}, [], {}, [])
    assert plan.changes.needs_review == []


def test_difference_that_only_the_trusted_branch_made_is_run_only_there(plan_commit, repository):
    repository.push("topic", {"README.md": "Words."})
    assert list(plan_commit({SHARED_RULE_PATH: "Be thorough."}, "main").tenants) == ["payments", "zebra"]
    plan = plan_commit()
    assert (plan.tenants, plan.skipped_tenants) == ({}, ["payments", "zebra"])
    plan = plan_commit({PAYMENTS_RULE_PATH: "New."})
    assert (list(plan.tenants), plan.skipped_tenants) == (["payments"], ["zebra"])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_change_to_an_imported_file_is_not_mistaken_for_the_trusted_branchs(plan_commit, repository, is_deleted):
    config = repository.build_config(reviewer={"rules": ["CLAUDE.md"]})
    repository.push("main", {"goldgate.yaml": config, "CLAUDE.md": "@docs/style.md", "docs/style.md": "Imported."})
    path = repository.switch_branch("topic").write("docs/style.md", "Edited.")
    if is_deleted:
        path.unlink()
    assert list(plan_commit().tenants) == ["payments", "zebra"]


def test_run_has_both_sides_edits_and_follows_a_rename(plan_commit, repository, tmp_path):
    repository.push("main", {SHARED_RULE_PATH: LONG_TEXT})
    repository.push("topic", {SHARED_RULE_PATH: LONG_TEXT.replace("Line 1.", "From the branch.")})
    repository.switch_branch("main").run_git("rm", "-q", SHARED_RULE_PATH)
    repository.push("main", {"reviewer/rules/renamed.md": LONG_TEXT.replace("Line 18.", "From main.")})
    assert plan_commit().problems == []
    [(name, text)] = read_rules(tmp_path).items()
    assert name == "renamed" and "From the branch." in text and "From main." in text


@pytest.mark.parametrize("path", [SHARED_RULE_PATH, PAYMENTS_RULE_PATH, "reviewer/prompt.md", "goldgate.yaml"])
def test_conflict_in_the_reviewers_instructions_is_not_judged(plan_commit, repository, path):
    def build_content(version):
        return repository.build_config(reviewer={"version": version}) if path == "goldgate.yaml" else version

    repository.push("topic", {path: build_content("one"), "README.md": "One."})
    repository.push("main", {path: build_content("two"), "README.md": "Two."})
    plan = plan_commit()
    assert (plan.conflicts, plan.tenants) == ([path, "README.md"], {})
    assert plan.problems[0] == f"{path}: conflicts with main; merge or rebase, and push again"


def test_edit_to_a_rule_that_the_trusted_branch_deleted_is_a_conflict(plan_commit, repository):
    repository.push("topic", {SHARED_RULE_PATH: "Edited."})
    repository.switch_branch("main").run_git("mv", SHARED_RULE_PATH, "reviewer/rules/other.md")
    repository.push("main", {"reviewer/rules/other.md": LONG_TEXT})
    assert plan_commit().conflicts == [SHARED_RULE_PATH]


def test_conflict_in_another_file_does_not_prevent_a_verdict(plan_commit, repository):
    baseline = (repository.root / "baselines/zebra.json").read_text()
    repository.push("topic", {PAYMENTS_RULE_PATH: "New.", "README.md": "One.", "baselines/zebra.json": f" {baseline}"})
    repository.push("main", {"README.md": "Two.", "baselines/zebra.json": f"  {baseline}"})
    plan = plan_commit()
    assert (list(plan.tenants), plan.problems, plan.changes.needs_review) == (["payments"], [], [])


def test_branch_without_common_history_is_evaluated_as_it_is(plan_commit, repository):
    repository.run_git("checkout", "--quiet", "--orphan", "topic")
    repository.run_git("rm", "-qf", SHARED_RULE_PATH)
    repository.write(PAYMENTS_RULE_PATH, "New.")
    repository.commit()
    assert list(plan_commit().tenants) == ["payments", "zebra"]


def test_hash_of_the_trusted_inputs_ignores_other_files(plan_commit):
    paths = ["README.md", "src/app.py", SHARED_RULE_PATH, "corpus/zebra/users/repo/a.py"]
    hashes = [plan_commit({path: "Edited."}, "main").trusted_inputs_sha for path in paths]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


class TestCommandReviewer:
    @pytest.fixture
    def repository(self, tmp_path, command_repository):
        return command_repository.copy(tmp_path / "origin")

    def test_untested_change_keeps_its_identity_when_the_trusted_branch_edits_the_same_file(
        self, plan_commit, repository
    ):
        repository.push("main", {"uv.lock": LONG_TEXT})
        first_plan = plan_commit({"uv.lock": LONG_TEXT.replace("Line 1.", "One.")})
        repository.push("main", {"uv.lock": LONG_TEXT.replace("Line 18.", "Two.")})
        second_plan = plan_commit()
        assert second_plan.untested["payments"].reasons == ["uv.lock changed"]
        assert (second_plan.untested, second_plan.base_revision) == (first_plan.untested, first_plan.base_revision)
