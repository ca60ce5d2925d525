"""The logic that all forge clients share: posting with retries, and upserting the server's comment."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import ClassVar, Literal, NamedTuple

from aiohttp import ClientSession
from pydantic import Field

from goldgate.forges import ForgeApi, retry_with_backoff
from goldgate_worker.config import Repository
from goldgate_worker.util import Record, to_single_line

type CommitState = Literal["pending", "success", "failure", "error"]

COMMENT_MARKER = "<!-- goldgate -->"
MAX_COMMENT_CHARACTERS = 65_000
MAX_DESCRIPTION_CHARACTERS = 140
"""Both are GitHub's limits, which are the lowest of the three."""

_FOUR_BYTE_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


class StatusTarget(Record):
    """A GitLab pipeline that holds a commit's status."""

    project: str
    ref: str
    sha: str
    pipeline_id: int | None = Field(None, description="None for a pipeline that the status will create")
    status_sha: str | None = Field(None, description="A hash of the status that was last posted to it")


class StatusRefresh(NamedTuple):
    """Returned by a forge on which a posted status can stop applying to its pull request."""

    has_open_pull: bool
    is_waiting: bool
    """Whether there is no pipeline to post to yet."""


class CommitStatus(NamedTuple):
    commit: str
    context: str
    state: CommitState
    description: str
    url: str | None = None
    branch: str | None = None
    pulls: Sequence[int] = ()
    targets: list[StatusTarget] | None = None
    """The pipelines posted to so far. The client updates this list after each post."""


class ForgeComment(NamedTuple):
    edit_path: str
    """The API path that updates the comment."""
    author_id: object
    text: str
    author_name: str


class ForgeClient(ForgeApi, ABC):
    """The base class of the API clients. An instance posts to one repository."""

    EDIT_METHOD: ClassVar[str] = "PATCH"
    COMMENT_TEXT_KEY: ClassVar[str] = "body"

    def __init__(self, session: ClientSession, repository: Repository, token: str) -> None:
        assert repository.forge and repository.api_url
        super().__init__(session, repository.forge, repository.api_url, repository.name, token)
        self.repository = repository
        self.comment_marker = COMMENT_MARKER
        self._account_id: object = None

    async def post_status(self, status: CommitStatus) -> StatusRefresh | None:
        """Post a commit status, with retries. Return a StatusRefresh if the forge may need it posted again."""
        # GitHub rejects a description that contains a four-byte UTF-8 character, such as an emoji.
        description = to_single_line(_FOUR_BYTE_CHARACTER.sub("?", status.description), MAX_DESCRIPTION_CHARACTERS)
        return await retry_with_backoff(lambda: self.send_status(status._replace(description=description)))

    async def post_comment(self, pull_number: int, text: str) -> None:
        """Create or update the server's comment on a pull request, with retries.

        A failed request may still have created the comment, so each attempt searches for it again.
        """
        await retry_with_backoff(lambda: self._upsert_comment(pull_number, f"{self.comment_marker}\n{text}"))

    async def is_own_comment(self, comment: ForgeComment) -> bool:
        if not comment.text.startswith(self.comment_marker):
            return False
        # Check the author too: anyone can copy the marker, and would then own the comment that shows the verdict.
        self._account_id = self._account_id or await self.fetch_account_id()
        return comment.author_id == self._account_id

    async def _upsert_comment(self, pull_number: int, text: str) -> None:
        async for comment in self.list_comments(pull_number):
            if await self.is_own_comment(comment):
                if comment.text.strip() != text.strip():
                    await self.send_request(self.EDIT_METHOD, comment.edit_path, {self.COMMENT_TEXT_KEY: text})
                return
        await self.add_comment(pull_number, text)

    @abstractmethod
    async def send_status(self, status: CommitStatus) -> StatusRefresh | None: ...

    @abstractmethod
    def list_comments(self, pull_number: int) -> AsyncIterator[ForgeComment]: ...

    @abstractmethod
    async def add_comment(self, pull_number: int, text: str) -> None: ...

    @abstractmethod
    async def list_open_pulls(self) -> set[int]: ...

    async def fetch_account_id(self) -> object:
        """Return the id of the account that owns the token."""
        return (await self.send_request("GET", "user"))["id"]
