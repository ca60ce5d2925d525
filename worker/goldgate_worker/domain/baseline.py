"""The per-case data that a baseline stores."""

from typing import Self

from pydantic import Field, model_validator

from goldgate_worker.domain.findings import Finding
from goldgate_worker.domain.snapshot import Case, CaseMetadata
from goldgate_worker.domain.trials import Answer, Assessment, Score, Trial
from goldgate_worker.util import Record


class ScoredTrial(Record):
    """A trial that has an answer and a score."""

    answer: Answer
    score: Score

    @classmethod
    def from_trial(cls, trial: Trial) -> Self | None:
        """Return None unless `trial` has an answer and a score."""
        return cls(answer=trial.answer, score=trial.score) if trial.answer and trial.score else None


class AssessedFinding(Record):
    finding: Finding
    assessment: Assessment


class BaselineRulings(Record):
    """The rulings that a tenant's baseline stored, which a run applies to repeats of the same comments."""

    by_case: dict[str, list[AssessedFinding]] = Field(default_factory=dict)


class CaseReference(Record):
    """The trials of an earlier recording, which an update kept for the gate to compare with."""

    reviewer_sha: str = Field(description="Hash of the reviewer and the request that produced the trials")
    trials: list[ScoredTrial] = Field(min_length=1)


class BaselineChange(Record):
    """What a run wrote to one tenant's baseline."""

    is_worse: bool = Field(False, description="The recorded results are a regression against the old baseline")
    keeps_reference: bool = Field(False, description="Later runs are still compared with an earlier recording")
    added_cases: list[str] = Field(default_factory=list, description="The cases that an extension recorded")
    added_trials: int = Field(0, description="The trials that an extension added, to those cases and to others")


class BaselineCase(CaseMetadata):
    trials: list[ScoredTrial] = Field(min_length=1)
    reference: CaseReference | None = None
    scorer_sha: str | None = Field(None, description="Set if it differs from the setup's, after an extension")

    @property
    def reference_trials(self) -> list[ScoredTrial]:
        """The trials that the gate compares a run with."""
        return self.reference.trials if self.reference else self.trials

    @property
    def all_trials(self) -> list[ScoredTrial]:
        return [*self.trials, *self.reference.trials] if self.reference else self.trials

    @model_validator(mode="after")
    def _validate_match_indexes(self) -> Self:
        for trial in self.all_trials:
            for match in trial.score.matches:
                if match.expected >= len(self.expected) or match.finding >= len(trial.answer.findings):
                    raise ValueError("a match points to a finding that does not exist; record the baseline again")
            if not all(0 <= index < len(trial.answer.findings) for index in trial.score.assessments):
                raise ValueError("an assessment points to a finding that does not exist; record the baseline again")
        return self

    @classmethod
    def from_case(cls, case: Case, trials: list[ScoredTrial]) -> Self:
        """Build the baseline entry of `case`.

        Tool outputs, invalid replies and logs stay only in the run, because they are long and contain the team's code.
        """
        stripped_trials = [_strip_verbose_fields(trial) for trial in trials]
        return cls(**{key: getattr(case, key) for key in CaseMetadata.model_fields}, trials=stripped_trials)


def _strip_verbose_fields(trial: ScoredTrial) -> ScoredTrial:
    attempt, score = trial.answer.attempt, trial.score
    attempt = attempt and attempt.model_copy(update={"log": ""})
    answer = trial.answer.model_copy(
        update={"tool_calls": [], "bad_replies": [], "prompt_sha": None, "attempt": attempt}
    )
    if score.verifications:
        verifications = {
            index: verification.model_copy(update={"log": ""}) for index, verification in score.verifications.items()
        }
        score = score.model_copy(update={"verifications": verifications})
    return ScoredTrial(answer=answer, score=score)
