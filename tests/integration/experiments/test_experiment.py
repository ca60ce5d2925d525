"""`goldgate experiment` and its Python function, against the scripted provider."""

import json
import signal
import threading

import pytest

import goldgate
from tests.support.browser import get_text, get_texts, launch_chromium
from tests.support.fleet import Processes
from tests.support.provider import Turn
from tests.support.servers import wait_until
from tests.support.variant_project import PRICE

MODELS = ["openai:a", "openai:b", "openai:c"]
MODEL_OPTIONS = [word for model in MODELS for word in ("--model", model)]


def run_experiment(variant_project, **arguments):
    return goldgate.run_experiment(config=variant_project.config_file, **arguments)


def list_harms(result):
    return {item.name: [(harm.tenant, harm.compared_with) for harm in item.hurts] for item in result.variants}


def test_a_grid_finds_the_best_model_and_prompt_in_either_mode(variant_project, redis_url):
    project = variant_project.project
    variant_project.write_cases(range(24))
    variant_project.finds_label = lambda model, prompt, index: model == "b" and "Look closely" in prompt
    project.write("close.md", "Look closely.")
    project.write("brief.md", "Be brief.")
    arguments = "experiment", *MODEL_OPTIONS[:4], "--prompt", "brief.md", "--prompt", "close.md", "--json", "--live"
    completed = project.run_command(*arguments, *(("--redis", redis_url) if redis_url else ()), exit_code=0)

    result = json.loads(completed.stdout)
    assert result == json.loads((project.root / "reports/experiment.json").read_text())
    assert (result["outcome"], result["best"]) == ("winner", result["variants"][0])
    best = [result["best"][key] for key in ("model", "prompt", "f1", "cost_usd")]
    assert best == ["openai:b", "close.md", 1, 0.01]
    assert [variant["usage"]["trials"] for variant in result["variants"]] == [24 + 2 * 24, 20, 20, 20]
    assert result["usage"]["reviewer_calls"] == len(variant_project.provider.received) == 132


def test_a_tie_names_the_cheapest_and_the_page_shows_it(variant_project):
    variant_project.write_cases(range(12))
    variant_project.write_config(prices={"a": PRICE, "b": PRICE | {"output": 10}, "c": PRICE | {"output": 1}})
    variant_project.finds_label = lambda model, prompt, index: model != "c"
    markup = '<img src="x"> & b'
    variants = {"a": None, markup: {"model": "openai:b"}, "c": {"model": "openai:c"}}
    result = run_experiment(variant_project, variants=variants)
    assert (result.outcome, result.cheapest.name) == ("tie", markup)

    with launch_chromium() as browser:
        page, messages = browser.new_context(offline=True).new_page(), []
        page.on("console", messages.append)
        page.goto((variant_project.project.root / "reports/experiment.html").as_uri())
        assert get_text(page, ".headline") == f"a leads, but the trials do not separate it from {markup}."
        assert get_texts(page, "#variants .badge") == ["tied", "tied", "worse"]
        assert page.locator("svg").count() == 2
        first, second, third = (item.bounding_box() for item in page.locator("svg").first.locator("circle").all())
        assert third["x"] < second["x"] < first["x"]
        assert first["y"] == second["y"] < third["y"]
        assert messages == []

    call_count = len(variant_project.provider.received)
    assert run_experiment(variant_project, variants=variants, margin=5).cheapest.name == "a"
    assert len(variant_project.provider.received) == call_count


def test_the_holdout_takes_no_part_in_the_selection(variant_project):
    variant_project.write_cases(range(12))
    variant_project.write_cases(range(100, 110), tags=["holdout"])
    variant_project.finds_label = lambda model, prompt, index: model == ("a" if index < 100 else "b")
    result = run_experiment(variant_project, models=MODELS)
    assert (result.outcome, result.best.model, result.cheapest) == ("contradicted", "openai:a", None)
    assert (result.best.selection.value, result.best.confirmation.value, result.best.f1) == (1, 0, 0)
    assert {model for model, index in variant_project.count_calls() if index >= 100} == {"a", "b"}


def test_hurt_tenants_are_found_against_a_rival_the_configured_reviewer_or_the_baseline(variant_project):
    variant_project.write_cases(range(12), "small")
    variant_project.write_cases(range(12, 40), "large")
    variant_project.finds_label = lambda model, prompt, index: (index >= 12) == (model == "b")
    assert list_harms(run_experiment(variant_project, models=MODELS[1:])) == {
        "openai:b": [("small", "openai:c")],
        "openai:c": [("large", "openai:b")],
    }
    result = run_experiment(variant_project, models="openai:b")
    assert list_harms(result) == {"openai:b": [("small", "configured")], "configured": []}
    goldgate.run(config=variant_project.config_file, tenants="small", live=True, update_baseline=True, repeats=1)
    assert list_harms(run_experiment(variant_project, models="openai:b"))["openai:b"] == [("small", None)]


