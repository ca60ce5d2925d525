"""The Azure DevOps client, which posts statuses and pull request threads."""

from collections.abc import AsyncIterator
from typing import override

from goldgate.forges import FORGE_PAGE_SIZE, MAX_FORGE_PAGES, ForgeError
from goldgate.serve.forges.base import CommitStatus, ForgeClient, ForgeComment

_API_VERSION_QUERY = "api-version=7.1"
_STATES = {"pending": "pending", "success": "succeeded", "failure": "failed", "error": "error"}


class AzureDevOpsClient(ForgeClient):
    COMMENT_TEXT_KEY = "content"

    @override
    async def send_status(self, status: CommitStatus) -> None:
        body = {
            "state": _STATES[status.state],
            "context": {"name": status.context},
            "description": status.description,
            "targetUrl": status.url,
        }
        await self.send_request(
            "POST", f"{self.repository_path}/commits/{status.commit}/statuses?{_API_VERSION_QUERY}", body
        )
        # A branch policy reads only the pull request's own statuses.
        missing_pulls = []
        for pull_number in status.pulls:
            if iteration_id := await self._find_iteration_id(pull_number, status.commit):
                path = f"{self.repository_path}/pullRequests/{pull_number}/statuses?{_API_VERSION_QUERY}"
                await self.send_request("POST", path, body | {"iterationId": iteration_id})
            else:
                missing_pulls.append(pull_number)
        if missing_pulls:
            raise ForgeError(f"pull request {missing_pulls[0]} has no iteration for commit {status.commit} yet")

    async def _find_iteration_id(self, pull_number: int, commit: str) -> int | None:
        """Return the id of the pull request's latest iteration at `commit`, or None if there is none.

        A status without an iteration would also apply to later commits.
        """
        response = await self.send_request(
            "GET", f"{self.repository_path}/pullRequests/{pull_number}/iterations?{_API_VERSION_QUERY}"
        )
        # The API description makes every property optional.
        return max(
            (item["id"] for item in response["value"] if (item.get("sourceRefCommit") or {}).get("commitId") == commit),
            default=None,
        )

    @override
    async def fetch_account_id(self) -> object:
        return (await self.send_request("GET", f"_apis/connectionData?{_API_VERSION_QUERY}-preview"))[
            "authenticatedUser"
        ]["id"]

    @override
    async def list_comments(self, pull_number: int) -> AsyncIterator[ForgeComment]:
        """Yield the first comment of each thread. This endpoint is not paginated."""
        threads_path = f"{self.repository_path}/pullRequests/{pull_number}/threads"
        for thread in (await self.send_request("GET", f"{threads_path}?{_API_VERSION_QUERY}"))["value"]:
            for comment in (thread.get("comments") or [])[:1]:
                if not (thread.get("isDeleted") or comment.get("isDeleted")):
                    edit_path = f"{threads_path}/{int(thread['id'])}/comments/{int(comment['id'])}?{_API_VERSION_QUERY}"
                    author, text = comment.get("author") or {}, comment.get("content") or ""
                    yield ForgeComment(edit_path, author.get("id"), text, author.get("uniqueName") or "")

    @override
    async def add_comment(self, pull_number: int, text: str) -> None:
        # A thread without a status is exempt from the comment resolution policy, so only the check's status gates.
        body = {"comments": [{"parentCommentId": 0, "content": text, "commentType": "text"}]}
        await self.send_request(
            "POST", f"{self.repository_path}/pullRequests/{pull_number}/threads?{_API_VERSION_QUERY}", body
        )

    @override
    async def list_open_pulls(self) -> set[int]:
        pull_numbers: set[int] = set()
        for page in range(MAX_FORGE_PAGES):
            query = f"searchCriteria.status=active&$top={FORGE_PAGE_SIZE}&$skip={page * FORGE_PAGE_SIZE}"
            response = await self.send_request(
                "GET", f"{self.repository_path}/pullrequests?{query}&{_API_VERSION_QUERY}"
            )
            pull_numbers.update(int(pull["pullRequestId"]) for pull in response["value"])
            if len(response["value"]) < FORGE_PAGE_SIZE:
                break
        return pull_numbers
