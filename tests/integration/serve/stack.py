"""A git repository that contains a gated reviewer, and a test stack of server, worker, Redis, model and forge."""

import json
import re
import shutil
from contextlib import ExitStack
from http.client import HTTPConnection
from typing import NamedTuple

import yaml

from goldgate_worker.repository.git import Git
from tests.integration.serve.deliveries import FORGES, WEBHOOK_SECRET
from tests.integration.serve.forge import FORGE_TOKEN, FakeForge
from tests.support.fleet import Fleet
from tests.support.projects import Project, build_finding, build_label, build_new_file_diff
from tests.support.provider import Provider, Turn
from tests.support.servers import RedisServer, wait_until

TOKENS = {
    "admin": {"may": "accept"},
    "reader": {},
    "payments-lead": {"may": "accept", "tenants": ["payments"]},
    "zebra-reader": {"tenants": ["zebra"]},
    "payments-developer": {"may": "rerun", "tenants": ["payments"]},
}
ENVIRONMENT = {"GOLDGATE_WEBHOOK_SECRET": WEBHOOK_SECRET, "FORGE_TOKEN": FORGE_TOKEN, "OPENAI_API_KEY": "unused"}
ENVIRONMENT |= {f"TOKEN_{index}": f"the-token-of-{name}" for index, name in enumerate(TOKENS)}

REGRESSING_RULE = "Never comment on SQL."
SLOW_RULE = "Take your time."
OUTAGE_RULE = "Ask a model that is down."
PAYMENTS_RULE_PATH, SHARED_RULE_PATH = "reviewer/rules/payments/extra.md", "reviewer/rules/shared.md"
REVIEWER_FILES = {
    "review.py": """\
import json, sys
from detector import detect
print(json.dumps({"findings": detect(json.load(sys.stdin)["diff"])}))
""",
    "detector.py": """\
import json, pathlib, re
def detect(diff):
    template = json.loads(pathlib.Path(__file__).with_name("finding.json").read_text())
    return [template | {"file": re.search(r"b/(\\S+)", diff)[1]}]
""",
    "finding.json": json.dumps(build_finding()),
}


class ReviewerRepository(Project):
    """A project in git with two tenants of two cases each. Every case has one must_catch finding."""

    def create(self, reviewer):
        self.run_git("init", "--quiet", "--initial-branch=main")
        self.write(".gitignore", "reports/\n.goldgate/\n")
        self.write("reviewer/prompt.md", "Review this pull request.")
        self.write(SHARED_RULE_PATH, "Be brief.")
        reviewer = reviewer | {"prompt": "reviewer/prompt.md", "rules": "reviewer/rules"}
        self.write_config(reviewer=reviewer, gate={"baseline_trials": 2, "max_trials": 2})
        for tenant in ("payments", "zebra"):
            for case in ("orders", "users"):
                path = f"{tenant}/{case}.py"
                self.write_case(
                    f"{tenant}/{case}", [build_label(file=path, must_catch=True)], diff=build_new_file_diff(path)
                )
        self.run("--live", "--update-baseline", "--repeats", 2, exit_code=0, env=ENVIRONMENT)
        self.commit()
        return self

    def copy(self, root):
        return ReviewerRepository(shutil.copytree(self.root, root))

    def run_git(self, *arguments):
        return Git(self.root, uses_user_config=False).run_and_decode(
            "-c", "user.name=Test", "-c", "user.email=t@example.com", *arguments
        )

    def commit(self):
        self.run_git("add", "--all")
        self.run_git(
            "commit", "--quiet", "--allow-empty", "--message", f"Change {self.run_git('branch', '--show-current')}"
        )
        return self.run_git("rev-parse", "HEAD")

    def switch_branch(self, branch):
        """Check out `branch`, creating it from main if it does not exist."""
        self.run_git(
            "switch", "--quiet", *([branch] if self.run_git("branch", "--list", branch) else ["-c", branch, "main"])
        )
        return self

    def push(self, branch, files):
        self.switch_branch(branch)
        for path, content in files.items():
            self.write(path, content)
        return self.commit()

    def build_config(self, **sections):
        """Return main's config as YAML, with these keys added to its sections."""
        config = yaml.safe_load(self.run_git("show", "main:goldgate.yaml"))
        return yaml.safe_dump(config | {name: config.get(name, {}) | keys for name, keys in sections.items()})