def test_a_drop_that_no_tenant_shows_alone_names_the_tenants_that_share_it(variant_project):
    for tenant in range(7):
        variant_project.write_cases(range(2 * tenant, 2 * tenant + 2), f"team-{tenant}")
    variant_project.finds_label = lambda model, prompt, index: model == "a" or index < 2
    harms = run_experiment(variant_project, models="openai:b").variants[1].hurts
    assert [(harm.tenant, harm.is_pooled) for harm in harms] == [(f"team-{index}", True) for index in range(1, 7)]


def test_an_errored_variant_or_a_spent_budget_gives_no_winner_until_it_is_resumed(variant_project):
    variant_project.write_cases(range(12))
    variant_project.finds_label = lambda model, prompt, index: Turn(status=404) if model == "c" else model == "a"
    result = run_experiment(variant_project, models=MODELS, cache=False)
    assert (result.outcome, result.exit_code, result.best, result.cheapest) == ("incomplete", 3, None, None)
    assert [variant.status for variant in result.variants] == ["undecided", "worse", "errored"]

    variant_project.finds_label = lambda model, prompt, index: model == "a"
    variant_project.write_config(limits={"budget_usd": 0.5})
    arguments, narrow_terminal = (*MODEL_OPTIONS, "--no-cache", "--resume"), {"FORCE_COLOR": "1", "COLUMNS": "80"}
    completed = variant_project.project.run_command("experiment", *arguments, exit_code=3, env=narrow_terminal)
    assert "\n1: openai:" in completed.stdout
    assert "no winner" in completed.stdout
    assert "the budget is spent" in completed.stdout

    variant_project.write_config(limits={"budget_usd": 5})
    result = run_experiment(variant_project, models=MODELS, cache=False, resume=True)
    assert (result.outcome, result.usage.cost_usd) == ("winner", pytest.approx(0.72))
    assert sum(count for (model, _), count in variant_project.count_calls().items() if model != "c") == 60


def test_an_interrupted_experiment_pays_again_only_for_the_call_in_flight(variant_project, redis_url, tmp_path):
    variant_project.write_cases(range(12))
    variant_project.write_config(limits={"concurrency": 1})
    received, is_released = variant_project.provider.received, threading.Event()

    def block_one_call(model, prompt, index):
        assert len(received) != 30 or is_released.wait(120)
        return model == "a"

    variant_project.finds_label = block_one_call
    arguments = "experiment", *MODEL_OPTIONS, "--no-cache", *(("--redis", redis_url) if redis_url else ())
    with Processes(tmp_path / "logs") as processes:
        process = processes.start(*arguments, cwd=variant_project.project.root)
        wait_until(lambda: len(received) >= 30, description="the call that blocks")
        process.send_signal(signal.SIGINT)
        process.assert_exit_code(130)
    is_released.set()
    result = run_experiment(variant_project, models=MODELS, cache=False, resume=True, redis=redis_url)
    assert (result.outcome, result.usage.trials) == ("winner", 72)
    # A worker finishes the call, whereas a local process abandons it.
    assert len(received) == (72 if redis_url else 73)


def test_a_dry_run_calls_nothing_and_stores_nothing(variant_project):
    variant_project.write_cases(range(10))
    output = variant_project.project.run_command("experiment", *MODEL_OPTIONS, "--dry-run", exit_code=0).stdout
    assert "3 variants on 10 cases, in at most 70 reviews" in output
    assert "reviewer openai:c: 23 calls" in output
    assert variant_project.provider.received == []
    assert list((variant_project.project.root / ".goldgate/runs").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "there are no variants"),
        ({"models": MODELS, "variants": {}}, "cannot be used with --model"),
        ({"models": MODELS, "max_reviews": 3}, "--max-reviews must be at least 12"),
        ({"models": MODELS, "margin": 0}, "--margin must be more than 0"),
        ({"models": MODELS, "tags": "holdout"}, "is not tagged holdout"),
        ({"prompts": "missing.md"}, "missing.md: cannot be read(.|\n)*the variant 'missing.md'"),
    ],
)
def test_bad_input_is_rejected_before_any_call_and_leaves_no_stale_report(variant_project, arguments, message):
    variant_project.write_cases([0])
    variant_project.write_cases([1], tags=["holdout"])
    stale_report = variant_project.project.write("reports/experiment.json", "{}")
    with pytest.raises(goldgate.InputError, match=message):
        run_experiment(variant_project, **arguments)
    assert variant_project.provider.received == []
    assert not stale_report.exists()
