"""Decide which tenants a failure concerns, and restrict a check to the tenants that a token may read."""

import re
from collections.abc import Collection

from goldgate.serve.acceptances import CheckAcceptances
from goldgate.serve.records import Check

HIDDEN_CAUSE = "the cause names a tenant that this token cannot read"


def find_named_tenants(text: str, tenants: Collection[str]) -> set[str]:
    """Return the tenants whose name appears in `text` between separators. Of overlapping names, the longest counts."""
    names = sorted((name for name in tenants if name in text), key=len, reverse=True)
    pattern = rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names))})(?![^\W_])"
    return set(re.findall(pattern, text)) if names else set()


def list_blocked_tenants(causes: Collection[str], tenants: Collection[str]) -> list[str]:
    """Return the tenants that the causes concern. A cause that names no tenant concerns all of them."""
    return sorted({name for cause in causes for name in find_named_tenants(cause, tenants) or tenants})


def restrict_check(check: Check, hidden_tenants: set[str], known_tenants: set[str]) -> Check:
    """Return a copy of the check that has no result, change or cause of `hidden_tenants`, among `known_tenants`."""

    def is_hidden(text: str | None) -> bool:
        return not hidden_tenants.isdisjoint(find_named_tenants(text or "", known_tenants))

    restricted = check.model_copy()
    restricted.results = _omit_keys(check.results, hidden_tenants)
    restricted.error = HIDDEN_CAUSE if is_hidden(check.error) else check.error
    restricted.post_error = HIDDEN_CAUSE if is_hidden(check.post_error) else check.post_error
    restricted.rerun_cause = None if is_hidden(check.rerun_cause) else check.rerun_cause
    restricted.blocked_tenants = [name for name in check.blocked_tenants if name not in hidden_tenants]
    if check.plan:
        plan = restricted.plan = check.plan.model_copy(update={"changes": None})
        plan.tenants, plan.untested = (
            _omit_keys(plan.tenants, hidden_tenants),
            _omit_keys(plan.untested, hidden_tenants),
        )
        plan.without_baseline = [name for name in plan.without_baseline if name not in hidden_tenants]
        plan.skipped_tenants = [name for name in plan.skipped_tenants if name not in hidden_tenants]
        visible_problems = [text for text in plan.problems if not is_hidden(text)]
        plan.problems = visible_problems or ([HIDDEN_CAUSE] if plan.problems else [])
    return restricted


def restrict_acceptances(acceptances: CheckAcceptances, hidden_tenants: set[str]) -> CheckAcceptances:
    return CheckAcceptances(*(_omit_keys(by_tenant, hidden_tenants) for by_tenant in acceptances))


def _omit_keys[T](values: dict[str, T], keys: set[str]) -> dict[str, T]:
    return {key: value for key, value in values.items() if key not in keys}
