"""Promoting a finding of a stored run to a label of its case."""

from pathlib import Path
from typing import NamedTuple

from goldgate.authoring.label_checks import find_label_of_same_bug, require_recorded_verdicts
from goldgate.authoring.yaml_editor import CaseEditor, LabelListKey
from goldgate.project import LoadedCase, Project, find_case_directory, load_case
from goldgate.reports import LabelCandidate, list_label_candidates
from goldgate_worker.domain import CaseRecord, Expected, Finding
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, compute_sha256, to_single_line


class Promotion(NamedTuple):
    label: Expected
    file: Path
    warning: str | None


def list_unlabelled_findings(project: Project, reference: str, run_path: Path) -> list[LabelCandidate]:
    """Return a candidate label for each finding on the case that a stored run ruled valid or counted as noise."""
    case = load_case(project, find_case_directory(project, reference), with_mock=False)
    return _read_unlabelled_findings(case, run_path)[1]


def promote_finding(project: Project, reference: str, run_path: Path, number: int, list_key: LabelListKey) -> Promotion:
    """Append an unlabelled finding to the case's `list_key` labels.

    `number` is a 1-based index into the result of `list_unlabelled_findings`.
    """
    case = load_case(project, find_case_directory(project, reference))
    record, candidates = _read_unlabelled_findings(case, run_path)
    if not 1 <= number <= len(candidates):
        raise InputError(f"there is no finding {number}: the run has {len(candidates)} unlabelled on {reference}")
    label = candidates[number - 1].label
    existing_labels = (*case.labels.expected, *case.labels.acceptable)
    if label.get_sort_key() in {existing.get_sort_key() for existing in existing_labels}:
        raise InputError(f"already has finding {number} among its labels", case.labels_file)
    if label.get_sort_key() in {existing.get_sort_key() for existing in case.labels.false_positives}:
        raise InputError(f"has finding {number} under false_positives; remove it from there first", case.labels_file)
    require_recorded_verdicts(project, record.case, list_key, label, label.detail, list_rescored_findings(record, case))
    CaseEditor(case.labels_file).append_label(list_key, label)
    warning = describe_duplicate_label(label, case.labels.expected) if list_key == "expected" else None
    return Promotion(label, case.labels_file, warning)


def describe_duplicate_label(label: Expected, expected_labels: list[Expected]) -> str | None:
    """Return a warning if `label` may describe the same bug as one of `expected_labels`."""
    if existing := find_label_of_same_bug(label, expected_labels):
        return (
            f"this may be a second label for the same bug as {format_label(existing)!r}. One comment matches only one"
            " label, so a reviewer that reports the bug once would miss the other. If so, make this one acceptable."
        )
    return None


def list_rescored_findings(record: CaseRecord, case: LoadedCase) -> list[Finding]:
    """Return the findings that a later run scores against a new label: the run's, the baseline's and mock.json's."""
    trials = (*record.get_candidate_trials(), *record.get_baseline_trials())
    recorded_findings = case.recording.findings if case.recording else ()
    return [*(finding for trial in trials for finding in trial.answer.findings), *recorded_findings]


def has_same_diff(record: CaseRecord, case: LoadedCase) -> bool:
    """Return whether the run's line numbers still apply to `case`."""
    return case.diff is None or record.case.diff == compute_sha256(case.diff.content)


def format_label(label: Expected) -> str:
    lines = f":{'-'.join(map(str, dict.fromkeys(label.lines)))}" if label.lines else ""
    category = f" [{label.category}]" if label.category else ""
    outside_note = " (outside the diff)" if label.outside_diff else ""
    return to_single_line(f"{label.file or 'the whole change'}{lines}{category}{outside_note} {label.detail}", 200)


def _read_unlabelled_findings(case: LoadedCase, run_path: Path) -> tuple[CaseRecord, list[LabelCandidate]]:
    tenant, name = case.directory.tenant, case.directory.name
    with RunStore.open(run_path) as store:
        records = list(store.read_case_records(tenant, name))
        if not records or not (trials := records[0].get_candidate_trials()):
            raise InputError(f"has no result for {tenant}/{name}", store.path)
        settings = store.read_setup(store.manifest.tenants[tenant].setup).settings.scoring
    if not has_same_diff(records[0], case):
        raise InputError(
            "its pr.diff has changed since that run, so the lines may differ; run again", case.directory.path
        )
    return records[0], list_label_candidates(records[0].case, trials, settings)
