"""One case of a stored run, with its trials and its baseline's trials."""

from dataclasses import dataclass

from goldgate_worker.domain.baseline import BaselineCase, ScoredTrial
from goldgate_worker.domain.snapshot import Case
from goldgate_worker.domain.trials import Trial


@dataclass(slots=True)
class CaseRecord:
    id: int
    case: Case
    trials: list[Trial]
    baseline: BaselineCase | None
    """The baseline entry as recorded, scored against the labels of that time."""
    rescored_trials: list[Trial]
    """The baseline's trials, rescored because the labels, the judge or the scorer have changed since."""

    @property
    def error(self) -> str | None:
        """The reason that the case has no result, or None if every trial has a score."""
        for trial in (*self.trials, *self.rescored_trials):
            if trial.score is None:
                return trial.error or "the trial has not run"
        return None

    @property
    def is_comparable(self) -> bool:
        return self.baseline is not None and self.baseline.input_sha == self.case.input_sha

    def get_candidate_trials(self) -> list[ScoredTrial]:
        return _select_scored_trials(self.trials)

    def get_baseline_trials(self) -> list[ScoredTrial]:
        """Return the baseline's reference trials under the current labels, or [] if the case is not comparable."""
        if self.baseline is None or not self.is_comparable:
            return []
        return _select_scored_trials(self.rescored_trials) if self.rescored_trials else self.baseline.reference_trials

    def get_baseline_answer_ids(self) -> set[str | None]:
        return {trial.answer.id for trial in self.baseline.all_trials} if self.baseline else set()

    def has_baseline_answer(self) -> bool:
        """Return whether the cache returned one of the baseline's answers, which proves the cache key is unchanged."""
        baseline_answer_ids = self.get_baseline_answer_ids()
        return any(trial.answer and trial.answer.id and trial.answer.id in baseline_answer_ids for trial in self.trials)


def _select_scored_trials(trials: list[Trial]) -> list[ScoredTrial]:
    return list(filter(None, map(ScoredTrial.from_trial, trials)))
