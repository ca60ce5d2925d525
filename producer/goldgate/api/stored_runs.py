"""Loading a stored run, reading its results as flat rows, and comparing two runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from goldgate.api.arguments import Names, to_name_list
from goldgate.project import PathLike, open_project
from goldgate.reports import (
    ResultsComparison,
    compare_references,
    list_finding_outcomes,
    list_label_outcomes,
    resolve_run_path,
)
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Case, FindingCounts, Report, RunMode, ScoredTrial, Trial, Usage
from goldgate_worker.scoring import tally_trials
from goldgate_worker.store import RunStore, get_trial_state
from goldgate_worker.util import InputError

type Row = dict[str, str | int | float | bool | None]
type RunReference = PathLike | Report | StoredRun

_USAGE_COLUMNS = ("input_tokens", "output_tokens", "cost_usd")


class _StoredTrial(NamedTuple):
    key_columns: Row
    case: Case
    trial: Trial
    scored_trial: ScoredTrial | None
    settings: ScoringSettings


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A stored run. Each method reads its file again and returns rows that have the same keys and only scalars."""

    run_id: str
    name: str | None
    variant: str | None
    mode: RunMode
    is_partial: bool
    path: Path
    report: Report | None = field(repr=False)
    """None if the run is unfinished."""

    def read_trials(self) -> list[Row]:
        """Return a row for each trial. The counts of a trial without a score are None, not zero."""
        return [_build_trial_row(item) for item in self._read_stored_trials()]

    def read_findings(self) -> list[Row]:
        """Return a row for each comment that the reviewer made in a scored trial."""
        return [
            {**key_columns, "finding": index, "outcome": item.outcome, "label": item.label_index, "reason": item.reason}
            | item.finding.model_dump()
            for key_columns, _, _, scored_trial, _ in self._read_stored_trials()
            if scored_trial
            for index, item in enumerate(list_finding_outcomes(scored_trial))
        ]

    def read_labels(self) -> list[Row]:
        """Return a row for each expected finding in each scored trial, with whether the trial caught it."""
        return [
            {
                **key_columns,
                "label": index,
                "caught": item.finding_index is not None,
                "finding": item.finding_index,
                "miss_cause": item.miss_cause,
                "reason": item.reason,
                **item.label.model_dump(include={"category", "file", "detail", "severity", "must_catch"}),
                **dict(zip(("line", "end_line"), item.label.lines or (None, None), strict=True)),
            }
            for key_columns, case, _, scored_trial, settings in self._read_stored_trials()
            if scored_trial
            for index, item in enumerate(list_label_outcomes(case, scored_trial, settings))
        ]

    def _read_stored_trials(self) -> Iterator[_StoredTrial]:
        with RunStore.open(self.path) as store:
            for tenant, plan in store.manifest.tenants.items():
                settings = store.read_setup(plan.setup).settings.scoring
                for record in store.read_case_records(tenant):
                    for number, trial in enumerate(record.trials):
                        key: Row = {"run_id": self.run_id, "tenant": tenant, "case": record.case.name, "trial": number}
                        yield _StoredTrial(key, record.case, trial, ScoredTrial.from_trial(trial), settings)


def load_run(run: RunReference = "latest", *, config: PathLike | None = None) -> StoredRun:
    """Load a stored run, finished or not.

    Args:
        run: A name, an id, `latest`, `previous`, the path of a run's file or report.json, or a `Report`.

    Raises:
        InputError: There is no such run.
    """
    reference = _to_reference(run)
    if (path := resolve_run_path(open_project(config), reference)) is None:
        raise InputError("is not a run; to read a baseline, pass it to compare_runs", reference)
    with RunStore.open(path) as store:
        manifest = store.manifest
        return StoredRun(
            run_id=manifest.run_id,
            name=manifest.name,
            variant=manifest.variant,
            mode=manifest.mode,
            is_partial=manifest.selection is not None,
            path=path.absolute(),
            report=store.get_report(),
        )


def compare_runs(
    old: RunReference, new: RunReference, *, tenants: Names = (), config: PathLike | None = None
) -> ResultsComparison:
    """Do what `goldgate compare` does. Each side is what `load_run` takes, a baseline file or a directory of them.

    Raises:
        InputError: A side does not exist, is unfinished or lacks one of `tenants`.
    """
    return compare_references(open_project(config), _to_reference(old), _to_reference(new), to_name_list(tenants))


def _to_reference(run: RunReference) -> str:
    if isinstance(run, Report):
        return run.run_id
    return str(run.path if isinstance(run, StoredRun) else run)


def _build_trial_row(item: _StoredTrial) -> Row:
    case, trial, answer = item.case, item.trial, item.trial.answer
    counts = None
    if item.scored_trial:
        counts = FindingCounts()
        for category_counts in tally_trials(case, [item.scored_trial], item.settings)[0].categories.values():
            counts.add(category_counts)
    usage: Usage | None = answer.usage if answer else None
    return {
        **item.key_columns,
        "tags": ",".join(case.tags),
        "model": case.model,
        "state": get_trial_state(trial),
        "error": trial.error,
        "unusable": answer.unusable if answer else None,
        "expected": len(case.expected),
        "findings": len(answer.findings) if answer else None,
        **{key: int(getattr(counts, key)) if counts else None for key in ("tp", "fp", "fn")},
        "reused": trial.reused,
        **{key: getattr(usage, key, None) for key in _USAGE_COLUMNS},
        "latency_s": usage.seconds if usage else None,
        "judge_cost_usd": trial.judge_usage.cost_usd if trial.judge_usage else None,
    }
