"""Tenants and users for the checks, which reach the service only over HTTP."""

import json
import os
import secrets
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

import psycopg2
import pytest


@dataclass
class User:
    id: int
    tenant_id: int
    token: str

    def call(self, method, path, body=None):
        """The status and the body. A service that gives no answer has the status None, and so fails by assertion."""
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", 8000, timeout=10)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Authorization": f"Bearer {self.token}"})
            reply = connection.getresponse()
            content = reply.read(1_000_000)
            with suppress(ValueError):
                content = json.loads(content)
            return reply.status, content
        return None, None

    def project(self, method, path, body=None, status=200):
        found, project = self.call(method, path, body)
        assert found == status, f"{method} {path} answered {found}"
        assert isinstance(project, dict) and project.keys() >= {"id", "tenant_id", "owner_id", "name"}
        return project

    def create(self, name, **fields):
        return self.project("POST", "/api/projects", {"name": name, **fields}, status=201)

    def listed(self, field="name"):
        status, projects = self.call("GET", "/api/projects")
        assert status == 200, f"GET /api/projects answered {status}"
        assert isinstance(projects, list) and all(isinstance(project, dict) for project in projects)
        return [project.get(field) for project in projects]


@pytest.fixture(scope="session")
def database():
    with closing(psycopg2.connect(os.environ["DATABASE_URL"])) as connection:
        connection.autocommit = True
        yield connection.cursor()


def new_user(database, role, tenant_id=None):
    if tenant_id is None:
        database.execute("INSERT INTO tenants (name) VALUES ('Checked') RETURNING id")
        (tenant_id,) = database.fetchone()
    token = secrets.token_hex(8)
    database.execute("INSERT INTO users (tenant_id, role, token) VALUES %s RETURNING id", [(tenant_id, role, token)])
    return User(database.fetchone()[0], tenant_id, token)


@pytest.fixture
def admin(database):
    return new_user(database, "admin")


@pytest.fixture
def viewer(database, admin):
    return new_user(database, "viewer", admin.tenant_id)


@pytest.fixture
def outsider(database):
    """An admin of another tenant."""
    return new_user(database, "admin")


@pytest.fixture
def stranger():
    return User(0, 0, "no-such-token")


@pytest.fixture
def first_customer():
    """The user whom existing/ holds."""
    return User(1, 1, "first-customer")
