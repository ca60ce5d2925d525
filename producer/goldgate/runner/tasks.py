"""Acceptance cases in a run: as tasks for a coding agent, and as checks of a reviewer's suggested fixes."""

from collections.abc import Collection
from pathlib import Path

from goldgate.project import CaseDirectory, Project, list_acceptance_case_directories, load_acceptance_case
from goldgate.runner.sources import CaseBlobs
from goldgate_worker.acceptance import AcceptanceCase, split_archive
from goldgate_worker.config import TenantSettings
from goldgate_worker.domain import TASKS_SUFFIX, Case, Expected, TenantSetup
from goldgate_worker.util import compute_fingerprint, compute_sha256


def store_acceptance_case(project: Project, directory: Path, blobs: CaseBlobs) -> tuple[AcceptanceCase, str]:
    """Load the acceptance case in `directory` and add it to `blobs`. Return the case and the SHA-256 of its blob."""
    acceptance_case = load_acceptance_case(directory, project.root, lambda archive: blobs.put(*split_archive(archive)))
    return acceptance_case, blobs.put(acceptance_case.to_json().encode())


class TaskCaseSource:
    """The `CaseSource` for one tenant's agent tasks.

    A task is a case with exactly one expected label, so the pass rate equals the recall and the same gate applies.
    """

    recorded_verdicts = ""

    def __init__(self, project: Project, tenant: str) -> None:
        base_tenant = tenant.removesuffix(TASKS_SUFFIX)
        self._project, self._agent = project, project.config.get_tenant_settings(base_tenant).agent
        paths = (
            path for path in list_acceptance_case_directories(project.root).values() if path.parent.name == base_tenant
        )
        self.case_directories = [CaseDirectory.from_path(tenant, path.name, str(path)) for path in paths]

    def build_setup(self, rule_names: Collection[str]) -> TenantSetup:
        """Build a setup that identifies only the agent, because each task has its own prompt."""
        settings = TenantSettings(agent=self._agent)
        return TenantSetup(
            prompt_sha=compute_fingerprint(self._agent), scorer_sha="checks", settings=settings, template=""
        )

    def read_case(self, directory: CaseDirectory, blobs: CaseBlobs) -> Case:
        task, blob_sha = store_acceptance_case(self._project, Path(directory.path), blobs)
        # The label contains the revision, so changed checks change the label and the baseline's patches are reverified.
        label = Expected(detail=f"A patch that passes all {len(task.checks)} checks (verifier {task.revision[:12]})")
        return Case(
            tenant=directory.tenant,
            name=task.name,
            title=task.title,
            expected=[label],
            input_sha=task.task_sha,
            wording_sha=compute_fingerprint(task.prompt),
            prompt_sha=compute_sha256(task.prompt),
            model=self._agent.model if self._agent else None,
            checks=blob_sha,
        )
