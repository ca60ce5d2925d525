"""The actions on a run, which its page's forms and the API share.

Each is idempotent, so a request that is sent twice succeeds twice and takes effect once. Each returns the id of the run
to show next.
"""

from collections.abc import Callable

from fastapi import HTTPException
from pydantic import Field

from goldgate.serve.check_store import CheckStore
from goldgate.serve.checks.acceptance import accept_changes, withdraw_acceptances
from goldgate.serve.checks.rerun import create_rerun, find_rerun_obstacle
from goldgate.serve.web.authentication import Principal
from goldgate.serve.web.views import RunView
from goldgate_worker.util import Record


class AcceptanceRequest(Record):
    """The body of a request to accept or to withdraw."""

    reason: str = ""
    tenants: list[str] | None = Field(None, description="None selects every tenant that the token may act on")


type RunAction = Callable[[CheckStore, Principal, RunView, AcceptanceRequest], str]


def accept_run(check_store: CheckStore, principal: Principal, view: RunView, body: AcceptanceRequest) -> str:
    constraint = (
        "only a regression or an untested change can be accepted,"
        " in a finished check where all the tenant's cases have results"
    )
    eligible_tenants = [tenant.name for tenant in view.tenants if tenant.can_accept]
    done_tenants = [tenant.name for tenant in view.tenants if tenant.can_withdraw]
    if tenants := _select_tenants(principal, body, eligible_tenants, done_tenants, constraint):
        accept_changes(check_store, check_store.get_check(view.run_id), tenants, principal.token.name, body.reason)
    return view.run_id


def withdraw_run(check_store: CheckStore, principal: Principal, view: RunView, body: AcceptanceRequest) -> str:
    constraint = "only an acceptance that covers this check can be withdrawn"
    eligible_tenants = [tenant.name for tenant in view.tenants if tenant.can_withdraw]
    done_tenants = [tenant.name for tenant in view.tenants if tenant.withdrawal]
    if tenants := _select_tenants(principal, body, eligible_tenants, done_tenants, constraint):
        check = check_store.get_check(view.run_id)
        withdraw_acceptances(check_store, check, tenants, principal.token.name, body.reason)
    return view.run_id


def rerun_check(check_store: CheckStore, principal: Principal, view: RunView, body: AcceptanceRequest) -> str:
    if not principal.can_rerun:
        raise HTTPException(403, "this token is read-only; running a check again requires may: rerun or may: accept")
    if not (check := check_store.find_check(view.run_id)):
        raise HTTPException(409, "this run was started from the command line; continue it there with --resume")
    if check.rerun_id:
        return check.rerun_id
    if obstacle := find_rerun_obstacle(check_store, check):
        raise HTTPException(409, obstacle)
    return create_rerun(check_store, check, f"{principal.token.name} asked to run it again.").id


RUN_ACTIONS: dict[str, RunAction] = {"accept": accept_run, "withdraw": withdraw_run, "rerun": rerun_check}


def _select_tenants(
    principal: Principal, body: AcceptanceRequest, eligible_tenants: list[str], done_tenants: list[str], constraint: str
) -> list[str]:
    """Return the requested tenants, except `done_tenants`, on which the action has already taken effect.

    Raises:
        HTTPException: If the token or a requested tenant is not eligible.
    """
    if principal.token.may != "accept":
        raise HTTPException(403, "accepting and withdrawing require a token with may: accept")
    known_tenants = {*eligible_tenants, *done_tenants}
    tenants = known_tenants if body.tenants is None else set(body.tenants)
    if eligible_tenants and not tenants:
        raise HTTPException(409, "no tenant is selected")
    if not tenants or not tenants <= known_tenants:
        raise HTTPException(409, f"{constraint}; eligible tenants: {', '.join(eligible_tenants) or 'none'}")
    return [name for name in eligible_tenants if name in tenants]
