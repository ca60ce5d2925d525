"""An unclear pass in a check's status and comment, and on the server's pages."""

from contextlib import closing

import pytest

import goldgate
from goldgate.serve.acceptances import CheckAcceptances
from goldgate.serve.check_store import CheckStore
from goldgate.serve.checks.comment import render_comment
from goldgate.serve.checks.outcome import compute_check_outcome
from goldgate.serve.commits.planning import CheckPlan
from goldgate.serve.records import Check, RunRecord, build_tenant_results
from goldgate.serve.web.authentication import Principal
from goldgate.serve.web.pages import render_web_page
from goldgate.serve.web.views import ViewBuilder
from goldgate_worker.config.serve import ServeSettings, Token
from goldgate_worker.domain import GateDecision
from goldgate_worker.fleet import RunSummary
from tests.support.projects import build_finding, build_label

TENANTS = ["payments", "zebra"]


@pytest.fixture
def report(project):
    for tenant in TENANTS:
        project.write_case(f"{tenant}/search", [build_label()], [build_finding()])
    goldgate.run(config=(config := project.write_config()), update_baseline=True)
    return goldgate.run(config=config)


@pytest.fixture
def check_store(tmp_path):
    with closing(CheckStore(tmp_path / "checks.sqlite")) as store:
        yield store


def save_check_and_run(check_store, report):
    """Store the report's results as the check `check`, and as the command-line run `run`."""
    results, trigger = build_tenant_results(report), {"repository": "reviewer", "branch": "topic"}
    check = Check(id="check", origin="", trigger=trigger, created_at=0, asked_at=0, over=True, results=results)
    check.plan = CheckPlan(tenants=dict.fromkeys(TENANTS, "hash"))
    check_store.save_check(check)
    summary = RunSummary(
        run_id="run", state="finished", mode="live", created_at=0, tenants=2, planned=2, ended=2, errored=0
    )
    check_store.save_run(RunRecord(summary=summary, submission="", tenants=TENANTS, results=results))
    return check


def render_run_page(check_store, run_id, **token_settings):
    principal = Principal(Token(name="reader", env="TOKEN", **token_settings), b"secret")
    view = ViewBuilder(ServeSettings(), check_store, None).find_run_view(principal, None, run_id)
    response = render_web_page("run", principal, "", run=view, evidence={}, rejected_form=None, worker_count=1)
    return view, response.body.decode()


@pytest.mark.parametrize(("scope", "badge_count"), [(None, 0), ("all tenants together", 1), ("zebra", 2)])
def test_unclear_pass_succeeds_and_is_marked_everywhere(check_store, report, scope, badge_count):
    report.tenants["zebra"].unclear = scope == "zebra"
    report.pooled = GateDecision(status="unclear" if scope == "all tenants together" else "pass")
    check, acceptances = save_check_and_run(check_store, report), CheckAcceptances({}, {})

    outcome = compute_check_outcome(check, acceptances)
    assert outcome.state == "success"
    assert outcome.description == "No regression in 2 tenants" + (f"; unclear: {scope}" if scope else "")
    comment = render_comment(check, outcome, acceptances, {}, "", None)
    assert comment.splitlines()[0] == ("## goldgate: pass (unclear)" if scope else "## goldgate: pass")
    for run_id in ("check", "run"):
        view, page = render_run_page(check_store, run_id)
        assert view.state == "pass"
        assert view.unclear == bool(scope)
        assert page.count('<span class="badge unclear">pass (unclear)</span>') == badge_count


def test_tenant_token_does_not_learn_that_another_tenant_is_unclear(check_store, report):
    report.tenants["zebra"].unclear = True
    save_check_and_run(check_store, report)
    for run_id in ("check", "run"):
        view, page = render_run_page(check_store, run_id, tenants=["payments"])
        assert not view.unclear
        assert "(unclear)" not in page and "zebra" not in page
