"""`goldgate init`, and the schemas that it writes."""

import json
import shutil
import subprocess

import pytest
import yaml
from jsonschema import Draft202012Validator

from goldgate.authoring import init_project
from goldgate.authoring.ci_recipes import build_ci_recipe
from goldgate.authoring.schemas import SCHEMA_DIRECTORY, SCHEMA_MODELS, render_schema
from goldgate_worker.repository import Git
from goldgate_worker.util import InputError
from tests.support.histories import read_file_tree
from tests.support.projects import REPOSITORY


def list_schema_errors(schema, document):
    validator = Draft202012Validator(json.loads((SCHEMA_DIRECTORY / f"{schema}.schema.json").read_bytes()))
    return [error.message for error in validator.iter_errors(yaml.safe_load(document))]


def test_new_project_passes_the_gate_and_regresses_when_its_rule_is_deleted(project):
    project.run_command("init", exit_code=0)
    project.run_command("validate", exit_code=0)
    project.run(exit_code=0)
    (project.root / "reviewer/rules/no-raw-sql.md").unlink()
    project.run(exit_code=1)


def test_init_preserves_existing_files_and_adds_no_example_to_an_existing_corpus(project):
    project.write("goldgate.yaml", "# mine\n")
    project.write(".github/workflows/goldgate.yml", "mine")
    project.write_case("shop/one", [], [])
    before = read_file_tree(project.root)
    assert "kept  goldgate.yaml" in project.run_command("init", exit_code=0).stdout
    after = read_file_tree(project.root)
    assert before.items() < after.items()
    assert not [path for path in after if "example" in path]
    project.run_command("init", exit_code=0)
    assert read_file_tree(project.root) == after


def test_init_writes_only_to_the_given_directory(project):
    project.run_command("init", "evals", exit_code=0)
    assert [path.name for path in project.root.iterdir()] == ["evals"]
    project.run("--config", "evals/goldgate.yaml", exit_code=0)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint(tmp_path):
    subprocess.run(["actionlint", "-"], input=build_ci_recipe(tmp_path, "github", None).text, text=True, check=True)


@pytest.mark.parametrize(
    ("remote_url", "existing_path", "expected_path"),
    [
        (None, None, ".github/workflows/goldgate.yml"),
        ("git@github.com:acme/gitlab-tools.git", ".gitlab-ci.yml", ".github/workflows/goldgate.yml"),
        ("https://github.com/acme/bot", "azure-pipelines.yml", ".azure-pipelines/goldgate.yml"),
        ("ssh://git@gitlab.example.com:2222/acme/github-tools.git", None, ".gitlab-ci.yml"),
        ("https://git.example.com/acme/bot.git", ".gitlab-ci.yml", ".gitlab/goldgate.yml"),
        ("git@ssh.dev.azure.com:v3/acme/Tools/bot", ".github/workflows/test.yml", "azure-pipelines.yml"),
        ("https://tfs.example.com/Collection/Tools/_git/bot", None, "azure-pipelines.yml"),
    ],
)
def test_recipe_fits_the_remote_and_the_ci_files_and_is_written_once(project, remote_url, existing_path, expected_path):
    Git(project.root).init_repository()
    if remote_url:
        Git(project.root).run("remote", "add", "upstream", remote_url)
    project.write("goldgate.yaml", "")
    if existing_path:
        project.write(existing_path, "mine")
    before = read_file_tree(project.root)
    assert expected_path in init_project(project.root).written_paths
    assert "goldgate ci" in (project.root / expected_path).read_text()
    assert before.items() < read_file_tree(project.root).items()
    assert init_project(project.root).written_paths == []


def test_each_project_in_a_subdirectory_gets_a_recipe_at_the_root_unless_it_is_ignored(project):
    Git(project.root).init_repository()
    project.write(".gitignore", "scratch/\n")
    for name in ("evals/a", "evals/b", "scratch", "without"):
        project.write(f"{name}/goldgate.yaml", "")
    assert "../../.gitlab-ci.yml" in init_project(project.root / "evals/a", "gitlab").written_paths
    output = project.run_command("init", "evals/b", "--ci", "gitlab", "--source", "./wheel.whl", exit_code=0).stdout
    assert "include: [local: .gitlab/goldgate-evals-b.yml]" in output
    job = yaml.safe_load((project.root / ".gitlab/goldgate-evals-b.yml").read_text())["goldgate-evals-b"]
    assert job["variables"] == {"GOLDGATE_PROJECT": "evals/b", "GOLDGATE_SOURCE": "./wheel.whl"}
    assert ".gitlab-ci.yml" in init_project(project.root / "scratch", "gitlab").written_paths
    assert not [path for path in init_project(project.root / "without", "none").written_paths if ".yml" in path]


@pytest.mark.parametrize("source", ["git+https://user:secret@example.com/goldgate", "${{ secrets.URL }}", "a\nb"])
def test_unsafe_source_is_rejected_before_any_file_is_written(project, source):
    with pytest.raises(InputError, match="--source"):
        init_project(project.root, source=source)
    assert list(project.root.iterdir()) == []


def test_source_defaults_to_the_url_and_commit_of_the_installation(project, monkeypatch):
    origin = {"url": "https://git.example.com/acme/goldgate", "vcs_info": {"vcs": "git", "commit_id": "a" * 40}}
    project.write("goldgate-1.dist-info/METADATA", "Name: goldgate\nVersion: 1\n")
    project.write("goldgate-1.dist-info/direct_url.json", json.dumps(origin))
    monkeypatch.syspath_prepend(project.root)
    workflow = yaml.safe_load(build_ci_recipe(project.root, "github", None).text)
    assert workflow["env"]["GOLDGATE_SOURCE"] == f"git+https://git.example.com/acme/goldgate@{'a' * 40}"


@pytest.mark.parametrize("name", SCHEMA_MODELS)
def test_packaged_schemas_match_the_models(name):
    packaged_schema = (SCHEMA_DIRECTORY / name).read_text(encoding="utf-8")
    assert packaged_schema == render_schema(SCHEMA_MODELS[name]), "run: python -m goldgate.authoring.schemas"


@pytest.mark.parametrize("root", [REPOSITORY, SCHEMA_DIRECTORY.parent], ids=["example", "starter"])
def test_the_schemas_accept_a_real_project(root):
    cases = list(root.glob("corpus/*/*/case.yaml"))
    assert len(cases) >= 2
    assert [error for case in cases for error in list_schema_errors("case", case.read_bytes())] == []
    assert list_schema_errors("goldgate", (root / "goldgate.yaml").read_bytes()) == []


def test_the_schemas_accept_shorthand_values():
    assert list_schema_errors("case", "{title: T, expected: [{file: a, lines: 4, detail: D}]}") == []
    assert (
        list_schema_errors(
            "goldgate", "{reviewer: {rules: r, caps: {total_token_cap: 200k}}, tenants: {a: {judge: {}}}}"
        )
        == []
    )


@pytest.mark.parametrize(
    ("schema", "document", "expected_token"),
    [
        ("goldgate", "reviwer: {}", "reviwer"),
        ("goldgate", "reviewer: {kind: modle}", "modle"),
        ("goldgate", "tenants: {a: {judge: {modl: x}}}", "modl"),
        ("case", "title: T", "expected"),
        ("case", "{title: T, expected: [{detail: D, line: 4}]}", "line"),
    ],
)
def test_the_schemas_reject_a_typo(schema, document, expected_token):
    [error] = list_schema_errors(schema, document)
    assert f"'{expected_token}'" in error
