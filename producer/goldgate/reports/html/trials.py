"""Build the view model of a trial: its caught, missed and false-positive findings, its tool calls and its usage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypedDict

from pydantic_core import to_json

from goldgate.reports import formatting
from goldgate.reports.explanations import CAUSE_TITLES
from goldgate.reports.html.budget import truncate_text
from goldgate.reports.html.comments import RichText, parse_comment
from goldgate.reports.html.patches import PatchView, build_patch_views
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Answer, Case, Diagnostics, Score, ToolCall, Trial, Usage
from goldgate_worker.gate import FindingDifferences
from goldgate_worker.scoring import MissExplainer, is_outside_diff, normalize_findings
from goldgate_worker.util import format_count

MAX_DISPLAYED_FINDINGS = 1_000
MAX_DISPLAYED_TOOL_CALLS = 200
_MAX_BAD_REPLIES = 5

type FindingState = Literal["caught", "noise", "new noise", "valid", "acceptable", "filtered out", "not scored"]


class AnnotationView(TypedDict):
    """The fields that a label and a reported finding have in common."""

    category: str | None
    file: str | None
    lines: tuple[int, int] | None
    outside_diff: bool
    detail: RichText
    severity: str | None


class FindingView(AnnotationView):
    number: int
    state: FindingState
    rule: str | None
    patch: str | None
    ruling: str | None
    """A model judge's ruling on a finding that matches no label."""
    ruling_reason: str | None
    known_false_positive: RichText | None
    """The text of the entry in the case's `false_positives` that this finding repeats."""
    candidate_number: int | None
    """The number that identifies this finding to `goldgate case promote`."""


class LabelOutcome(TypedDict):
    """The result of one trial for one label."""

    caught_by: int | None
    """The 1-based number of the matching finding, or None for a miss."""
    is_detail_match: bool
    cause: str | None
    reason: str | None


class ToolCallView(TypedDict):
    name: str
    arguments: str
    output: str
    has_failed: bool


class TrialView(TypedDict):
    number: int
    error: str | None
    unusable: str | None
    outcomes: list[LabelOutcome] | None
    """One outcome for each label, or None if the trial has no score."""
    findings: list[FindingView]
    properties: list[tuple[str, str]]
    tool_calls: list[ToolCallView]
    patches: list[PatchView]
    bad_replies: list[str]
    stderr: str
    forge_calls: list[str]
    omissions: list[str]


