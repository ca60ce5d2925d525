"""Planning a run with a subset of the cases, and with overrides of the reviewer."""

import pytest

from goldgate.project import ReviewerOverrides, RuleOverride, open_project
from goldgate.runner import RunOptions, plan_run
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError
from tests.support.projects import build_label, build_new_file_diff


@pytest.fixture
def plan(project):
    """Return a function that plans a live run, and returns its setups by tenant and its cases by reference."""
    project.write_case("a/python", [build_label()], tags=["auth"])
    project.write_case("a/go", [], diff=build_new_file_diff("main.go"))
    project.write_case("b/python", [build_label()], tags=["holdout"])
    project.write("own.md", "The tenant's own prompt.")
    project.write("rules/everywhere.md", "Check everything.")
    project.write("rules/sql.md", "---\nglobs: '*.py'\n---\nNo raw SQL.")
    config = project.write_config(
        reviewer={"model": "openai:shared", "api_key_env": "SHARED_KEY", "rules": ["rules"], "params": {"seed": 1}},
        tenants={
            "b": {
                "reviewer": {
                    "model": "openai:own",
                    "prompt": "own.md",
                    "tiers": [{"name": "all", "model": "openai:tier", "caps": {"total_token_cap": 9000}}],
                }
            }
        },
    )

    def plan(overrides=None, **options):
        path = plan_run(open_project(config), RunOptions(live=True, overrides=overrides, **options))
        with RunStore.open(path) as store:
            setups = {name: store.read_setup(item.setup) for name, item in store.manifest.tenants.items()}
            records = (record for tenant in setups for record in store.read_case_records(tenant))
            return setups, {f"{record.case.tenant}/{record.case.name}": record.case for record in records}

    return plan


def test_cases_and_tags_select_their_union_and_other_cases_are_not_read(project, plan):
    project.write("corpus/a/python/pr.diff", "not a diff")
    assert list(plan(cases=["a/go"], tags=["holdout"])[1]) == ["a/go", "b/python"]
    project.write("corpus/b/python/case.yaml", "[")
    assert list(plan(cases=["corpus/a/go/"])[0]) == ["a"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"cases": ["a/pyton"]}, "a has no case 'pyton'; did you mean 'python'"),
        ({"cases": ["aa/go"]}, "has no tenant 'aa'; did you mean 'a'"),
        ({"cases": ["a/go"], "tenants": ["b"]}, "outside the tenants"),
        ({"tags": ["auth", "holdot"]}, "no case has the tag 'holdot'; did you mean 'holdout'"),
    ],
)
def test_a_selector_that_matches_nothing_is_an_error(plan, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        plan(**options)


def test_an_override_takes_precedence_over_a_tenant_and_its_tiers(plan):
    setups, cases = plan(ReviewerOverrides(model="openai:new", prompt_text="Be brief.  \r\n"))
    assert {case.model for case in cases.values()} == {"openai:new"}
    assert {setup.template for setup in setups.values()} == {"Be brief."}
    assert cases["b/python"].caps.total_token_cap == 9000


def test_the_configured_key_is_not_used_for_another_provider(plan):
    assert plan(ReviewerOverrides(model="openai:new"))[0]["a"].settings.reviewer.api_key_env == "SHARED_KEY"
    assert plan(ReviewerOverrides(model="anthropic:new"))[0]["a"].settings.reviewer.api_key_env is None


def test_settings_are_merged_or_replaced_for_each_tenant(plan):
    settings = {"params": {"top_p": 1}}
    replacing = ReviewerOverrides(settings=settings, merges_settings=False)
    setups, _ = plan(ReviewerOverrides(settings=settings, tenants={"b": replacing}))
    assert setups["a"].settings.reviewer.params == {"seed": 1, "top_p": 1}
    assert setups["b"].settings.reviewer.params == {"top_p": 1}


def test_overrides_are_validated_like_the_config(plan):
    with pytest.raises(InputError, match=r"^the override of reviewer\.model: 'gpt' should be openai:NAME"):
        plan(ReviewerOverrides(model="gpt"))
    with pytest.raises(InputError, match=r"unknown key 'reviewer\.parms'; did you mean 'params'"):
        ReviewerOverrides(settings={"parms": {}})


def test_an_empty_prompt_file_is_rejected(project, plan):
    with pytest.raises(InputError, match=r"empty\.md: is empty"):
        plan(overrides=ReviewerOverrides(prompt_file=project.write("empty.md", " \n")))


def test_an_oversized_glob_is_rejected():
    with pytest.raises(InputError, match="paths: is longer than the limit of 64,000 characters"):
        ReviewerOverrides(settings={"tiers": [{"name": "all", "paths": "{" * 64_001}]})


def test_rules_are_dropped_replaced_and_added_with_their_reach(plan):
    rules = {
        "everywhere": None,
        "sql": RuleOverride("Old SQL."),
        "restored": RuleOverride("Restored.", cases={"a/go"}),
        "new": RuleOverride("New."),
    }
    setups, cases = plan(ReviewerOverrides(rules=rules))
    assert cases["a/python"].rules == ["new", "sql"]
    assert cases["a/go"].rules == ["new", "restored"]
    assert setups["a"].rules == {"new": "New.", "restored": "Restored.", "sql": "Old SQL."}
