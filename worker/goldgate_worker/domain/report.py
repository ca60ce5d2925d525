"""The model of a run's result, as report.json and the Python API expose it."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from goldgate_worker.domain.baseline import BaselineChange
from goldgate_worker.domain.comparison import Comparison
from goldgate_worker.domain.counts import FindingCounts
from goldgate_worker.domain.evidence import GateDecision, MarginResult, MetricChange
from goldgate_worker.domain.explanations import MissBreakdown, NoiseBreakdown, round_count
from goldgate_worker.domain.snapshot import CaseSelection, RunMode
from goldgate_worker.domain.trials import Diagnostics
from goldgate_worker.util import Record

Verdict = Literal["regression", "incomplete", "no-baseline", "pass"]

EXIT_CODES: dict[Verdict, int] = {"regression": 1, "incomplete": 3, "no-baseline": 2, "pass": 0}
"""In order of precedence: a run takes the first verdict that any tenant has."""

REPORT_FILE_NAMES = ("report.json", "report.md", "report.html", "junit.xml")

UNCATEGORISED = "uncategorised"


class MetricTotals(Record):
    """Counts and metrics. With repeats, counts are sums of per-case means. A ratio with a zero denominator is None."""

    tp: int | float
    fp: int | float
    fn: int | float
    precision: float | None
    recall: float | None
    f1: float | None
    detail: float | None
    category_agreement: float | None = Field(
        None, description="Of the matches whose label has a category, the fraction whose finding has it too"
    )

    @classmethod
    def from_counts(cls, counts: FindingCounts) -> Self:
        ratios = {key: getattr(counts, key) for key in ("precision", "recall", "f1", "detail", "category_agreement")}
        return cls(
            **{key: round_count(getattr(counts, key)) for key in ("tp", "fp", "fn")},
            **{key: None if value is None else round(value, 3) for key, value in ratios.items()},
        )


class SeverityTotals(Record):
    """The counts and the recall of the labels that have one severity."""

    tp: int | float
    fn: int | float
    recall: float | None

    @classmethod
    def from_counts(cls, counts: FindingCounts) -> Self:
        totals = MetricTotals.from_counts(counts)
        return cls(tp=totals.tp, fn=totals.fn, recall=totals.recall)


class CaseCounts(Record):
    planned: int
    scored: int = 0
    errored: int = 0
    skipped: int = Field(0, description="Cases without a trial, because the verdict was clear before their turn")
    unusable: int = Field(0, description="Scored cases in which some trial had no parsable answer")
    compared: int = Field(0, description="Scored cases that are also in the baseline")
    unchanged: int = Field(0, description="Compared cases for which the cache returned the baseline's answer")
    drafts: int = 0


class UsageTotals(Record):
    """The calls, tokens and cost that the run incurred, for the reviewer and the judge together."""

    reviewer_calls: int = 0
    judge_calls: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    trials: int = 0
    reused_answers: int = 0


class MeanReviewUsage(Record):
    """The mean cost, tokens and latency of an answer when it was first generated."""

    reviews: int
    cost_usd: float | None
    tokens: float
    latency_s: float


class PatchStats(Record):
    """Counts of the patches run against acceptance checks: an agent's attempts, or a reviewer's suggested fixes."""

    run: int = 0
    passed: int = 0
    agents: list[str] = Field(
        default_factory=list, description="The agents that made the attempts; empty for a reviewer's fixes"
    )
    interventions: int = Field(0, description="Human interventions, as the agent reports them")


class ReportedCatches(Record):
    """How many trials caught an expected finding, of the total on each side."""

    baseline_caught: int
    baseline_total: int
    caught: int
    total: int


class ReportedFinding(Record):
    """An expected or actual finding that a report lists."""

    case: str
    category: str | None = None
    file: str | None = None
    lines: tuple[int, int] | None = None
    detail: str
    why: str | None = None
    must_catch: bool = False
    severity: str | None = Field(None, description="The severity of an expected finding")
    trials: ReportedCatches | None = Field(None, description="Live runs only, for a finding whose catch rate changed")


class FindingList(Record):
    """A total count of findings, and the first few of them. The stored run has them all."""

    count: int = 0
    items: list[ReportedFinding] = Field(default_factory=list)


class FindingChanges(Record):
    lost: FindingList = Field(default_factory=FindingList, description="Caught in the baseline and missed now")
    missed_more_often: FindingList = Field(
        default_factory=FindingList, description="Like `lost`, but with too few trials to rule out chance"
    )
    gained: FindingList = Field(default_factory=FindingList)
    caught_more_often: FindingList = Field(
        default_factory=FindingList, description="Like `gained`, but with too few trials to rule out chance"
    )
    new_noise: FindingList = Field(default_factory=FindingList)
    misdescribed: FindingList = Field(
        default_factory=FindingList, description="Still caught, but now described incorrectly"
    )
    outside_diff: FindingList = Field(
        default_factory=FindingList, description="On files or lines that are not in the diff"
    )
    known_false_positives: FindingList = Field(
        default_factory=FindingList, description="Entries of `false_positives` that the reviewer repeated"
    )
    unlabelled: FindingList = Field(
        default_factory=FindingList, description="Distinct new comments without a label or a ruling, if precision fell"
    )
    valid: FindingList = Field(
        default_factory=FindingList, description="Distinct comments without a label that the judge ruled valid"
    )


class PValueThresholds(Record):
    """The largest p-values at which a change in a finding's catch rate is reported as lost and as gained."""

    lost: float = 1
    gained: float = 1


