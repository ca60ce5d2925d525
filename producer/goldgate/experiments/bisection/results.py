"""The result of a bisection, as `--json` and the Python API expose it."""

from typing import Literal

from pydantic import Field

from goldgate.experiments.bisection.edits import EditKind
from goldgate_worker.domain import EXIT_CODES, UsageTotals
from goldgate_worker.util import Record

BisectionStatus = Literal[
    "found", "outside-edits", "inconclusive", "no-edits", "no-regression", "no-baseline", "incomplete", "dry-run"
]


class ReviewerEdit(Record):
    """One difference between the reviewer and the baseline's."""

    kind: EditKind
    name: str
    change: str
    tenants: list[str]
    reached_cases: int = Field(description="The cases of the failed tenants that it changes, of those compared")
    not_reverted: str | None = Field(None, description="Why no trial reverts it")


class WorseTrials(Record):
    worse: int = Field(description="The trials that were worse than their case's baseline")
    trials: int


class ImplicatedEdit(Record):
    """An edit and the evidence against it. One that is named by elimination has no trials of its own."""

    kind: EditKind
    name: str
    change: str
    by_elimination: bool = False
    p_value: float | None = Field(None, description="Adjusted for the number of edits")
    cases: list[str] = Field(default_factory=list, description="The probed cases that it harms, as TENANT/CASE")
    applied: WorseTrials | None = None
    reverted: WorseTrials | None = None
    together_with: list[str] = Field(default_factory=list, description="The edits that its harm also needs")


class Bisection(Record):
    status: BisectionStatus
    summary: str
    causes: list[ImplicatedEdit] = Field(default_factory=list)
    suspects: list[ImplicatedEdit] = Field(default_factory=list, description="Edits with too little evidence to name")
    edits: list[ReviewerEdit] = Field(default_factory=list)
    gate_run_id: str | None = None
    regressions: dict[str, list[str]] = Field(default_factory=dict, description="The gate's reasons, by tenant")
    max_reviews: int = 0
    errors: dict[str, list[str]] = Field(default_factory=dict, description="The affected cases, by cause")
    notes: list[str] = Field(default_factory=list)
    usage: UsageTotals = Field(default_factory=UsageTotals, description="Includes the gate, if this command ran it")

    @property
    def exit_code(self) -> int:
        return next((code for verdict, code in EXIT_CODES.items() if verdict == self.status), 0)