class FakeModel(Provider):
    """Report the defect, unless the prompt has REGRESSING_RULE or the effort or reply limit is low."""

    def __init__(self):
        super().__init__(self._review_diff)
        self.outage_texts = {OUTAGE_RULE}
        """A request fails while its prompt contains one of these."""

    def _review_diff(self, request):
        if any(text in request.prompt for text in tuple(self.outage_texts)):
            return Turn(status=400, text="the model is down")
        path = re.search(r"\+\+\+ b/(\S+)", request.prompt)[1]
        is_slow = SLOW_RULE in request.prompt
        reply_limit = request.body.get("max_completion_tokens") or request.body["max_tokens"]
        if request.body.get("reasoning_effort") == "minimal" or reply_limit < 100:
            return Turn(findings=[])
        return Turn(
            findings=[] if REGRESSING_RULE in request.prompt else [build_finding(file=path)],
            latency_s=3600 if is_slow else 0,
        )

    def list_requests(self, text):
        return [request for request in self.received if text in request.prompt]


class Response(NamedTuple):
    status_code: int
    text: str
    headers: object

    @property
    def json(self):
        return json.loads(self.text)


class ServerProcess:
    def __init__(self, processes, directory, redis_url, env=ENVIRONMENT):
        self.process = processes.start("serve", "--redis", redis_url, "--port", 0, cwd=directory, env=env)
        wait_until(lambda: "Listening at" in self.process.output or not self.process.alive, description="the server")
        assert self.process.alive, self.process.output
        self.port = int(re.search(r"http://127.0.0.1:(\d+)", self.process.output)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def request(self, method, path, body=None, headers=()):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return Response(response.status, response.read().decode(errors="replace"), response.headers)
        finally:
            connection.close()

    def post(self, delivery):
        return self.request("POST", *delivery)

    def deliver(self, delivery):
        # On a busy machine Redis can exceed the server's short timeout, so retry as a sender would.
        response = wait_until(lambda: (response := self.post(delivery)).status_code != 503 and response)
        assert response.json["status"] in ("queued", "duplicate"), response.text
        return response.json["status"]

    def get(self, path, token="admin"):
        return self.request("GET", path, headers={"authorization": f"Bearer the-token-of-{token}"})

    def accept(self, run_id, token="admin", **body):
        headers = {"authorization": f"Bearer the-token-of-{token}"}
        return self.request("POST", f"/api/runs/{run_id}/accept", json.dumps(body), headers)

    def withdraw(self, run_id, token="admin", **body):
        headers = {"authorization": f"Bearer the-token-of-{token}"}
        return self.request("POST", f"/api/runs/{run_id}/withdraw", json.dumps(body) if body else None, headers)

    def rerun(self, run_id, token="admin"):
        return self.request(
            "POST", f"/api/runs/{run_id}/rerun", None, {"authorization": f"Bearer the-token-of-{token}"}
        )

    def list_runs(self, token="admin", **filters):
        return [run for run in self.get("/api/runs", token).json["runs"] if filters.items() <= run.items()]


class ServerStack(ExitStack):
    def __init__(self, directory, redis_executable, repository, model):
        super().__init__()
        self.repository, self.model = repository.copy(directory / "origin"), model
        self.forge = self.enter_context(FakeForge())
        self.redis = self.enter_context(RedisServer(redis_executable, directory / "redis"))
        self.fleet = self.enter_context(Fleet(self.redis.url, directory / "fleet"))
        self.server_project = Project(directory / "server")
        self.server_project.write_config(
            serve={
                "public_url": "http://127.0.0.1:1",
                "repositories": [
                    self.forge.build_repository_config(forge, self.repository.root, forks=forge != "gitlab")
                    for forge in FORGES
                ],
                "tokens": [{"name": name, "env": f"TOKEN_{index}"} | TOKENS[name] for index, name in enumerate(TOKENS)],
            }
        )

    def start_server(self, env=ENVIRONMENT):
        self.server = ServerProcess(self.fleet, self.server_project.root, self.redis.url, env)

    def start_worker(self):
        return self.fleet.start_worker(files=[self.repository.root / "goldgate.yaml"], env=ENVIRONMENT, wait=False)

    def list_states(self, forge, commit):
        return [status["state"] for status in self.forge.list_statuses(forge, commit)]

    def wait_for_final_status(self, forge, commit):
        """Wait until the commit's status is no longer pending, and return it."""
        self.wait_until(lambda: {*self.list_states(forge, commit)[-1:]} - {"pending", "running"})
        return self.forge.list_statuses(forge, commit)[-1]

    def wait_for_comment(self, forge, pull_number, text):
        """Wait until the pull request's only comment contains `text`, and return the comment."""
        self.wait_until(lambda: any(text in comment.text for comment in self.forge.list_comments(forge, pull_number)))
        [comment] = self.forge.list_comments(forge, pull_number)
        return comment

    def wait_until(self, condition):
        try:
            return wait_until(condition, 120)
        except AssertionError:
            raise AssertionError(f"{self.server.process.output}\n{self.forge.statuses[-5:]}") from None


def get_run_id(status):
    return status["target_url"].rpartition("/")[2]
