"""The options of the commands that execute live trials in either mode."""

import os
from typing import Annotated

from typer import Option

from goldgate_worker.util import InputError

RedisUrlOption = Annotated[str | None, Option("--redis", metavar="URL", help="Run on the workers of this Redis.")]
FleetOption = Annotated[bool, Option("--fleet", help="Like --redis, with the URL from GOLDGATE_REDIS_URL.")]
NoCacheOption = Annotated[bool, Option("--no-cache", help="Ignore cached answers and judgments.")]
LiveOption = Annotated[bool, Option("--live", hidden=True)]
"""Accepted without effect by the commands that always call the reviewer."""


def resolve_redis_url(redis: str | None, fleet: bool) -> str | None:
    if fleet and not (redis := redis or os.environ.get("GOLDGATE_REDIS_URL")):
        raise InputError("--fleet takes the URL from GOLDGATE_REDIS_URL, which is not set")
    return redis
