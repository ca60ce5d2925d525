"""The manual's examples, run or checked from its own text."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
import typer

from goldgate.cli import HELP_PANEL_BY_COMMAND, build_app
from goldgate_worker.config.project import Config
from goldgate_worker.domain.labels import CaseFile
from goldgate_worker.util.validation import load_yaml
from goldgate_worker.util.yaml import parse_yaml
from tests.support.projects import REPOSITORY, Project

PAGES = {
    page.relative_to(REPOSITORY).as_posix(): page for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def example(project):
    for name in ("corpus", "baselines", "reviewer"):
        shutil.copytree(REPOSITORY / name, project.root / name)
    shutil.copy(REPOSITORY / "goldgate.yaml", project.root)
    return Project(project.root)


def test_the_readme_shows_what_a_regression_really_prints(example):
    [session] = blocks("README.md", "console")
    assert session.startswith('$ rm reviewer/rules/no-raw-sql.md\n$ make run ARGS="--tenant payments"\n')
    (example.root / "reviewer/rules/no-raw-sql.md").unlink()
    output = example.run("--tenant", "payments", exit_code=1).stdout
    assert "\n".join(session.splitlines()[2:]) in output


@pytest.mark.parametrize(
    ("page", "language", "said"),
    [
        ("docs/python.md", "python", "pass 0.833"),
        ("docs/prompts.md", "python", "no-raw-sql"),
        ("docs/compare.md", "sh", "Nothing needs review."),
        ("docs/selfcheck.md", "sh", "0 did not, 0 had no result; this corpus cannot reveal 0"),
    ],
)
def test_examples_run_on_the_example_project(example, page, language, said):
    code = blocks(page, language)[0]
    env = os.environ | {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}
    program = [sys.executable] if language == "python" else ["sh", "-e"]
    assert said in subprocess.check_output([*program, "-c", code], cwd=example.root, env=env, encoding="utf-8")


def test_every_config_and_case_in_the_manual_is_valid():
    checked = 0
    for page in PAGES:
        for text in blocks(page, "yaml"):
            keys = set(parse_yaml(text.partition("\n---")[0], page))
            if (
                model := CaseFile
                if {"title", "expected"} <= keys
                else Config
                if keys & set(Config.model_fields)
                else None
            ):
                load_yaml(model, text, page)
                checked += 1
    assert checked >= 15


def test_every_command_and_flag_in_the_manual_exists():
    root, checked = typer.main.get_command(build_app(list(HELP_PANEL_BY_COMMAND))), 0
    for page, file in PAGES.items():
        for line in re.findall(r"(?:^|`|^\$ )goldgate ([a-z][^`\n|#;&]*)(?=[`|#;&]|$)", _code_in(file), re.MULTILINE):
            command, words = root, line.split()
            while words and hasattr(command, "commands"):
                assert words[0] in command.commands, f"{page}: goldgate {line}"
                command = command.commands[words.pop(0)]
            flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
            assert set(re.findall(r"(?<![\w-])--[a-z-]+", re.sub("(['\"]).*\\1", "", line))) <= {*flags, "--help"}, (
                f"{page}: {line}"
            )
            checked += 1
    assert checked >= 50


def _code_in(file):
    text = file.read_text(encoding="utf-8")
    shell = re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return "\n".join([*shell, *re.findall(r"`goldgate [^`\n]*`", text)])


def test_every_link_in_the_manual_leads_somewhere():
    for page, file in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text(encoding="utf-8")):
            linked = file.parent / target if target else file
            assert linked.exists(), f"{page}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}, (
                    f"{page}: #{anchor}"
                )


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text(encoding="utf-8")
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in readme] == []
