"""What a run's page shows before it offers Accept, its forms, and the filters of the list."""

import pytest

from tests.integration.serve.deliveries import build_pull_delivery
from tests.integration.serve.stack import OUTAGE_RULE, PAYMENTS_RULE_PATH, REGRESSING_RULE, get_run_id
from tests.support.browser import get_text, launch_chromium
from tests.support.projects import SQL_DETAIL

RULE = f"{REGRESSING_RULE} <img src=x> (pages)"


@pytest.fixture(scope="module")
def red_run(stack):
    """A run of pull request 60, in which payments regressed and zebra's cases errored."""
    files = {PAYMENTS_RULE_PATH: RULE, "reviewer/rules/zebra/a.md": f"{OUTAGE_RULE} (pages)"}
    commit = stack.repository.push("Red-Pages", files)
    stack.server.deliver(build_pull_delivery("github", 60, "Red-Pages", commit))
    return stack.server.get(f"/api/runs/{get_run_id(stack.wait_for_final_status('github', commit))}").json


def test_tenant_token_learns_that_another_tenant_keeps_the_status_red(stack, red_run):
    response = stack.server.get(f"/api/runs/{red_run['run_id']}", "payments-lead")
    assert response.json["blockers"] == ["A tenant that this token cannot read keeps the status red"]
    assert response.json["remarks"][0] == "1 tenant got worse: payments" and "zebra" not in response.text
    page = stack.server.get(f"/runs/{red_run['run_id']}", "zebra-reader").text
    assert "the model is down" in page and "payments" not in page and REGRESSING_RULE not in page


def test_list_is_filtered(stack, red_run):
    def is_listed(query, token="admin"):
        return red_run["run_id"] in [
            run["run_id"] for run in stack.server.get(f"/api/runs?{query}", token).json["runs"]
        ]

    for query in ("pull=%2360&state=", "branch=red-p&repository=ACME/rev", f"commit={red_run['commit'][:7]}"):
        assert is_listed(query), query
    assert is_listed("state=regression") and is_listed("tenant=zebra&state=incomplete")
    for query in ("pull=6", "branch=%25", "repository=tools", "commit=x", "tenant=zebra&state=regression"):
        assert not is_listed(query), query
    assert not is_listed("tenant=payments", "zebra-reader") and not is_listed("state=regression", "zebra-reader")
    for query in ("pull=x", f"pull={10**30}", "state=red"):
        assert stack.server.get(f"/api/runs?{query}").status_code == 400


def test_browser_sees_the_evidence_and_its_forms_survive_errors_and_double_clicks(stack, red_run):
    def sign_in():
        page.get_by_label("Token").fill("the-token-of-admin")
        page.get_by_role("button", name="Sign in").click()

    with launch_chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{stack.server.url}/runs?pull=x")
        sign_in()
        assert get_text(page, "[role=alert]").startswith("pull: ")
        page.get_by_label("Pull request").fill("#60")
        page.get_by_role("button", name="Filter").click()
        page.get_by_role("link", name="Red-Pages").click()

        text = get_text(page, "main")
        evidence = (SQL_DETAIL, f"+{RULE}", "stays red after you accept: Some cases ended without a result: zebra")
        assert all(text.index(part) < text.rindex("Reason") for part in evidence)
        forge_url = f"{stack.forge.url}/github/acme/reviewer"
        assert page.get_by_role("link", name="#60").get_attribute("href") == f"{forge_url}/pull/60"
        commit_link = page.get_by_role("link", name=red_run["commit"])
        assert commit_link.get_attribute("href") == f"{forge_url}/commit/{red_run['commit']}"

        page.get_by_label("Reason").fill(reason := 'A "linter" has <SQL>')
        page.get_by_role("checkbox").uncheck()
        page.get_by_role("button", name="Accept").click()
        assert get_text(page, "[role=alert]") == "Nothing was changed: no tenant is selected."
        assert page.get_by_label("Reason").input_value() == reason and not page.get_by_role("checkbox").is_checked()
        page.get_by_role("checkbox").check()
        page.context.clear_cookies()
        page.get_by_role("button", name="Accept").click()
        sign_in()
        page.wait_for_function("reason => document.querySelector('[name=reason]')?.value === reason", arg=reason)

        stack.forge.fault_injector = lambda method, path: red_run["commit"] in path and (404, {"message": "Down"})
        try:
            page.get_by_role("button", name="Accept").dblclick()
            page.get_by_text("The forge has not been told yet. The server keeps retrying").wait_for()
            page.get_by_label("Note").fill("Typed while polling")
        finally:
            stack.forge.fault_injector = None
        page.get_by_text("The forge has not been told yet").wait_for(state="detached")
        assert page.get_by_label("Note").input_value() == "Typed while polling"
        repeated = stack.server.accept(red_run["run_id"], reason="Again", tenants=["payments"]).json
        assert [tenant["acceptance"]["reason"] for tenant in repeated["tenants"] if tenant["acceptance"]] == [reason]

        page.get_by_role("button", name="Run again").dblclick()
        page.get_by_text("admin asked to run it again").wait_for()
        page.get_by_text("Some cases ended without a result: zebra").wait_for()
        assert len(stack.server.list_runs(commit=red_run["commit"])) == 2
