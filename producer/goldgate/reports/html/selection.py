"""Select the cases whose details the page includes: changed cases first, round-robin across tenants."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from goldgate.reports import formatting
from goldgate.reports.html.budget import ByteBudget
from goldgate.reports.html.cases import build_case_view, list_case_statuses, list_miss_causes
from goldgate.reports.html.diffs import DiffReader
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Report, TenantReport
from goldgate_worker.store import RunStore
from goldgate_worker.util import MB

type CaseKey = tuple[str, str]
"""A tenant name and a case name."""

MAX_CASE_DETAIL_BYTES = 9 * MB
_MAX_FETCHED_BYTES = 512 * MB
_MIN_CASE_BUDGET_BYTES = 2_000
_MAX_CASE_BUDGET_BYTES = 300_000


class DetailLimits(NamedTuple):
    """The cumulative limits after which the page omits further case details and further large diffs."""

    max_cases: int
    max_parsed_bytes: int


CHANGED_CASE_LIMITS = DetailLimits(2_000, 32 * MB)
UNCHANGED_CASE_LIMITS = DetailLimits(2_000, 4 * MB)
LARGE_RUN_UNCHANGED_CASE_LIMITS = DetailLimits(200, 4 * MB)
"""For a run that has too many cases to include them all, of which a sample is then enough."""


@dataclass(slots=True)
class CaseRow:
    tenant: str
    name: str
    statuses: list[str] = field(default_factory=list)
    title: str = ""
    tags: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    """The titles of the causes of the case's misses."""
    block_id: str | None = None
    """The id of the data block with the case's details, or None if they are omitted."""


class CaseSelector:
    """Generates a data block for each selected case.

    `rows` contains every selected case only after `generate_blocks` is exhausted.
    """

    def __init__(self, store: RunStore, report: Report) -> None:
        self._store, self._report = store, report
        self._tenants = formatting.sort_tenants_by_severity(report)
        self._budget = ByteBudget(MAX_CASE_DETAIL_BYTES)
        self._scoring_by_setup_sha: dict[str, ScoringSettings] = {}
        self._diff_reader = DiffReader(store)
        self.detailed_count = 0
        self.rows: dict[CaseKey, CaseRow] = {}

    def generate_blocks(self) -> Iterator[tuple[str, str]]:
        """Yield the element id and the JSON of each case's details, changed cases first."""
        self._add_changed_rows()
        changed_rows = list(self.rows.values())
        yield from self._generate_detail_blocks(changed_rows, len(changed_rows), CHANGED_CASE_LIMITS)
        case_keys = _interleave_iterators(
            _iter_case_keys(tenant, self._list_reviewed_cases(tenant)) for tenant, _ in self._tenants
        )
        unchanged_rows = (CaseRow(*key) for key in case_keys if key not in self.rows)
        planned_case_count = sum(tenant.cases.planned - tenant.cases.skipped for _, tenant in self._tenants)
        is_large_run = planned_case_count > UNCHANGED_CASE_LIMITS.max_cases
        limits = LARGE_RUN_UNCHANGED_CASE_LIMITS if is_large_run else UNCHANGED_CASE_LIMITS
        yield from self._generate_detail_blocks(unchanged_rows, planned_case_count, limits)
        ordered_rows = [*changed_rows, *(self.rows[key] for key in sorted(islice(self.rows, len(changed_rows), None)))]
        self.rows = {(row.tenant, row.name): row for row in ordered_rows if row.block_id}

    def _list_reviewed_cases(self, tenant: str) -> Iterable[str]:
        if not self._report.tenants[tenant].cases.skipped:
            return self._store.read_case_names(tenant)
        return sorted(name for _, name, trial_count in self._store.read_trial_counts(tenant) if trial_count)

    def _add_changed_rows(self) -> None:
        regressed_tenants = [(name, tenant) for name, tenant in self._tenants if tenant.verdict == "regression"]
        prioritized_keys = chain(
            _interleave_iterators(_iter_case_keys(name, tenant.case_lists.worse) for name, tenant in regressed_tenants),
            _interleave_iterators(
                _iter_case_keys(name, cases)
                for name, tenant in self._tenants
                for cases in _group_cases_by_outcome(tenant).values()
                if cases
            ),
            _interleave_iterators(_iter_case_keys(name, _iter_flagged_cases(tenant)) for name, tenant in self._tenants),
        )
        for key in prioritized_keys:
            if len(self.rows) == CHANGED_CASE_LIMITS.max_cases:
                break
            self.rows.setdefault(key, CaseRow(*key))
        for name, tenant in self._tenants:
            for status, cases in group_cases_by_status(tenant).items():
                for row in filter(None, map(self.rows.get, _iter_case_keys(name, cases))):
                    row.statuses.append(status)

    def _generate_detail_blocks(
        self, rows: Iterable[CaseRow], case_count: int, limits: DetailLimits
    ) -> Iterator[tuple[str, str]]:
        for row in islice(rows, max(limits.max_cases - self.detailed_count, 0)):
            if (
                self._diff_reader.fetched_bytes > _MAX_FETCHED_BYTES
                or self._budget.remaining_bytes < _MAX_CASE_BUDGET_BYTES
            ):
                break
            # Few cases use their entire budget, so a case may exceed an equal share of the remaining bytes.
            remaining_case_count = max(min(case_count, limits.max_cases) - self.detailed_count, 1)
            share_bytes = self._budget.remaining_bytes // remaining_case_count // 2
            budget_bytes = max(_MIN_CASE_BUDGET_BYTES, min(share_bytes, _MAX_CASE_BUDGET_BYTES))
            self.rows[row.tenant, row.name] = row
            if view_json := self._serialize_case(row, limits, budget_bytes):
                row.block_id = f"case-{self.detailed_count}"
                self.detailed_count += 1
                yield row.block_id, view_json

    def _serialize_case(self, row: CaseRow, limits: DetailLimits, budget_bytes: int) -> str | None:
        """Complete `row`, and return the JSON of its details, or None if it exceeds the budget."""
        [record] = self._store.read_case_records(row.tenant, row.name)
        diff = self._diff_reader.read(record.case, limits.max_parsed_bytes)
        view = build_case_view(record, diff, self._load_scoring_settings(row.tenant), self._report, budget_bytes)
        row.title, row.tags, row.causes = view["title"], record.case.tags, list_miss_causes(view)
        row.statuses += list_case_statuses(view)
        return self._budget.serialize_if_fits(view)

    def _load_scoring_settings(self, tenant: str) -> ScoringSettings:
        setup_sha = self._store.manifest.tenants[tenant].setup
        if setup_sha not in self._scoring_by_setup_sha:
            self._scoring_by_setup_sha[setup_sha] = self._store.read_setup(setup_sha).settings.scoring
        return self._scoring_by_setup_sha[setup_sha]