@dataclass(frozen=True, slots=True)
class TrialViewBuilder:
    case: Case
    settings: ScoringSettings
    changes: FindingDifferences
    candidate_numbers: dict[int, int]
    """The `goldgate case promote` number of each false positive, keyed by `id(finding)`."""
    budget_bytes: int

    def build_view(self, number: int, trial: Trial) -> TrialView:
        answer = trial.answer or Answer()
        tool_calls, bad_replies = answer.tool_calls[:MAX_DISPLAYED_TOOL_CALLS], answer.bad_replies[:_MAX_BAD_REPLIES]
        max_length = compute_max_text_length(
            self.budget_bytes, len(answer.findings) + 2 * len(tool_calls) + len(bad_replies)
        )
        diagnostics = trial.diagnostics or Diagnostics()
        omitted_counts = {
            "finding": len(answer.findings) - MAX_DISPLAYED_FINDINGS,
            "tool call": len(answer.tool_calls) - len(tool_calls),
            "unreadable answer": len(answer.bad_replies) - len(bad_replies),
        }
        return TrialView(
            number=number,
            error=None if trial.score else truncate_text(trial.error or "the trial has not run", max_length),
            unusable=answer.unusable and truncate_text(answer.unusable, max_length),
            outcomes=self._build_label_outcomes(answer, trial.score, max_length) if trial.score else None,
            findings=list(self._build_finding_views(answer, trial.score, max_length)),
            properties=list(_iter_trial_properties(trial, answer)),
            tool_calls=[_build_tool_call_view(call, max_length) for call in tool_calls],
            patches=build_patch_views(answer, trial.score, max_length),
            bad_replies=[truncate_text(reply, max_length) for reply in bad_replies],
            stderr=_truncate_to_tail(diagnostics.stderr, max_length),
            forge_calls=[truncate_text(call, max_length) for call in diagnostics.forge_calls],
            omissions=[format_count(count, noun) for noun, count in omitted_counts.items() if count > 0],
        )

    def _build_label_outcomes(self, answer: Answer, score: Score, max_length: int) -> list[LabelOutcome]:
        match_by_index = {match.expected: match for match in score.matches}
        explainer = MissExplainer(self.case, answer, score, self.settings)

        def build_outcome(index: int) -> LabelOutcome:
            if match := match_by_index.get(index):
                reason = match.reason and truncate_text(f"the judge said: {match.reason}", max_length)
                return LabelOutcome(caught_by=match.finding + 1, is_detail_match=match.same, cause=None, reason=reason)
            cause, text = explainer.explain(index)
            return LabelOutcome(
                caught_by=None, is_detail_match=False, cause=CAUSE_TITLES[cause], reason=truncate_text(text, max_length)
            )

        return [build_outcome(index) for index in range(min(len(self.case.expected), MAX_DISPLAYED_FINDINGS))]

    def _build_finding_views(self, answer: Answer, score: Score | None, max_length: int) -> Iterator[FindingView]:
        findings = [] if answer.attempt and score and score.ignored else answer.findings[:MAX_DISPLAYED_FINDINGS]
        caught_indexes, ignored_indexes = (
            ({match.finding for match in score.matches}, set(score.ignored)) if score else (set(), set())
        )
        assessments = score.assessments if score else {}
        known_false_positives = {
            match.finding: parse_comment(truncate_text(self.case.false_positives[match.expected].detail, max_length))
            for match in (score.known_false_positives if score else ())
        }
        new_noise_ids = set(map(id, self.changes.new_noise))
        normalized_findings = normalize_findings(findings, self.case, self.settings)
        for index, (finding, normalized) in enumerate(zip(findings, normalized_findings, strict=True)):
            is_outside = is_outside_diff(normalized.file, normalized.line_range, self.case.visible)
            state: FindingState = "new noise" if id(finding) in new_noise_ids else "noise"
            assessment = assessments.get(index)
            if score is None:
                state = "not scored"
            elif index in caught_indexes:
                state = "caught"
            elif assessment and assessment.ruling == "valid":
                state = "valid"
            elif index in ignored_indexes:
                state = "filtered out" if is_outside and self.settings.only_in_diff else "acceptable"
            yield FindingView(
                number=index + 1,
                state=state,
                category=truncate_name(normalized.category),
                file=truncate_name(normalized.file),
                lines=normalized.line_range,
                outside_diff=is_outside,
                detail=parse_comment(truncate_text(finding.detail, max_length)),
                severity=truncate_name(finding.severity),
                rule=truncate_name(finding.rule),
                patch=finding.patch and truncate_text(finding.patch, max_length),
                ruling=assessment.ruling if assessment else None,
                ruling_reason=truncate_text(assessment.reason, max_length)
                if assessment and assessment.reason
                else None,
                known_false_positive=known_false_positives.get(index),
                candidate_number=self.candidate_numbers.get(id(finding)),
            )


def compute_max_text_length(budget_bytes: int, text_count: int) -> int:
    """Return the maximum length of each of `text_count` strings that share `budget_bytes`."""
    return max(300, min(8_000, budget_bytes // max(text_count, 1)))


def truncate_name(name: str | None) -> str | None:
    return truncate_text(name, 500) if name else None


def _truncate_to_tail(log: str, max_length: int) -> str:
    """Return the last `max_length` characters of `log`, where a failure is usually reported."""
    return log if len(log) <= max_length else f"…{log[-max_length:]}"


def _build_tool_call_view(call: ToolCall, max_length: int) -> ToolCallView:
    arguments = truncate_text(to_json(call.arguments).decode(), max_length)
    name = truncate_text(call.name, max_length)
    return ToolCallView(
        name=name, arguments=arguments, output=truncate_text(call.output, max_length), has_failed=call.failed
    )


def _iter_trial_properties(trial: Trial, answer: Answer) -> Iterator[tuple[str, str]]:
    if model := truncate_name(answer.model):
        yield "Answered by", model
    if usage := answer.usage or trial.reviewer_usage:
        yield "Review", _format_usage(usage)
    if trial.reused:
        yield "Cache", "the answer was reused, so this run did not pay for it"
    if trial.judge_usage and trial.judge_usage.calls:
        yield "Judge", _format_usage(trial.judge_usage)


def _format_usage(usage: Usage) -> str:
    parts = [f"{usage.seconds:.2f} s", format_count(usage.calls, "call")]
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    if usage.cost_usd is not None:
        parts.append(formatting.format_usd(usage.cost_usd))
    return ", ".join(parts)
