"""Execute the script steps of a CI recipe in bash, and model its cache, artifacts and conditions.

Only the installation is replaced: `pip` records its arguments, and `goldgate` is the one under test.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import yaml

from tests.integration.serve.forge import FORGE_TOKEN
from tests.support.projects import REPOSITORY

_PROGRAMS = {
    "pip": 'echo "pip $*"',
    "python": f'[ "$3" = pip ] && echo "$*" || exec "{sys.executable}" "$@"',
    "goldgate": f'exec "{sys.executable}" -P -m goldgate "$@"',
}


@dataclass
class JobResult:
    exit_code: int = 0
    output: str = ""
    artifact_names: set = field(default_factory=set)


class RecipeRunner:
    def __init__(self, directory):
        self._programs, self._cache_directory, self._cache_keys = directory / "bin", directory / "cache", []
        self._programs.mkdir(parents=True)
        for name, script in _PROGRAMS.items():
            (self._programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (self._programs / name).chmod(0o755)

    def run_recipe(self, job, path, pull_number=""):
        """Run the recipe at `path` of the job's checkout. `pull_number` is the input of a manual job."""
        self._job, self._result = job, JobResult()
        getattr(self, f"_run_{job.system}")(yaml.safe_load((job.workspace / path).read_text()), str(pull_number))
        return self._result

    def _run_github(self, workflow, pull_number):
        variables = self._job.variables
        # YAML 1.1 reads the key `on` as true.
        assert variables["GITHUB_EVENT_NAME"] in workflow[True]
        context = {
            "github.token": FORGE_TOKEN,
            "github.run_attempt": "1",
            "runner.temp": variables["RUNNER_TEMP"],
            "inputs.pull_request": pull_number,
            "steps.python.outputs.python-path": str(self._programs / "python"),
            **{f"github.{key}": variables[f"GITHUB_{key.upper()}"] for key in ("ref", "run_id", "event_name")},
            **{f"secrets.{name}": self._job.secrets.get(name, "") for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")},
        }
        [definition] = workflow["jobs"].values()
        self._run_github_steps(definition["steps"], context, workflow.get("env", {}))

    def _run_github_steps(self, steps, context, outer_environment):
        def expand(values):
            return {
                key: re.sub(r"\$\{\{ (.*?) \}\}", lambda match: context[match[1]], str(value))
                for key, value in values.items()
            }

        for step in steps:
            is_pull_request, has_succeeded = context["github.event_name"] == "pull_request", not self._result.exit_code
            if not {
                None: has_succeeded,
                "github.event_name == 'pull_request'": has_succeeded and is_pull_request,
                "always() && github.event_name == 'pull_request'": is_pull_request,
                "${{ !cancelled() }}": True,
            }[step.get("if")]:
                continue
            environment, inputs = expand(outer_environment | step.get("env", {})), expand(step.get("with", {}))
            match step.get("uses", "").partition("@")[0]:
                case "":
                    self._run_script(step["run"], environment)
                case "actions/cache/restore":
                    self._restore_cache(inputs["restore-keys"], inputs["path"])
                case "actions/cache/save":
                    self._save_cache(inputs["key"], inputs["path"])
                case "actions/upload-artifact":
                    self._upload_artifact(inputs["path"])
                case "acme/goldgate":
                    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
                    assert inputs.keys() <= action["inputs"].keys()
                    defaults = expand({name: item["default"] for name, item in action["inputs"].items()})
                    action_context = context | {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
                    environment["GITHUB_ACTION_PATH"] = str(REPOSITORY)
                    self._run_github_steps(action["runs"]["steps"], action_context, environment)
                case name:
                    assert name in ("actions/checkout", "actions/setup-python")

    def _run_gitlab(self, pipeline, pull_number):
        [definition] = pipeline.values()
        environment = definition["variables"] | self._job.secrets | {"GOLDGATE_PULL_REQUEST": pull_number}
        is_merge_request = self._job.variables["CI_PIPELINE_SOURCE"] == "merge_request_event"
        conditions = {
            '$CI_PIPELINE_SOURCE == "merge_request_event"': is_merge_request,
            "$GOLDGATE_PULL_REQUEST": pull_number,
        }
        assert any(conditions[rule["if"]] for rule in definition["rules"])
        cache, artifacts = definition["cache"], definition["artifacts"]
        key = re.sub(r"\$(\w+)", lambda match: self._job.variables.get(match[1], ""), cache["key"]) + "\n"
        self._restore_cache(key, *cache["paths"])
        self._run_script("\n".join(definition["script"]), environment)
        if cache.get("when") == "always" or not self._result.exit_code:
            self._save_cache(key, *cache["paths"])
        if artifacts.get("when") == "always" or not self._result.exit_code:
            self._upload_artifact(*artifacts["paths"])

    def _run_azure(self, pipeline, pull_number):
        variables = self._job.variables | self._job.secrets | {"SYSTEM_ACCESSTOKEN": FORGE_TOKEN}

        def expand(values):
            # The macro of an undefined variable stays as it is.
            return {
                key: re.sub(
                    r"\$\(([\w.]+)\)", lambda match: variables.get(match[1].upper().replace(".", "_"), match[0]), value
                )
                for key, value in values.items()
            }

        environment = expand(pipeline["variables"]) | {"GOLDGATE_PULL_REQUEST": pull_number}
        variables |= environment
        gate, verdict = pipeline["jobs"]
        cache_path, has_issues = None, False
        for step in gate["steps"]:
            condition = step.get("condition", "succeeded()")
            if condition != "succeededOrFailed()" and self._result.exit_code:
                continue
            if comparison := re.fullmatch(r"and\(succeeded\(\), (eq|ne)\(variables\['(.+)'\], '(.+)'\)\)", condition):
                operator, name, value = comparison.groups()
                if (variables[name.upper().replace(".", "_")] == value) != (operator == "eq"):
                    continue
            if "bash" in step:
                self._run_script(step["bash"], environment | expand(step.get("env", {})))
                if step.get("continueOnError") == "true" and self._result.exit_code:
                    self._result.exit_code, has_issues = 0, True
            elif step.get("task") == "Cache@2":
                self._restore_cache(variables["BUILD_SOURCEBRANCH"], cache_path := expand(step["inputs"])["path"])
            elif "publish" in step:
                self._upload_artifact(expand({"path": step["publish"]})["path"])
        if cache_path and not self._result.exit_code:
            self._save_cache(variables["BUILD_SOURCEBRANCH"], cache_path)
        assert verdict["condition"] == "eq(dependencies.gate.result, 'SucceededWithIssues')"
        if has_issues:
            self._run_script(verdict["steps"][-1]["bash"], environment)

    def _run_script(self, script, environment):
        process = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self._job.workspace,
            env={"PATH": f"{self._programs}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
            | self._job.variables
            | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )
        self._result.output += process.stdout
        self._result.exit_code = self._result.exit_code or process.returncode

    def _restore_cache(self, key_prefix, path):
        if indexes := [index for index, key in enumerate(self._cache_keys) if key.startswith(key_prefix)]:
            shutil.copytree(self._cache_directory / str(indexes[-1]), self._job.workspace / path, dirs_exist_ok=True)

    def _save_cache(self, key, path):
        shutil.copytree(self._job.workspace / path, self._cache_directory / str(len(self._cache_keys)))
        self._cache_keys.append(key)

    def _upload_artifact(self, path):
        self._result.artifact_names.update(file.name for file in (self._job.workspace / path).iterdir())
