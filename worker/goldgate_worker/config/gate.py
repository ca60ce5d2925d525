"""The `gate` section: how many trials a live run makes, and which changes fail a run."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from goldgate_worker.util import Record

_Points = Annotated[float | None, Field(ge=0, le=100)]


class Tolerances(Record):
    """The degradation that each metric may have without failing a run, in percentage points."""

    recall: _Points = None
    precision: _Points = None
    f_beta: _Points = None
    detail: _Points = None
    clean_noise: float | None = Field(None, ge=0, description="In findings per clean PR, not in points")
    unusable: _Points = None
    critical_recall: _Points = None
    high_recall: _Points = None
    known_false_positives: _Points = None


class GateSettings(Record):
    false_alarm_rate: float = Field(
        0.05, gt=0, lt=0.5, description="The probability that an unchanged reviewer fails a run"
    )
    baseline_trials: int = Field(
        3, ge=1, le=100, description="Trials per case in a baseline. If unset, a baseline whose trials vary gets 12"
    )
    max_trials: int = Field(
        6, ge=1, le=100, description="Maximum trials per case while the result is unclear; very small tenants get more"
    )
    margin: float | None = Field(
        None, gt=0, lt=100, description="Stop as soon as a drop of this many points is ruled out; see --margin"
    )
    tolerance: Tolerances = Field(default_factory=Tolerances)
    f_beta: float | None = Field(
        None, ge=0.1, le=10, description="Gate on F-beta with this beta, instead of recall, precision and clean_noise"
    )
    max_cost_ratio: float | None = Field(
        None, ge=1, description="Fail a live run whose cost per review exceeds this multiple of the baseline's"
    )
    max_latency_ratio: float | None = Field(
        None, ge=1, description="Fail a live run whose latency per review exceeds this multiple of the baseline's"
    )

    @model_validator(mode="after")
    def _validate_f_beta_tolerance(self) -> Self:
        if self.tolerance.f_beta is not None and self.f_beta is None:
            raise ValueError("tolerance.f_beta needs f_beta, such as `f_beta: 1` to gate on F1")
        return self

    def override_margin(self, margin: float | None) -> Self:
        """Return these settings with the value of --margin, where None keeps `self.margin` and zero removes it."""
        return self if margin is None else self.model_copy(update={"margin": margin or None})