class CaseLists(Record):
    """Case names, grouped by how the cases changed."""

    added: list[str] = Field(default_factory=list)
    removed: list[str] = Field(default_factory=list)
    relabelled: list[str] = Field(default_factory=list, description="Compared, with the baseline rescored")
    replaced: list[str] = Field(default_factory=list, description="Not compared: the pull request itself changed")
    worse: list[str] = Field(default_factory=list)
    better: list[str] = Field(default_factory=list)
    flaky: list[str] = Field(default_factory=list)


class TradeOff(Record):
    """A regression that comes with a gain in F1."""

    gained: list[MetricChange]
    lost: list[MetricChange]
    f1: MetricChange


class TenantReport(Record):
    verdict: Verdict
    reasons: list[str] = Field(default_factory=list, description="The reasons for the verdict")
    notes: list[str] = Field(default_factory=list)
    unclear: bool = Field(False, description="The test was inconclusive, which passes")
    needs_live_run: bool = Field(False, description="The verdict is no-baseline only because a replay cannot judge")
    trade_off: TradeOff | None = None
    tolerated: list[MetricChange] = Field(default_factory=list, description="The drops within `gate.tolerance`")
    margin: MarginResult | None = None
    usage_rises: list[MetricChange] = Field(default_factory=list, description="Large rises in cost, tokens or latency")
    prompt_sha: str
    judge: str
    match: Literal["issue", "location"] = Field("location", description="The value of scoring.match")
    cases: CaseCounts
    totals: MetricTotals
    categories: dict[str, MetricTotals]
    severities: dict[str, SeverityTotals] = Field(default_factory=dict)
    misses: MissBreakdown = Field(default_factory=MissBreakdown)
    noise: NoiseBreakdown = Field(default_factory=NoiseBreakdown)
    changes: list[MetricChange] = Field(default_factory=list, description="Against the baseline, on the compared cases")
    findings: FindingChanges = Field(default_factory=FindingChanges)
    max_p_values: PValueThresholds = Field(default_factory=PValueThresholds)
    case_lists: CaseLists = Field(default_factory=CaseLists)
    patches: PatchStats | None = None
    behaviour: Comparison | None = Field(None, description="How an agent's tool use changed; advisory only")
    errors: dict[str, list[str]] = Field(default_factory=dict, description="The affected cases, by cause")
    diagnostics: dict[str, Diagnostics] = Field(
        default_factory=dict, description="By case: the first few reviews that failed, or found nothing despite a label"
    )
    usage: UsageTotals = Field(default_factory=UsageTotals)
    per_review: MeanReviewUsage | None = None
    baseline_per_review: MeanReviewUsage | None = None
    command_options: dict[str, str] = Field(
        default_factory=dict, exclude=True, description="What suggested commands need to select the project from here"
    )
    baseline_change: BaselineChange | None = Field(None, description="Set if the run wrote the tenant's baseline")


def combine_verdicts(tenants: Iterable[TenantReport]) -> Verdict:
    """Return a run's verdict: the first, in order of precedence, that any tenant has."""
    return min((tenant.verdict for tenant in tenants), key=list(EXIT_CODES).index)


class Report(Record):
    format: int
    run_id: str
    name: str | None = None
    variant: str | None = Field(None, description="How the run's reviewer differs from the configured one")
    partial: CaseSelection | None = Field(None, description="Set if the verdict covers only selected cases")
    verdict: Verdict
    mode: RunMode
    created_at: float
    updates_baseline: bool = Field(False, description="Tenants that pass had their baselines recorded")
    extends_baseline: bool = Field(False, description="Only what their baselines lacked was recorded")
    usage: UsageTotals
    tenants: dict[str, TenantReport]
    pooled: GateDecision | None = Field(None, description="All tenants tested together; live runs only")
    notes: list[str] = Field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]
