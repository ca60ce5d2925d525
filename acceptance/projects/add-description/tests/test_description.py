"""A project's description, on new rows and on those from before the migration."""


def test_existing_rows_survive(first_customer):
    assert first_customer.listed() == ["Warehouse", "Website"]


def test_existing_rows_have_an_empty_description(first_customer):
    assert set(first_customer.listed("description")) == {""}


def test_description_is_stored(admin):
    project = admin.create("Apollo", description="To the Moon")
    path = f"/api/projects/{project['id']}"
    assert admin.project("PATCH", path, {"name": "Artemis"}).get("description") == "To the Moon"
    admin.project("PATCH", path, {"description": "And back"})
    assert admin.project("GET", path).get("description") == "And back"


def test_description_is_optional_text(admin):
    assert admin.create("Apollo").get("description") == ""
    assert admin.call("POST", "/api/projects", {"name": "Gemini", "description": 7})[0] == 400