def group_cases_by_status(tenant: TenantReport) -> dict[str, list[str]]:
    """Return the names of the cases that have each status which the report records."""
    return _group_cases_by_outcome(tenant) | _group_cases_by_flag(tenant)


def _group_cases_by_outcome(tenant: TenantReport) -> dict[str, list[str]]:
    errored_cases = [case for cases in tenant.errors.values() for case in cases]
    return {"worse": tenant.case_lists.worse, "errored": errored_cases, "better": tenant.case_lists.better}


def _group_cases_by_flag(tenant: TenantReport) -> dict[str, list[str]]:
    case_lists = tenant.case_lists
    return {
        "flaky": case_lists.flaky,
        "relabelled": case_lists.relabelled,
        "replaced": case_lists.replaced,
        "added": case_lists.added,
    }


def _iter_flagged_cases(tenant: TenantReport) -> Iterator[str]:
    """Return the names of cases that are flaky, relabelled, replaced or added, or have a listed finding."""
    findings = tenant.findings
    groups = (
        findings.missed_more_often,
        findings.caught_more_often,
        findings.known_false_positives,
        findings.unlabelled,
        findings.valid,
        findings.outside_diff,
    )
    return chain(*_group_cases_by_flag(tenant).values(), (finding.case for group in groups for finding in group.items))


def _iter_case_keys(tenant: str, case_names: Iterable[str]) -> Iterator[CaseKey]:
    return ((tenant, case_name) for case_name in case_names)


def _interleave_iterators[T](sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """Yield items from `sources` in round-robin order. Each source is started lazily, when its first item is needed."""
    queue: deque[Iterator[T]] = deque()
    for source in chain(sources, iter(lambda: queue.popleft() if queue else None, None)):
        for item in islice(source, 1):
            queue.append(source)
            yield item
