"""The files and environment variables that pass a request to a command, including ReviewBench's agent contract."""

import json
from pathlib import Path

from goldgate_worker.repository import get_commit_ids
from goldgate_worker.reviewers.external.exchange import MAX_REPLY_BYTES, ReviewExchange
from goldgate_worker.reviewers.fake_forge.pull_request import FULL_NAME, PULL_NUMBER
from goldgate_worker.util import InputError, UnusableReplyError, read_bytes


class CommandInputs:
    def __init__(self, directory: Path, exchange: ReviewExchange) -> None:
        assert exchange.checkout is not None
        self._directory, self._exchange, self.checkout = directory, exchange, exchange.checkout
        self.request_path = directory / "request.json"
        self._findings_path, self._usage_path = directory / "findings.json", directory / "usage.json"

    def write_files(self) -> dict[str, str]:
        """Write the input files, and return the environment variables that describe the request and its files."""
        payload, forge = self._exchange.build_payload(), self._exchange.forge
        base_commit, head_commit = get_commit_ids(self.checkout)
        pull_request = {
            "repo": f"https://example.invalid/{FULL_NAME}",
            "nwo": FULL_NAME,
            "pr_number": PULL_NUMBER,
            "base": base_commit,
            "head": head_commit,
        }
        pull_request |= {"title": payload["title"], "body": payload["description"]}
        diff_path = self._write_file("diff.patch", payload["diff"])
        variables = {
            "GOLDGATE_REQUEST": self._write_file(self.request_path.name, json.dumps(payload) + "\n"),
            "GOLDGATE_PROMPT": self._write_file("prompt.txt", payload["prompt"]),
            "GOLDGATE_INSTRUCTIONS": self._write_file("instructions.md", self._exchange.request.instructions),
            "GOLDGATE_DIFF": diff_path,
            "GOLDGATE_PROMPT_SHA": payload["prompt_sha"],
            "GOLDGATE_MODEL": payload["model"],
            "GOLDGATE_BASE": base_commit,
            "GOLDGATE_HEAD": head_commit,
            "GOLDGATE_OUT": self._findings_path,
            "GOLDGATE_USAGE": self._usage_path,
            "RB_DIFF": diff_path,
            "RB_PR_JSON": self._write_file("pr.json", json.dumps(pull_request)),
            "RB_BASE": base_commit,
            "RB_HEAD": head_commit,
            "RB_NWO": FULL_NAME,
            "RB_PR_NUMBER": PULL_NUMBER,
            "RB_AGENT": "reviewer",
            "RB_OUT": self._findings_path,
            "RB_CONFIG_MODEL": payload["model"],
            "RB_MODEL_BASE_URL": self._exchange.settings.base_url,
        }
        if forge:
            event_path = self._write_file("event.json", json.dumps(payload["forge"]["event"]))
            variables |= {**forge.build_environment(), "GOLDGATE_EVENT": event_path}
            if self._exchange.settings.forge == "github":
                variables |= {"GITHUB_EVENT_PATH": event_path, "GITHUB_WORKSPACE": self.checkout}
            elif self._exchange.settings.forge == "gitlab":
                variables["CI_PROJECT_DIR"] = self.checkout
        return {name: str(value) for name, value in variables.items() if value}

    def read_findings_file(self) -> str | None:
        return _read_output_file(self._findings_path)

    def read_usage_file(self) -> str | None:
        return _read_output_file(self._usage_path)

    def _write_file(self, name: str, text: str) -> Path:
        path = self._directory / name
        path.write_bytes(text.encode())
        return path


def _read_output_file(path: Path) -> str | None:
    """Return the text of an output file, or None if the command did not write it."""
    try:
        return read_bytes(path, MAX_REPLY_BYTES).decode(errors="replace") if path.exists() else None
    except InputError as error:
        raise UnusableReplyError(f"the command's {path.name} {error.problems[0].cause}") from error
