"""The result of an ablation, as `--json` and the Python API expose it."""

from typing import Literal

from pydantic import Field

from goldgate.experiments.ablation.effect_test import Effect
from goldgate_worker.domain import EXIT_CODES, FindingList, UsageTotals
from goldgate_worker.util import Record


class Contribution(Record):
    """What a rule adds to one review of each case that it reaches, summed over those cases."""

    value: float
    interval: tuple[float, float] = Field(description="95% confidence interval, not corrected for the number of rules")
    examples: FindingList = Field(description="Those that appear in most trials with the rule, and not without it")


class RuleMeasurement(Record):
    rule: str
    effect: Effect = "unclear"
    tenants: list[str] = Field(default_factory=list)
    cases: int = Field(0, description="The cases that the rule reaches")
    trials: int = Field(0, description="Per case, both with and without the rule")
    findings: Contribution | None = Field(None, description="Expected findings that are caught")
    noise: Contribution | None = Field(None, description="False positives")
    prompt_tokens: int = Field(description="The size of the rule in a prompt, estimated from its length")
    tokens: float | None = Field(None, description="The measured rise in input and output tokens per review")
    cost_usd: float | None = Field(None, description="The measured rise in cost per review")
    note: str | None = Field(None, description="Why the rule has no measurement")


class Ablation(Record):
    status: Literal["complete", "incomplete", "dry-run"]
    rules: list[RuleMeasurement]
    false_alarm_rate: float = Field(description="The probability that any rule without an effect helps or hurts")
    errors: dict[str, list[str]] = Field(default_factory=dict, description="The affected cases, by cause")
    notes: list[str] = Field(default_factory=list)
    usage: UsageTotals = Field(default_factory=UsageTotals)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["incomplete"] if self.status == "incomplete" else 0
