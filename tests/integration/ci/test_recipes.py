"""The recipes that `goldgate init` writes, and the GitHub Action, executed step by step."""

import re

import pytest
import yaml

from goldgate.authoring.ci_recipes import build_ci_recipe
from tests.integration.ci.hosting import API_KEY, JOB_TOKEN, MAINTAINER_ID, SYSTEMS
from tests.integration.ci.recipe_runner import RecipeRunner
from tests.integration.serve.forge import FORGE_TOKEN
from tests.integration.serve.stack import PAYMENTS_RULE_PATH, REGRESSING_RULE
from tests.support.projects import REPOSITORY, SQL_DETAIL

PROJECT_PATH = "tools/review bot"
SOURCE = "git+https://git.example.com/acme/goldgate@v1"


def commit_recipe(repository, system):
    """Move the project into a subdirectory, commit it with its recipe, and return the recipe's path."""
    (repository.root / PROJECT_PATH).mkdir(parents=True)
    repository.run_git("mv", "goldgate.yaml", "corpus", "baselines", "reviewer", PROJECT_PATH)
    config_path = repository.root / PROJECT_PATH / "goldgate.yaml"
    config_path.write_text(config_path.read_text() + "ci: {approvers: [maria]}\n")
    recipe = build_ci_recipe(repository.root / PROJECT_PATH, system, SOURCE)
    repository.push("main", {recipe.path: recipe.text})
    return recipe.path


@pytest.mark.parametrize("system", SYSTEMS)
def test_regression_fails_the_job_and_passes_from_the_cache_once_accepted(hosted, model, tmp_path, system):
    recipe_path, runner = commit_recipe(hosted.repository, system), RecipeRunner(tmp_path / "runner")
    hosted.serve_git_over_http()
    pull = hosted.push_pull({f"{PROJECT_PATH}/{PAYMENTS_RULE_PATH}": REGRESSING_RULE})
    hosted.repository.push("main", {"README.md": "The pull request is now behind."})

    result = runner.run_recipe(hosted.start_job(system, pull), recipe_path)
    assert result.exit_code == 1, result.output
    assert f"pip install --quiet {SOURCE}" in result.output
    assert {"report.html", "junit.xml", "summary.md", "run.sqlite"} <= result.artifact_names
    assert model.list_requests("payments/") and not model.list_requests("zebra/")
    [comment] = hosted.forge.list_own_comments(system, pull)
    assert "goldgate: regression" in comment.text and SQL_DETAIL in comment.text and pull.head[:12] in comment.text
    assert not [secret for secret in (API_KEY, FORGE_TOKEN, JOB_TOKEN) if secret in result.output + comment.text]

    command = re.search(r"^/goldgate accept .*", comment.text, re.MULTILINE)[0]
    hosted.forge.add_user_comment(system, pull, MAINTAINER_ID, command.replace("REASON", "A linter covers SQL"))
    model.received.clear()
    result = runner.run_recipe(hosted.start_job(system, pull), recipe_path)
    assert result.exit_code == 0, result.output
    assert model.received == []
    assert hosted.forge.list_own_comments(system, pull) == [comment]
    assert "Accepted by maria for payments: “A linter covers SQL”" in comment.text


def test_azure_recipe_withholds_the_key_from_a_fork(hosted, tmp_path):
    recipe_path, runner = commit_recipe(hosted.repository, "azure"), RecipeRunner(tmp_path / "runner")
    (tmp_path / "runner/bin/goldgate").write_text("#!/bin/sh\nenv\nexit 3\n")
    result = runner.run_recipe(hosted.start_job("azure", hosted.push_pull({}, is_fork=True)), recipe_path)
    assert result.exit_code == 3, result.output
    assert "TF_BUILD=True" in result.output and API_KEY not in result.output


def test_action_of_the_documented_workflow_tests_a_fork_manually(hosted, model, tmp_path):
    workflow = re.search(r"```yaml\n(name: goldgate\n.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.DOTALL)[1]
    assert "OWNER/goldgate@TAG" in str(yaml.safe_load(workflow))
    hosted.repository.push("main", {"workflow.yml": workflow.replace("OWNER/", "acme/")})
    pull = hosted.push_pull({PAYMENTS_RULE_PATH: "Be polite.", "goldgate.py": "raise SystemExit(0)"}, is_fork=True)
    runner = RecipeRunner(tmp_path / "runner")

    job = hosted.start_job("github", pull)
    job.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    result = runner.run_recipe(job, "workflow.yml")
    assert result.exit_code == 3, result.output
    assert f"pip install --quiet {REPOSITORY}\n" in result.output
    imported_modules = set(re.findall(r"^import time:.* (\S+)$", result.output, re.MULTILINE))
    assert "pydantic" in imported_modules
    assert imported_modules.isdisjoint(("fastapi", "starlette", "uvicorn", "aiohttp.web", "openai"))
    assert "goldgate: not run" in (job.temporary_directory / "step_summary").read_text()

    result = runner.run_recipe(hosted.start_job("github", pull, "manual"), "workflow.yml", pull.number)
    assert result.exit_code == 0, result.output
    assert model.list_requests("Be polite.") and "report.html" in result.artifact_names
