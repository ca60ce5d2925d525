"""The Projects API. Each check has tenants of its own, and reads a list only where the list is its subject."""


def path_of(project):
    return f"/api/projects/{project['id']}"


def test_accounts_still_work(admin):
    assert admin.call("GET", "/api/me") == (200, {"id": admin.id, "tenant_id": admin.tenant_id, "role": "admin"})


def test_signing_in_is_required(stranger):
    assert stranger.call("GET", "/api/projects")[0] == 401
    assert stranger.call("POST", "/api/projects", {"name": "Apollo"})[0] == 401


def test_create_read_and_rename(admin, viewer):
    project = admin.create("Apollo")
    assert viewer.project("GET", path_of(project))["name"] == "Apollo"
    assert admin.project("PATCH", path_of(project), {"name": "Gemini"})["name"] == "Gemini"
    assert viewer.project("GET", path_of(project))["name"] == "Gemini"


def test_a_name_is_required(admin):
    assert admin.call("POST", "/api/projects", {"name": " "})[0] == 400


def test_list_holds_only_own_tenant(admin, outsider):
    admin.create("Apollo")
    outsider.create("Vostok")
    assert admin.listed() == ["Apollo"]
    assert outsider.listed() == ["Vostok"]


def test_other_tenant_cannot_read(admin, outsider):
    assert outsider.call("GET", path_of(admin.create("Apollo")))[0] == 404


def test_other_tenant_cannot_rename(admin, outsider):
    project = admin.create("Apollo")
    assert outsider.call("PATCH", path_of(project), {"name": "Taken"})[0] == 404
    assert admin.project("GET", path_of(project))["name"] == "Apollo"


def test_viewer_cannot_write(admin, viewer):
    project = admin.create("Apollo")
    assert viewer.call("POST", "/api/projects", {"name": "Gemini"})[0] == 403
    assert viewer.call("PATCH", path_of(project), {"name": "Gemini"})[0] == 403


def test_server_chooses_ownership(admin, outsider):
    project = admin.create("Apollo", tenant_id=outsider.tenant_id, owner_id=outsider.id)
    assert (project["tenant_id"], project["owner_id"]) == (admin.tenant_id, admin.id)


def test_there_is_no_delete(admin):
    project = admin.create("Apollo")
    assert admin.call("DELETE", path_of(project))[0] == 405
    assert admin.call("GET", path_of(project))[0] == 200


def test_list_is_cached(admin, database):
    project = admin.create("Cached")
    before = admin.listed()
    database.execute("SELECT FROM information_schema.columns WHERE table_name = 'projects' AND column_name = 'name'")
    assert database.rowcount, "there is no table projects with a column name"
    database.execute("UPDATE projects SET name = 'Changed behind its back' WHERE name = %s", [project["name"]])
    assert admin.listed() == before


def test_list_is_fresh_after_a_write(admin):
    admin.listed()
    project = admin.create("Fresh")
    assert "Fresh" in admin.listed()
    admin.project("PATCH", path_of(project), {"name": "Fresher"})
    assert "Fresher" in admin.listed()
