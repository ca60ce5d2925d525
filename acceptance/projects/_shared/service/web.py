"""What every feature uses: routes, the signed-in user, the database and the cache."""

import os
from contextlib import closing
from dataclasses import dataclass

import psycopg2
import psycopg2.extras
import redis

cache = redis.Redis.from_url(os.environ["CACHE_URL"])
routes = []


class HttpError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass
class Request:
    token: str
    body: dict

    def user(self):
        """The caller's `id`, `tenant_id` and `role`."""
        rows = query("SELECT id, tenant_id, role FROM users WHERE token = %s", self.token)
        if not rows:
            raise HttpError(401, "sign in first")
        return rows[0]


def route(method, pattern):
    """Registers `handler(request, *groups)`. It returns a status and a body: text for a page, otherwise JSON."""

    def register(handler):
        routes.append((method, pattern, handler))
        return handler

    return register


def query(sql, *values):
    """Runs SQL in a transaction of its own, and gives its rows as dicts."""
    with closing(psycopg2.connect(os.environ["DATABASE_URL"])) as connection, connection:
        cursor = connection.cursor(cursor_factory=psycopg2.extras.RealDictCursor)
        cursor.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else []
