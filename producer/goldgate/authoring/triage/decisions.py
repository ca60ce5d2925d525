"""Applying a triage decision to the corpus's files."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from goldgate.authoring.curation import get_labels_file, reject_drafts
from goldgate.authoring.label_checks import require_recorded_verdicts
from goldgate.authoring.promotion import list_rescored_findings
from goldgate.authoring.triage.decision_files import RejectedFinding, append_record, get_rejected_findings_file
from goldgate.authoring.triage.items import CommentItem, DraftItem, Item, Occurrence, PairItem
from goldgate.authoring.triage.transaction import FileTransaction
from goldgate.authoring.yaml_editor import CaseEditor, LabelListKey
from goldgate.project import CaseDirectory, Project, load_case
from goldgate_worker.domain import Expected, PathResolver, get_visible_ranges
from goldgate_worker.scoring import LabelledPair, is_outside_diff
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, Record, validate_input

type Action = Literal["accept", "reject", "acceptable", "false_positive", "edit", "expected", "delete", "split"]
type EditableField = Literal["detail", "file", "lines", "category", "severity"]

_LIST_KEYS_BY_ACTION: dict[Action, LabelListKey] = {
    "accept": "expected",
    "edit": "expected",
    "expected": "expected",
    "acceptable": "acceptable",
    "false_positive": "false_positives",
}
_LIST_DESCRIPTIONS = {"expected": "expected", "acceptable": "acceptable", "false_positives": "a false positive"}


class LabelReference(Record):
    """A label as the page displays it. It is looked up by value, since the file may have been edited meanwhile."""

    key: LabelListKey
    label: Expected


class Decision(Record):
    item: int
    action: Action
    target: LabelReference | None = Field(None, description="The selected label of a draft")
    changes: dict[EditableField, str] = Field({}, description="The edited fields, as typed; empty text unsets one")


class DecisionWriter:
    """Writes one decision. `transaction` records every change, so that the caller can undo them."""

    def __init__(self, project: Project, store: RunStore | None, pairs_file: Path) -> None:
        self._project, self._store, self._pairs_file = project, store, pairs_file
        self.transaction = FileTransaction()

    def apply_decision(self, item: Item, decision: Decision) -> str:
        """Return a description of the change. Raise InputError if the decision does not apply to `item`."""
        match item, decision.action:
            case DraftItem(), "accept":
                if (editor := self._open_editor(item.directory)).labels.draft:
                    editor.accept_draft()
                return "Accepted the draft"
            case DraftItem(), "reject":
                [target] = reject_drafts(self._project, [f"{item.directory.tenant}/{item.directory.name}"])
                self.transaction.track_move(Path(item.directory.path), target)
                return "Rejected the draft"
            case DraftItem(), "expected" | "acceptable" | "false_positive" | "edit" | "delete" if decision.target:
                return self._change_label(item.directory, decision.target, decision)
            case CommentItem(), "reject":
                for occurrence in item.occurrences:
                    self._discard_comment(occurrence)
                return "Rejected the comment"
            case CommentItem(), "accept" | "acceptable" | "false_positive" | "edit":
                key = _LIST_KEYS_BY_ACTION[decision.action]
                for occurrence in item.occurrences:
                    self._add_label(occurrence, key, decision.changes)
                return f"Labelled the comment as {_LIST_DESCRIPTIONS[key]}"
            case PairItem(), "accept" | "reject":
                pair = LabelledPair(expected=item.label.detail, comment=item.title, match=decision.action == "accept")
                append_record(self.transaction.track_file(self._pairs_file), pair)
                return f"Recorded the pair as {'the same issue' if pair.match else 'different issues'}"
            case PairItem(), "edit":
                labels = self._open_editor(item.directory).labels.expected
                label = next((label for label in labels if label.detail == item.label.detail), item.label)
                return self._change_label(item.directory, LabelReference(key="expected", label=label), decision)
        raise InputError(f"the action {decision.action!r} does not apply to this {item.kind}")

    def _change_label(self, directory: CaseDirectory, target: LabelReference, decision: Decision) -> str:
        editor = self._open_editor(directory)
        index = self._find_label_index(editor, directory, target.key, target.label)
        if decision.action == "delete":
            editor.remove_label(target.key, index)
            return "Deleted a label"
        if decision.action == "edit":
            edited = self._edit_label(directory, target.label, decision.changes)
            editor.replace_label(target.key, index, edited)
            # An acceptable label marks another location of a defect by having the same detail, so it is renamed too.
            for site_index, site in enumerate(editor.labels.acceptable if target.key == "expected" else ()):
                if site.detail == target.label.detail:
                    editor.replace_label("acceptable", site_index, site.model_copy(update={"detail": edited.detail}))
            return "Edited a label"
        if (key := _LIST_KEYS_BY_ACTION[decision.action]) != target.key:
            editor.move_label(target.key, index, key)
        return f"Marked a label as {_LIST_DESCRIPTIONS[key]}"

    def _add_label(self, occurrence: Occurrence, key: LabelListKey, changes: dict[EditableField, str]) -> None:
        directory = occurrence.directory
        label = self._edit_label(directory, occurrence.label, changes) if changes else occurrence.label
        self._require_scorable_label(occurrence, key, label)
        editor = self._open_editor(directory)
        if occurrence.is_imported:
            index = self._find_label_index(editor, directory, "undecided", occurrence.label)
            evidence = f"{label.evidence} Decided in triage." if label.evidence else "Decided in triage."
            editor.replace_label("undecided", index, label.model_copy(update={"evidence": evidence}))
            editor.move_label("undecided", index, key)
            return
        run_id = self._store.manifest.run_id if self._store else ""
        editor.append_label(
            key, label.model_copy(update={"evidence": f"A finding of run {run_id}, decided in triage."})
        )
        if label != occurrence.label:
            self._record_rejection(occurrence)

    def _discard_comment(self, occurrence: Occurrence) -> None:
        if occurrence.is_imported:
            editor = self._open_editor(occurrence.directory)
            index = self._find_label_index(editor, occurrence.directory, "undecided", occurrence.label)
            editor.remove_label("undecided", index)
        if occurrence.note:
            self._record_rejection(occurrence)

    def _record_rejection(self, occurrence: Occurrence) -> None:
        file = self.transaction.track_file(get_rejected_findings_file(self._project, occurrence.directory))
        append_record(file, RejectedFinding(case=occurrence.directory.name, finding=occurrence.label))

    def _require_scorable_label(self, occurrence: Occurrence, key: LabelListKey, label: Expected) -> None:
        tenant, name = occurrence.directory.tenant, occurrence.directory.name
        judges = self._project.config.get_tenant_settings(tenant).judge.get_escalation_chain()
        if self._store and any(judge.traits.reads_verdicts for judge in judges):
            for record in list(self._store.read_case_records(tenant, name)):
                findings = list_rescored_findings(record, load_case(self._project, occurrence.directory))
                require_recorded_verdicts(self._project, record.case, key, label, occurrence.label.detail, findings)

    def _edit_label(self, directory: CaseDirectory, label: Expected, changes: dict[EditableField, str]) -> Expected:
        fields = label.model_dump() | {name: text.strip() or None for name, text in changes.items()}
        edited = validate_input(Expected, fields, None)
        if (edited.file, edited.lines) != (label.file, label.lines) and (
            diff := load_case(self._project, directory, with_mock=False).diff
        ):
            visible_ranges = get_visible_ranges(diff.files)
            edited.file = edited.file and PathResolver(visible_ranges).resolve(edited.file)
            edited.outside_diff = is_outside_diff(edited.file, edited.lines, visible_ranges)
        return edited

    def _open_editor(self, directory: CaseDirectory) -> CaseEditor:
        return CaseEditor(self.transaction.track_file(get_labels_file(self._project, directory)))

    def _find_label_index(
        self, editor: CaseEditor, directory: CaseDirectory, key: LabelListKey, label: Expected
    ) -> int:
        labels: list[Expected] = getattr(editor.labels, key)
        if label not in labels:
            raise InputError(f"no longer has this label under {key}", get_labels_file(self._project, directory))
        return labels.index(label)
