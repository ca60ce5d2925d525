"""Pass the results of a maintainer's job to a fork's own job, which has no API key, in goldgate's comment."""

import re

from goldgate.serve.ci.planning import JobPlan
from goldgate.serve.records import TenantResult

# The change id, hexadecimal bit masks of the planned tenants that regressed and that are unclear, and whether the
# pooled test is unclear.
_RECORD = re.compile(r"<!-- results ([0-9a-f]+) ([0-9a-f]+) ([0-9a-f]+) ([01]) -->")


def format_result_record(plan: JobPlan, results: dict[str, TenantResult]) -> str:
    """Return the hidden first line of the comment, or "" unless every tenant has a conclusive result."""
    if not results or any(
        result.errored or result.verdict not in ("pass", "regression") for result in results.values()
    ):
        return ""
    tenants = sorted(plan.check_plan.tenants)
    regression_mask = sum(1 << index for index, name in enumerate(tenants) if results[name].verdict == "regression")
    unclear_mask = sum(1 << index for index, name in enumerate(tenants) if results[name].unclear)
    is_pooled_unclear = any(result.is_pooled_unclear for result in results.values())
    return f"<!-- results {plan.change_id} {regression_mask:x} {unclear_mask:x} {is_pooled_unclear:d} -->\n"


def parse_result_record(plan: JobPlan, comment_text: str) -> dict[str, TenantResult]:
    """Return the results that the comment records for this change, or an empty dict."""
    # Only the start is read, because the rest of the comment quotes text that the pull request controls.
    if not (match := _RECORD.match(comment_text)) or match[1] != plan.change_id:
        return {}
    regression_mask, unclear_mask = int(match[2], 16), int(match[3], 16)
    return {
        tenant: TenantResult(
            verdict="regression" if regression_mask >> index & 1 else "pass",
            cases=0,
            errored=0,
            unclear=bool(unclear_mask >> index & 1),
            is_pooled_unclear=match[4] == "1",
        )
        for index, tenant in enumerate(sorted(plan.check_plan.tenants))
    }
