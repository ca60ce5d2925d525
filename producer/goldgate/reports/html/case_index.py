"""Generate the index of the cases whose details the page omits, so that search finds every case of a run."""

import json
from collections.abc import Container, Iterator
from itertools import batched

from goldgate.reports import formatting
from goldgate.reports.comparison.results import find_skipped_cases
from goldgate.reports.html.budget import ByteBudget
from goldgate.reports.html.selection import CaseKey, group_cases_by_status
from goldgate_worker.domain import Report
from goldgate_worker.store import RunStore

_ENTRIES_PER_BLOCK = 2_000
_MAX_TITLE_LENGTH = 300
_BLOCK_OVERHEAD_BYTES = 60

type _IndexEntry = tuple[str, str] | tuple[str, str, list[str], list[str]]
"""A case's name and title, followed by its statuses and its tags if it has either."""


class CaseIndex:
    """Generates data blocks of `[tenant, entries]`. `indexed_count` is final once `generate_blocks` is exhausted."""

    def __init__(self, store: RunStore, report: Report, listed_keys: Container[CaseKey], case_count: int) -> None:
        """`listed_keys` are the cases to leave out, and `case_count` is the number of the others."""
        self._store, self._report, self._listed_keys, self._case_count = store, report, listed_keys, case_count
        self.block_ids: list[str] = []
        self.indexed_count = 0

    def generate_blocks(self, budget_bytes: int) -> Iterator[tuple[str, str]]:
        """Yield the element id and the JSON of each block. Titles are shortened as needed to leave room for names."""
        if self._case_count <= 0:
            return
        budget = ByteBudget(budget_bytes)
        for tenant, _ in formatting.sort_tenants_by_severity(self._report):
            for entries in batched(self._iter_entries(tenant), _ENTRIES_PER_BLOCK, strict=False):
                budget.remaining_bytes -= _BLOCK_OVERHEAD_BYTES
                remaining_count = max(self._case_count - self.indexed_count, len(entries))
                share_bytes = budget.remaining_bytes * len(entries) // remaining_count
                if not (block_json := _serialize_entries(tenant, entries, share_bytes, budget)):
                    return
                self.indexed_count += len(entries)
                self.block_ids.append(f"index-{len(self.block_ids)}")
                yield self.block_ids[-1], block_json

    def _iter_entries(self, tenant: str) -> Iterator[_IndexEntry]:
        tenant_report = self._report.tenants[tenant]
        cases_by_status = group_cases_by_status(tenant_report)
        cases_by_status["not reviewed"] = [*find_skipped_cases(self._store, tenant, tenant_report)]
        statuses_by_case: dict[str, list[str]] = {}
        for status, names in cases_by_status.items():
            for name in names:
                statuses_by_case.setdefault(name, []).append(status)
        for name, title, tags_json in self._store.read_case_titles(tenant):
            if (tenant, name) in self._listed_keys:
                continue
            if tags_json or name in statuses_by_case:
                yield name, title, statuses_by_case.get(name, []), json.loads(tags_json) if tags_json else []
            else:
                yield name, title


def _serialize_entries(
    tenant: str, entries: tuple[_IndexEntry, ...], share_bytes: int, budget: ByteBudget
) -> str | None:
    """Serialize `entries` with the longest titles that fit `share_bytes`, or else as names if those fit `budget`."""
    for title_length in (_MAX_TITLE_LENGTH, 80, 40, 20):
        block = tenant, [(name, title[:title_length], *rest) for name, title, *rest in entries]
        if block_json := ByteBudget(share_bytes).serialize_if_fits(block):
            budget.remaining_bytes -= len(block_json.encode())
            return block_json
    return budget.serialize_if_fits((tenant, [entry[:1] for entry in entries]))
