"""The GitHub client, which posts commit statuses and issue comments."""

from collections.abc import AsyncIterator
from typing import override

from goldgate.serve.forges.base import CommitStatus, ForgeClient, ForgeComment


class GitHubClient(ForgeClient):
    @override
    async def send_status(self, status: CommitStatus) -> None:
        body = {"state": status.state, "context": status.context, "description": status.description}
        await self.send_request(
            "POST", f"{self.repository_path}/statuses/{status.commit}", body | {"target_url": status.url}
        )

    @override
    async def list_comments(self, pull_number: int) -> AsyncIterator[ForgeComment]:
        async for comment in self.fetch_paginated(f"{self.repository_path}/issues/{pull_number}/comments"):
            edit_path = f"{self.repository_path}/issues/comments/{int(comment['id'])}"
            author = comment["user"] or {}
            yield ForgeComment(edit_path, author.get("id"), comment.get("body") or "", author.get("login", ""))

    @override
    async def add_comment(self, pull_number: int, text: str) -> None:
        await self.send_request("POST", f"{self.repository_path}/issues/{pull_number}/comments", {"body": text})

    @override
    async def list_open_pulls(self) -> set[int]:
        pulls = self.fetch_paginated(f"{self.repository_path}/pulls", "state=open&")
        return {int(pull["number"]) async for pull in pulls}
