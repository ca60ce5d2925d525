"""The GitLab client, which posts commit statuses and merge request notes."""

from collections.abc import AsyncIterator
from functools import partial
from typing import override
from urllib.parse import quote

from goldgate.forges import ForgeError
from goldgate.serve.forges.base import (
    CommitState,
    CommitStatus,
    ForgeClient,
    ForgeComment,
    StatusRefresh,
    StatusTarget,
)
from goldgate.serve.forges.gitlab_pipelines import PipelineFinder
from goldgate_worker.util import compute_fingerprint

_STATES = {"pending": "running", "success": "success", "failure": "failed", "error": "failed"}


class GitLabClient(ForgeClient):
    EDIT_METHOD = "PUT"

    @override
    async def send_status(self, status: CommitStatus) -> StatusRefresh:
        """Post to each pipeline that gates the commit, or held its status before, unless it has this status."""
        encoded_project = quote(self.repository.name, safe="")
        finder = PipelineFinder(partial(self.send_request, "GET"), encoded_project, self.repository.branch)
        merge_requests = await finder.find_merge_requests(status)
        selections = [
            await finder.select_for_merge_request(merge_request, status.commit) for merge_request in merge_requests
        ]
        if not merge_requests and status.branch:
            selections.append(await finder.select_for_branch(status.branch, status.commit))
        selected_targets = {target.pipeline_id: target for selection in selections for target in selection.targets}
        ci_pipelines = {
            selection.ci_pipeline["id"]: selection.ci_pipeline["status"]
            for selection in selections
            if selection.ci_pipeline
        }
        posted_targets = [] if status.targets is None else status.targets
        # A replaced pipeline is updated too, or its job would stay running indefinitely.
        for target in (selected_targets | {target.pipeline_id: target for target in posted_targets}).values():
            if target.pipeline_id not in ci_pipelines:
                await self._post_job(target, _limit_to_ci_result(status, ci_pipelines), posted_targets)
            # One running or successful job would turn a skipped pipeline into a successful one.
            elif ci_pipelines[target.pipeline_id] != "skipped" or _STATES[status.state] == "failed":
                await self._post_job(target, status, posted_targets)
        return StatusRefresh(has_open_pull=bool(merge_requests), is_waiting=not selected_targets)

    async def _post_job(self, target: StatusTarget, status: CommitStatus, posted_targets: list[StatusTarget]) -> None:
        body: dict[str, object] = {
            "state": _STATES[status.state],
            "name": status.context,
            "description": status.description,
            "target_url": status.url,
        }
        if target.status_sha == (status_sha := compute_fingerprint(body)):
            return
        body |= {"ref": target.ref, "pipeline_id": target.pipeline_id}
        try:
            job = await self.send_request(
                "POST", f"projects/{target.project}/statuses/{quote(target.sha, safe='')}", body
            )
            target.pipeline_id = target.pipeline_id or job.get("pipeline_id")
        except ForgeError as error:
            # GitLab rejects the transition from running to running.
            if status.state != "pending" or "Cannot transition status" not in str(error):
                raise
        target.status_sha = status_sha
        if target.pipeline_id and target not in posted_targets:
            posted_targets.append(target)

    @override
    async def list_comments(self, pull_number: int) -> AsyncIterator[ForgeComment]:
        notes_path = f"{self.repository_path}/merge_requests/{pull_number}/notes"
        async for note in self.fetch_paginated(notes_path, "sort=asc&order_by=created_at&"):
            edit_path, author = f"{notes_path}/{int(note['id'])}", note["author"]
            yield ForgeComment(edit_path, author["id"], note["body"] or "", author.get("username", ""))

    @override
    async def add_comment(self, pull_number: int, text: str) -> None:
        await self.send_request("POST", f"{self.repository_path}/merge_requests/{pull_number}/notes", {"body": text})

    @override
    async def list_open_pulls(self) -> set[int]:
        merge_requests = self.fetch_paginated(f"{self.repository_path}/merge_requests", "state=opened&")
        return {int(merge_request["iid"]) async for merge_request in merge_requests}


def _limit_to_ci_result(status: CommitStatus, ci_pipelines: dict[int, str]) -> CommitStatus:
    """Withhold success from any other pipeline until CI has succeeded, because that one may be the head pipeline."""
    for pipeline_id, ci_state in ci_pipelines.items():
        if status.state == "success" and ci_state != "success":
            state: CommitState = "failure" if ci_state in ("failed", "canceled", "skipped") else "pending"
            return status._replace(state=state, description=f"Pipeline {pipeline_id} has not succeeded")
    return status
