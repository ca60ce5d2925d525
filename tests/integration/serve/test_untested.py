"""Each change that can alter the reviewer's answers is either run or reported as untested."""

import json
import random

import pytest

from goldgate.serve.commits.settings import find_untested_settings, merge_reviewer_settings
from goldgate_worker.config.caps import resolve_caps
from goldgate_worker.config.reviewer import ReviewerSettings
from goldgate_worker.store.run_store import RunStore
from tests.integration.serve.stack import PAYMENTS_RULE_PATH, REVIEWER_FILES, SHARED_RULE_PATH
from tests.support.projects import build_label, build_new_file_diff

BOTH_TENANTS = ["payments", "zebra"]


def get_reasons(plan, tenant="payments"):
    assert plan.problems == []
    return plan.untested[tenant].reasons if tenant in plan.untested else []


def read_setup(tmp_path):
    with RunStore.open(tmp_path / "scratch/run.sqlite") as store:
        return store.read_setup(store.manifest.tenants["payments"].setup)


@pytest.mark.parametrize(
    "settings",
    [
        {"params": {"reasoning_effort": "minimal", "temperature": 1.5}},
        {"params": {"thinking": {"type": "enabled", "budget_tokens": 1024}}},
        {"max_reply_tokens": 16},
        {"caps": {"output_token_cap": 16}},
        {"tiers": [{"name": "all", "caps": {"max_iterations": 1}}]},
    ],
    ids=str,
)
def test_sampling_parameters_and_lowered_caps_are_run(plan_commit, repository, tmp_path, settings):
    plan = plan_commit({"goldgate.yaml": repository.build_config(reviewer=settings)})
    assert (list(plan.tenants), get_reasons(plan)) == (BOTH_TENANTS, [])
    assert read_setup(tmp_path).settings.reviewer.model_dump(include=set(settings), exclude_defaults=True) == settings


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"params": {"api_base": "http://127.0.0.1:1"}}, "params.api_base"),
        ({"params": {"temperature": {"url": "x"}}}, "params.temperature"),
        ({"params": {"reasoning_effort": "$(id)"}}, "params.reasoning_effort"),
        ({"params": {"text": {"format": "json"}}}, "params.text.format"),
        ({"params": {"stop": None}}, "params.stop"),
        ({"caps": {"total_token_cap": -1}}, "caps.total_token_cap"),
        ({"base_url": "http://127.0.0.1:1"}, "base_url"),
        ({"context_window": 100}, "context_window"),
        ({"kind": "agent"}, "kind"),
        ({"version": "2"}, "version"),
    ],
    ids=str,
)
def test_other_settings_are_untested_and_are_not_sent_to_workers(plan_commit, repository, tmp_path, settings, key):
    plan_commit({PAYMENTS_RULE_PATH: "New."})
    trusted_settings = read_setup(tmp_path).settings
    plan = plan_commit({"goldgate.yaml": repository.build_config(reviewer=settings)})
    assert get_reasons(plan) == get_reasons(plan, "zebra") == [f"reviewer.{key} changed"]
    assert read_setup(tmp_path).settings == trusted_settings


def test_each_requested_value_is_applied_or_reported_and_no_cap_rises():
    generator = random.Random(7)
    values = [None, 1, "low", "Not an enum", [1], {}, {"effort": "high"}, {"effort": "low", "summary": "auto"}]

    def make_caps():
        return {
            key: generator.choice([-1, 100, 200])
            for key in ("max_iterations", "total_token_cap")[generator.randrange(3) :]
        }

    def make_settings():
        keys = generator.sample(["temperature", "reasoning", "stop"], generator.randrange(4))
        tiers = [{"name": "big", "caps": make_caps()}][: generator.randrange(2)]
        return ReviewerSettings(params={key: generator.choice(values) for key in keys}, caps=make_caps(), tiers=tiers)

    def list_caps(settings, tiers):
        overrides = [None, *([settings.tiers[0].caps if settings.tiers else None] if tiers else [])]
        return [cap % 10**9 for caps in overrides for _, cap in resolve_caps(settings.caps, caps)]

    for _ in range(2_000):
        trusted, requested = make_settings(), make_settings()
        merged = merge_reviewer_settings(trusted, requested)
        merged_caps, trusted_caps, requested_caps = (
            list_caps(settings, requested.tiers) for settings in (merged, trusted, requested)
        )
        assert merged_caps == list(map(min, trusted_caps, requested_caps, strict=True))
        assert merged.params.get("stop", ()) == trusted.params.get("stop", ())
        is_applied = merged.params == requested.params and merged_caps == requested_caps
        assert is_applied != bool(find_untested_settings(trusted, trusted, requested)), (trusted, requested)


@pytest.mark.parametrize(
    "sections",
    [
        {"reviewer": {"params": {"stop": ["]"]}}},
        {"reviewer": {"caps": {"total_token_cap": -1}}},
        {"reviewer": {"context_window": 100_000}},
        {"scoring": {"reach": 0}},
    ],
    ids=str,
)
def test_trusted_branch_runs_when_its_settings_differ_from_the_baseline(plan_commit, repository, sections):
    repository.push("topic", {"README.md": "Early."})
    plan = plan_commit({"goldgate.yaml": repository.build_config(**sections)}, "main")
    assert (list(plan.tenants), plan.untested) == (BOTH_TENANTS, {})
    assert plan_commit().untested == {}, "a branch that is behind did not make the change"


