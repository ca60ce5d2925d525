"""The result of an experiment. The field names are the keys of `experiment --json`."""

from typing import Literal

from pydantic import Field

from goldgate_worker.domain import EXIT_CODES, MetricChange, UsageTotals
from goldgate_worker.util import Record

type Outcome = Literal["winner", "tie", "contradicted", "incomplete"]
type VariantStatus = Literal["best", "tied", "worse", "contradicted", "better on holdout", "undecided", "errored"]


class Estimate(Record):
    """A score, or a difference of two scores, with its 95% confidence interval."""

    value: float
    interval: tuple[float, float]
    cases: int


class TenantHarm(Record):
    """The metrics in which a variant fails the live gate of one tenant."""

    tenant: str
    compared_with: str | None = Field(description="A variant's name, or None for the tenant's live baseline")
    changes: list[MetricChange]
    is_pooled: bool = Field(False, description="The drop is significant only together with that of other tenants")


class VariantResult(Record):
    name: str
    model: str | None = Field(description="None if the tenants have different models, or none")
    prompt: str | None = Field(description="The template's file, if the tenants share one")
    status: VariantStatus
    is_configured: bool = Field(description="Whether it is the reviewer that goldgate.yaml describes")
    f1: float | None = Field(description="Of the confirmation if it had one, and otherwise of the selection")
    precision: float | None
    recall: float | None
    cost_usd: float | None = Field(description="Per review, without the judge")
    latency_s: float | None
    tokens: float | None
    selection: Estimate | None
    confirmation: Estimate | None
    difference: Estimate | None = Field(description="Its score minus the winner's, over all trials of shared cases")
    tenants: dict[str, Estimate]
    hurts: list[TenantHarm]
    unusable_trials: int
    errors: dict[str, int] = Field(description="The number of errored trials, by cause")
    usage: UsageTotals = Field(description="What the experiment paid for this variant")
    run_id: str


class ExperimentResult(Record):
    experiment_id: str
    outcome: Outcome
    metric: str = Field(description="The name of the score: F1, or the F-beta of gate.f_beta")
    best: VariantResult | None = Field(description="The selected variant. None if the experiment is incomplete")
    cheapest: VariantResult | None = Field(description="The cheapest variant that is no worse than the best")
    variants: list[VariantResult] = Field(description="From the best to the worst")
    selection_cases: int
    holdout_cases: int
    rounds: int
    max_reviews: int
    usage: UsageTotals
    notes: list[str]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["incomplete"] if self.outcome == "incomplete" else 0


class ExperimentForecast(Record):
    """The result of a dry run."""

    variants: list[str]
    selection_cases: int
    holdout_cases: int
    max_reviews: int
    estimate: str = Field(description="The calls, tokens, cost and time of an even division of `max_reviews`")
