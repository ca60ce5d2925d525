"""Run the recipes of docs/open-source-reviewers.md with the real reviewers, where only loopback is reachable.

python -m benchmarks.reviewers [--home DIRECTORY] [--only TEXT]

It needs python3.14 and git 2.42 or later on PATH.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import print_result
from tests.support.network_namespace import is_in_namespace, run_in_namespace
from tests.support.open_source_reviewers import (
    InstructedModel,
    build_environment,
    check_clean_review,
    check_correct_review,
    check_rejected_key,
    read_code_block,
    write_recipe,
)
from tests.support.projects import Project

FORGES = ("github", "gitlab", "azure")
PR_AGENT_REVIEW = 'pr-agent --pr_url "$GOLDGATE_PULL_URL" review'
PR_AGENT_IMPROVE = PR_AGENT_REVIEW.replace("review", "improve")


class Reviewer(NamedTuple):
    title: str
    python: str
    requirement: str


class Variant(NamedTuple):
    """A recipe, with its last line replaced by `command` if that is set."""

    reviewer: Reviewer
    name: str = ""
    command: str = ""
    forges: tuple[str, ...] = FORGES


PR_AGENT = Reviewer("PR-Agent", "python3.14", "pr-agent[github,gitlab,azure]==0.49.0")
AI_REVIEW = Reviewer("ai-review", sys.executable, "xai-review==1.4.0")
GITO = Reviewer("Gito", "python3.14", "gito.bot==4.5.0")
VARIANTS = (
    Variant(PR_AGENT, "review"),
    Variant(PR_AGENT, "improve", PR_AGENT_IMPROVE),
    Variant(PR_AGENT, "review and improve", f"{PR_AGENT_REVIEW}\n{PR_AGENT_IMPROVE}", ("github",)),
    Variant(PR_AGENT, "inline too", f"{PR_AGENT_IMPROVE} --pr_code_suggestions.dual_publishing_score_threshold=1"),
    Variant(PR_AGENT, "check run", f"GITHUB__PUBLISH_AS_CHECK_RUN=true {PR_AGENT_REVIEW}", ("github",)),
    Variant(AI_REVIEW),
    Variant(GITO, "summary", forges=("gitlab",)),
    Variant(GITO, "inline", "gito gitlab-comment --inline", ("gitlab",)),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/goldgate-reviewers")
    parser.add_argument("--only", default="", help="run only the rows whose label contains this text")
    arguments = parser.parse_args()
    rows = {
        label: (variant, forge)
        for variant in VARIANTS
        for forge in variant.forges
        if arguments.only in (label := f"{variant.reviewer.title} {variant.name}".strip() + f" on {forge}")
    }
    if not is_in_namespace():
        reviewers = {variant.reviewer for variant, _ in rows.values()}
        # Gito uses the tokenizer files that PR-Agent's environment has.
        for reviewer in reviewers | ({PR_AGENT} if GITO in reviewers else set()):
            _install_reviewer(reviewer, arguments.home / reviewer.title.lower())
        return run_in_namespace([sys.executable, "-m", __spec__.name, *sys.argv[1:]]).returncode
    with InstructedModel() as model:
        results = [_run_variant(label, *row, model, arguments.home.absolute()) for label, row in rows.items()]
    return 0 if all(results) else 1


def _install_reviewer(reviewer: Reviewer, directory: Path) -> None:
    marker = directory / "installed"
    if marker.exists() and marker.read_text(encoding="utf-8") == reviewer.requirement:
        return
    if not shutil.which(reviewer.python):
        sys.exit(f"{reviewer.title} needs {reviewer.python} on PATH")
    subprocess.run([reviewer.python, "-m", "venv", "--clear", directory], check=True)
    subprocess.run([directory / "bin/pip", "install", "--quiet", reviewer.requirement], check=True)
    marker.write_text(reviewer.requirement, encoding="utf-8")


def _run_variant(label: str, variant: Variant, forge: str, model: InstructedModel, home: Path) -> bool:
    *setup_lines, command = read_code_block(variant.reviewer.title, "sh").splitlines()
    environment = build_environment(model, home / variant.reviewer.title.lower())
    for tokenizer_directory in home.glob("pr-agent/lib/*/site-packages/litellm/litellm_core_utils/tokenizers"):
        environment["TIKTOKEN_CACHE_DIR"] = str(tokenizer_directory)
    start_time, problem = time.perf_counter(), ""
    with tempfile.TemporaryDirectory() as directory:
        project = Project(Path(directory))
        write_recipe(project, "\n".join([*setup_lines, variant.command or command, ""]), forge)
        try:
            check_correct_review(project, environment)
            if not variant.command:
                check_rejected_key(project, environment)
                check_clean_review(project, environment)
        except AssertionError as error:
            problem = f"{error}\n{project.run_command('show').stdout}"
    print_result(label, f"{time.perf_counter() - start_time:.0f} s", problem, is_met=not problem)
    return not problem


if __name__ == "__main__":
    sys.exit(main())