def test_rule_or_tier_that_affects_no_case_is_untested(plan_commit, repository):
    assert get_reasons(plan_commit({"reviewer/rules/go.md": "---\npaths: ['*.go']\n---\nSay nothing."})) == [
        "a change to the rule go affects no case"
    ]
    assert get_reasons(plan_commit({"reviewer/rules/go.md": "---\npaths: ['zebra/']\n---\nSay nothing."})) == []
    narrowed_plan = plan_commit({SHARED_RULE_PATH: "---\npaths: ['*.py']\n---\nBe brief."}, "narrowed")
    assert get_reasons(narrowed_plan) == ["a change to the rule shared affects no case"]
    tier = {"name": "large", "min_lines": 500, "caps": {"output_token_cap": 16}}
    tiered_plan = plan_commit({"goldgate.yaml": repository.build_config(reviewer={"tiers": [tier]})}, "tiered")
    assert get_reasons(tiered_plan) == ["a change to the tier large affects no case"]


@pytest.mark.parametrize("case", ["orders", "added"])
def test_case_that_the_baseline_cannot_compare_tests_nothing(plan_commit, repository, case):
    repository.write_case(f"payments/{case}", [build_label(file="main.go")], diff=build_new_file_diff("main.go"))
    repository.commit()
    plan = plan_commit({"reviewer/rules/go.md": "---\npaths: ['*.go']\n---\nSay nothing."})
    assert get_reasons(plan) == ["a change to the rule go affects no case"]


def test_nested_rules_and_supporting_files_are_exported(plan_commit):
    plan = plan_commit(
        {
            "reviewer/rules/payments/sql/raw.mdc": "---\nalwaysApply: true\n---\nNew.",
            "reviewer/rules/logo.png": b"\xff" * 2_000_000,
        }
    )
    assert (list(plan.tenants), get_reasons(plan)) == (["payments"], [])


class TestCommandReviewer:
    @pytest.fixture
    def repository(self, tmp_path, command_repository):
        return command_repository.copy(tmp_path / "origin")

    @pytest.mark.parametrize(
        "path", [*REVIEWER_FILES, "json.py", "uv.lock", "requirements/base.txt", "package-lock.json"]
    )
    def test_source_data_and_dependency_files_are_untested(self, plan_commit, repository, tmp_path, path):
        plan = plan_commit({path: "# Edited.\n", PAYMENTS_RULE_PATH: "New."})
        assert get_reasons(plan) == [f"{path} changed"]
        baseline = json.loads((repository.root / "baselines/payments.json").read_text())
        assert read_setup(tmp_path).source_sha == baseline["live"]["setup"]["source_sha"]

    def test_unrelated_files_need_no_run_and_no_acceptance(self, plan_commit):
        plan = plan_commit({"README.md": "Words.", "scripts/deploy.py": "pass", "website/package.json": "{}"})
        assert (plan.tenants, get_reasons(plan)) == ({}, [])

    @pytest.mark.parametrize("path", ["plugins/sql.py", "style_checks.py"])
    def test_module_imported_by_name_is_untested(self, plan_commit, repository, path):
        loader = "import importlib, plugins\nimportlib.import_module('style_checks')\n"
        repository.push("main", {"detector.py": loader, "plugins/__init__.py": "", path: ""})
        assert get_reasons(plan_commit({path: "pass", f"corpus/zebra/users/repo/{path}": "pass"})) == [
            f"{path} changed"
        ]

    def test_deleted_source_is_untested(self, plan_commit, repository):
        repository.switch_branch("topic").run_git("rm", "-q", "detector.py")
        assert get_reasons(plan_commit()) == ["detector.py changed"]

    def test_links_and_submodules_are_followed(self, plan_commit, repository):
        repository.run_git("mv", "detector.py", "reviewer/implementation.txt")
        (repository.root / "detector.py").symlink_to("reviewer/implementation.txt")
        (repository.root / "vendor").mkdir()
        repository.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
        assert plan_commit(branch="main").tenants == {}
        assert get_reasons(plan_commit({"reviewer/implementation.txt": "pass"})) == ["detector.py changed"]
        repository.push("main", {"goldgate.yaml": repository.build_config(reviewer={"sources": ["vendor"]})})
        repository.switch_branch("bump").run_git("update-index", "--cacheinfo", f"160000,{'2' * 40},vendor")
        assert get_reasons(plan_commit(branch="bump")) == ["vendor changed"]

    def test_trusted_branch_runs_when_its_source_differs_from_the_baseline(self, plan_commit):
        plan = plan_commit({"detector.py": "# Edited.\n"}, "main")
        assert (list(plan.tenants), plan.untested) == (BOTH_TENANTS, {})

    def test_rule_inside_reviewer_sources_is_untested(self, plan_commit, repository):
        plan_commit({"goldgate.yaml": repository.build_config(reviewer={"sources": ["reviewer"]})}, "main")
        plan = plan_commit({PAYMENTS_RULE_PATH: "New."})
        assert get_reasons(plan) == [f"{PAYMENTS_RULE_PATH} changed"]
        assert plan.skipped_tenants == BOTH_TENANTS, "every request is the trusted branch's"

    def test_wording_is_untested_if_the_reviewer_assembles_its_own_prompt(self, plan_commit, repository):
        repository.push("main", {"goldgate.yaml": repository.build_config(reviewer={"own_prompt": True})})
        plan = plan_commit({PAYMENTS_RULE_PATH: "New."})
        assert "assembles its own prompt" in get_reasons(plan)[0] and get_reasons(plan, "zebra") == []
