"""Rank tenants that share the same cases by F1, and report statistical ties."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from goldgate.reports.comparison.results import TenantResults
from goldgate_worker.domain import CaseEvidence, FindingCounts, TrialCounts
from goldgate_worker.gate import CountAccumulator, compute_paired_changes
from goldgate_worker.scoring import tally_trials
from goldgate_worker.util import InputError, compute_fingerprint

MAX_RANKED_TENANTS = 60


@dataclass(slots=True)
class RankingEntry:
    tenant: str
    mode: str
    cases: list[list[TrialCounts]]
    totals: FindingCounts
    better_tenant_count: int = 0
    """The number of tenants whose F1 is significantly higher."""
    tied_tenants: list[str] = field(default_factory=list)


def rank_tenants(all_results: Iterable[TenantResults]) -> list[list[RankingEntry]]:
    """Return a ranking, highest F1 first, for each group of tenants with the same pull requests and labels."""
    groups: dict[str, list[RankingEntry]] = {}
    for results in all_results:
        cases = {
            name: (
                compute_fingerprint(case.input_sha, case.expected),
                tally_trials(case, case.trials, results.setup.settings.scoring),
            )
            for name, case in results.cases
        }
        accumulator = CountAccumulator()
        for _, trials in cases.values():
            accumulator.add(trials)
        case_names = sorted(cases)
        entry = RankingEntry(
            results.tenant, results.mode, [cases[name][1] for name in case_names], accumulator.sum_categories()
        )
        group_key = compute_fingerprint(results.mode, [(name, cases[name][0]) for name in case_names])
        groups.setdefault(group_key, []).append(entry)
    rankings = [_rank_group(group) for group in groups.values() if len(group) > 1 and group[0].cases]
    if not rankings:
        raise InputError("no two tenants have results on the same cases and labels, so there is nothing to rank")
    return rankings


def _rank_group(group: list[RankingEntry]) -> list[RankingEntry]:
    """Sort `group` by F1, and record a tie for each pair whose paired confidence interval is not above zero."""
    if len(group) > MAX_RANKED_TENANTS:
        raise InputError(
            f"a ranking is limited to {MAX_RANKED_TENANTS} tenants, got {len(group):,}; select fewer with --tenant"
        )
    group.sort(key=lambda entry: (-(entry.totals.f1 or 0), entry.tenant))
    for better, worse in combinations(group, 2):
        changes = compute_paired_changes(
            CaseEvidence(False, *pair) for pair in zip(worse.cases, better.cases, strict=True)
        )
        f1_interval = next(
            (change.interval for change in changes if (change.metric, change.category) == ("f1", None)), None
        )
        if f1_interval and f1_interval[0] > 0:
            worse.better_tenant_count += 1
        else:
            better.tied_tenants.append(worse.tenant)
            worse.tied_tenants.append(better.tenant)
    return group
