"""The status, the causes and the summary of a bisection, from its evidence."""

from collections.abc import Sequence

from goldgate.experiments.bisection.diagnosis import Diagnosis, EditEvidence
from goldgate.experiments.bisection.results import Bisection, ImplicatedEdit, ReviewerEdit, WorseTrials
from goldgate.experiments.variant_run import CaseKey
from goldgate_worker.util import format_count, format_truncated_list

_OUTSIDE_CAUSES = (
    "The provider's model or a part of the reviewer that goldgate cannot see has changed, or the baseline is high by"
    " chance."
)


def format_edit(edit: ReviewerEdit | ImplicatedEdit) -> str:
    return "the prompt" if edit.name == edit.kind == "prompt" else f"{edit.kind} {edit.name}"


def conclude_without_trials(bisection: Bisection) -> None:
    """Conclude a bisection in which no edit can be reverted, so that the gate is the only evidence."""
    if not bisection.edits:
        bisection.status = "no-edits"
        bisection.summary = f"No edit since the baseline reaches the compared cases. {_OUTSIDE_CAUSES}"
        return
    _blame_unreverted_edits(bisection, None)
    if bisection.causes:
        bisection.status = "found"
        bisection.summary = f"The only edit since the baseline is {format_edit(bisection.causes[0])}."
    else:
        bisection.status, bisection.summary = "inconclusive", "No cause can be named, because no edit can be reverted."


def apply_diagnosis(
    bisection: Bisection, diagnosis: Diagnosis, edits: Sequence[ReviewerEdit], case_keys: Sequence[CaseKey]
) -> None:
    """Conclude `bisection`. The indices in `diagnosis` refer to `edits` and `case_keys`."""

    def describe_evidence(evidence: EditEvidence) -> ImplicatedEdit:
        partners = {index for group in diagnosis.interactions if evidence.edit in group for index in group}
        return ImplicatedEdit(
            **edits[evidence.edit].model_dump(include={"kind", "name", "change"}),
            p_value=float(f"{evidence.p_value:.2g}"),
            cases=[str(case_keys[index]) for index in evidence.case_indices],
            applied=WorseTrials(worse=evidence.applied.worse_count, trials=evidence.applied.trial_count),
            reverted=WorseTrials(worse=evidence.reverted.worse_count, trials=evidence.reverted.trial_count),
            together_with=[edits[index].name for index in sorted(partners - {evidence.edit})],
        )

    bisection.causes = list(map(describe_evidence, diagnosis.causes))
    bisection.suspects = list(map(describe_evidence, diagnosis.suspects))
    has_residual = diagnosis.residual_p_value is not None
    if has_residual:
        _blame_unreverted_edits(bisection, diagnosis.residual_p_value)
    is_at_limit = diagnosis.probe_count >= bisection.max_reviews
    if not diagnosis.is_complete:
        bisection.status, bisection.summary = "incomplete", "No cause is named, because some trials have no result."
        bisection.notes.append("repeat the command to continue, or add --keep NAME if an old setting no longer works")
    elif bisection.causes:
        bisection.status, bisection.summary = "found", _summarize_causes(bisection.causes)
        if has_residual and not bisection.causes[-1].by_elimination:
            bisection.notes.append("part of the regression remains with the edits reverted")
    elif has_residual:
        bisection.status = "outside-edits"
        is_all_reverted = len(edits) == len(bisection.edits)
        explanation = _OUTSIDE_CAUSES if is_all_reverted else "The edits that were not reverted cannot be told apart."
        bisection.summary = f"The regression remains with {format_count(len(edits), 'edit')} reverted. {explanation}"
    else:
        reviews = format_count(diagnosis.probe_count, "review")
        explanation = "" if bisection.suspects else " The effect is small, or the gate raised a false alarm."
        bisection.status, bisection.summary = "inconclusive", f"No cause can be named after {reviews}.{explanation}"
    if diagnosis.is_complete and is_at_limit and (bisection.suspects or bisection.status == "inconclusive"):
        bisection.notes.append(f"for more evidence, repeat the command with --max-reviews {2 * bisection.max_reviews}")


def _blame_unreverted_edits(bisection: Bisection, p_value: float | None) -> None:
    """Name the only edit that was not reverted as a cause, or list several as suspects."""
    implicated_edits = [
        ImplicatedEdit(
            **edit.model_dump(include={"kind", "name", "change"}),
            by_elimination=True,
            p_value=p_value and float(f"{p_value:.2g}"),
        )
        for edit in bisection.edits
        if edit.not_reverted
    ]
    (bisection.causes if len(implicated_edits) == 1 else bisection.suspects).extend(implicated_edits)


def _summarize_causes(causes: Sequence[ImplicatedEdit]) -> str:
    names = format_truncated_list(list(map(format_edit, causes)))
    if len(causes) == 1:
        return f"The cause is {names}."
    if all(len(cause.together_with) == len(causes) - 1 for cause in causes):
        return f"The cause is an interaction of {len(causes)} edits: {names}."
    return f"There are {len(causes)} causes: {names}."
