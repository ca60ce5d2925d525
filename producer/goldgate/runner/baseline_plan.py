"""Copying a tenant's baseline into a run that is being planned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from goldgate.project import BASELINE_MODES, BaselineFile, BaselineSection, hash_baseline_section
from goldgate.runner.options import RunOptions
from goldgate_worker.domain import BaselineCase, BaselineRulings, TenantPlan, TenantSetup, Trial
from goldgate_worker.scoring import get_assessing_judge
from goldgate_worker.store import RunStore
lazy from goldgate_worker.scoring import list_reusable_rulings


class PlannedCase(NamedTuple):
    id: int
    input_sha: str
    labels_hash: int


@dataclass(frozen=True, slots=True)
class BaselinePlanner:
    """Writes one tenant's baseline to `store`, and completes the baseline fields of `plan`."""

    baseline_file: BaselineFile
    options: RunOptions
    store: RunStore
    plan: TenantPlan
    setup: TenantSetup
    planned_cases: Mapping[str, PlannedCase]

    def store_baseline(self, *, has_stored_answers: bool) -> int:
        """Store what the run needs of the baseline, and return the largest number of reference trials of a case."""
        options = self.options
        if options.writes_baseline:
            # The update preserves the other mode's section, so an unreadable file must fail the run before it starts.
            sha_by_mode = {mode: hash_baseline_section(self.baseline_file.read(mode)) for mode in BASELINE_MODES}
            self.plan.replaces_sha = sha_by_mode[options.mode]
        self.plan.rulings = self._store_rulings()
        if options.extend_baseline or not (section := self._read_section()):
            return 0
        baseline_setup, cases = section
        is_rescoring_baseline = options.update_baseline and has_stored_answers
        if is_rescoring_baseline and not options.reset_reference:
            # The baseline's own trials are this run's, so only the references remain to be rescored.
            cases = ((name, case) for name, case in cases if case.reference)
        else:
            self.plan.baseline = self.store.put_blob(baseline_setup.to_json().encode())
        has_unaccepted_drop = baseline_setup.reference and baseline_setup.reference.has_unaccepted_drop
        if is_rescoring_baseline or (has_unaccepted_drop and not options.update_baseline):
            # Drop the last update's answers, so that they are tested against the reference, not counted as unchanged.
            cases = ((name, case.model_copy(update={"trials": case.reference_trials})) for name, case in cases)
        return self._store_cases((baseline_setup, cases))

    def _read_section(self) -> BaselineSection | None:
        """Read the baseline. A partial run reads only its own cases, so the others do not count as removed."""
        return self.baseline_file.read(self.options.mode, self.planned_cases if self.plan.unselected_cases else None)

    def _store_cases(self, section: BaselineSection) -> int:
        baseline_setup, cases = section
        plan, max_trial_count = self.plan, 0
        for name, case in cases:
            if (planned_case := self.planned_cases.get(name)) is None:
                plan.removed.append(name)
                continue
            # Rescore the baseline with the current labels and judge. Otherwise a change in either could be mistaken
            # for a change in the reviewer, or mask one.
            needs_rescoring = case.input_sha == planned_case.input_sha and not has_current_scores(
                case, baseline_setup, planned_case.labels_hash, self.setup
            )
            if needs_rescoring and self._skips_rescoring():
                plan.uncompared.append(name)
                continue
            trials = case.reference_trials
            self.store.add_baseline(planned_case.id, case)
            plan.baseline_cases += 1
            max_trial_count = max(max_trial_count, len(trials))
            if needs_rescoring:
                plan.rescored_trials += len(trials)
                for trial_number, trial in enumerate(trials, -len(trials)):
                    self.store.put_trial(planned_case.id, trial_number, Trial(answer=trial.answer))
        return max_trial_count

    def _skips_rescoring(self) -> bool:
        """Return whether rescoring would only serve an update's report, yet could cost money or fail the update."""
        options, settings = self.options, self.setup.settings
        discards_baseline = options.update_baseline and (options.reset_reference or not options.live)
        is_free = not settings.agent and all(judge.kind == "lexical" for judge in settings.judge.get_escalation_chain())
        return discards_baseline and not is_free

    def _store_rulings(self) -> str | None:
        """Store the baseline's rulings that still apply, and return their blob, or None if there are none.

        The judge rules without seeing the labels, so only another scorer or pull request invalidates a ruling.
        """
        if not (section := get_assessing_judge(self.setup.settings) and self._read_section()):
            return None
        rulings_by_case = {
            name: rulings
            for name, case in section[1]
            if name in self.planned_cases
            and case.input_sha == self.planned_cases[name].input_sha
            and (case.scorer_sha or section[0].scorer_sha) == self.setup.scorer_sha
            and (rulings := list_reusable_rulings(case.all_trials))
        }
        if not rulings_by_case:
            return None
        return self.store.put_blob(BaselineRulings(by_case=rulings_by_case).to_json().encode())


def has_current_scores(case: BaselineCase, baseline_setup: TenantSetup, labels_hash: int, setup: TenantSetup) -> bool:
    """Return whether `case` was scored by the scorer of `setup`, against labels that have `labels_hash`."""
    return (case.scorer_sha or baseline_setup.scorer_sha) == setup.scorer_sha and case.hash_labels() == labels_hash
