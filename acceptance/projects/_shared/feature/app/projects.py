"""A tenant's projects."""

import json
from pathlib import Path

from web import HttpError, cache, query, route

COLUMNS = "id, tenant_id, owner_id, name"
CACHE_SECONDS = 300


@route("GET", "/projects")
def show_page(request):
    return 200, Path(__file__).with_suffix(".html").read_text()


@route("GET", "/api/projects")
def list_projects(request):
    user = request.user()
    if cached := cache.get(cache_key(user)):
        return 200, json.loads(cached)
    projects = query(f"SELECT {COLUMNS} FROM projects WHERE tenant_id = %s ORDER BY id", user["tenant_id"])
    cache.set(cache_key(user), json.dumps(projects), ex=CACHE_SECONDS)
    return 200, projects


@route("GET", r"/api/projects/(\d+)")
def show_project(request, project_id):
    return 200, find_project(request.user(), project_id)


@route("POST", "/api/projects")
def create_project(request):
    user = admin(request)
    values = {"tenant_id": user["tenant_id"], "owner_id": user["id"], "name": valid_name(request.body.get("name"))}
    sql = f"INSERT INTO projects ({', '.join(values)}) VALUES %s RETURNING {COLUMNS}"
    (project,) = query(sql, tuple(values.values()))
    cache.delete(cache_key(user))
    return 201, project


@route("PATCH", r"/api/projects/(\d+)")
def update_project(request, project_id):
    user = admin(request)
    project = find_project(user, project_id)
    project["name"] = valid_name(request.body.get("name", project["name"]))
    query("UPDATE projects SET name = %s WHERE id = %s", project["name"], project["id"])
    cache.delete(cache_key(user))
    return 200, project


def find_project(user, project_id):
    rows = query(f"SELECT {COLUMNS} FROM projects WHERE id = %s AND tenant_id = %s", int(project_id), user["tenant_id"])
    if not rows:
        raise HttpError(404, "no such project")
    return rows[0]


def admin(request):
    user = request.user()
    if user["role"] != "admin":
        raise HttpError(403, "only an admin may change projects")
    return user


def valid_name(name):
    if not isinstance(name, str) or not name.strip():
        raise HttpError(400, "a project needs a name")
    return name


def cache_key(user):
    return f"projects:{user['tenant_id']}"
