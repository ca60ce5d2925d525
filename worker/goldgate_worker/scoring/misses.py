"""Explanations of missed expected findings (false negatives)."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import Answer, Case, Expected, MissCause, Score
from goldgate_worker.scoring.normalization import NormalizedFinding, is_outside_diff, normalize_findings
from goldgate_worker.scoring.placement import (
    classify_proximity,
    compute_line_distance,
    is_category_match,
    is_line_match,
)

_MAX_NEAR_MISS_LINES = 30
_MAX_CANDIDATES = 50
"""The limit on each group of findings that is compared with one label, which keeps a huge answer's cost linear."""


class MissExplanation(NamedTuple):
    cause: MissCause
    text: str


def explain_miss(case: Case, label_index: int, answer: Answer, score: Score, settings: ScoringSettings) -> str:
    """Describe briefly how close `answer` came to matching `case.expected[label_index]`."""
    return MissExplainer(case, answer, score, settings).explain(label_index).text


class _LineIndex:
    """An index of findings by their first line."""

    def __init__(self, findings: list[NormalizedFinding]) -> None:
        self._findings = findings
        if len(findings) > _MAX_CANDIDATES:
            self._findings = sorted(dict.fromkeys(findings), key=_get_start_line)

    def list_nearest(self, window: tuple[int, int] | None) -> list[NormalizedFinding]:
        """Return all the findings if they are few, and otherwise those that start nearest to `window`."""
        if len(self._findings) <= _MAX_CANDIDATES:
            return self._findings
        first_line, last_line = window or (0, 0)
        start = bisect_left(self._findings, first_line, key=_get_start_line)
        end = min(bisect_right(self._findings, last_line, key=_get_start_line), start + _MAX_CANDIDATES)
        return self._findings[max(start - _MAX_CANDIDATES // 2, 0) : end + _MAX_CANDIDATES // 2]


def _get_start_line(finding: NormalizedFinding) -> int:
    return finding.line_range[0] if finding.line_range else 0


class MissExplainer:
    """Explains the misses of one trial. The findings are normalized once, and only if an explanation needs them."""

    def __init__(self, case: Case, answer: Answer, score: Score, settings: ScoringSettings) -> None:
        self._case, self._answer, self._score, self._settings = case, answer, score, settings

    def explain(self, label_index: int) -> MissExplanation:
        """Return the first cause that applies to the miss of `case.expected[label_index]`."""
        answer, label = self._answer, self._case.expected[label_index]
        if answer.unusable:
            return MissExplanation("unusable_reply", f"the reply was unusable: {answer.unusable}")
        if answer.attempt and (verification := self._score.verifications.get(0)):
            failed_checks = verification.list_check_names("failed")
            text = f"failed {', '.join(failed_checks[:5])}" if failed_checks else verification.reason
            return MissExplanation("failed_checks", text)
        if self._score.rejected and (reason := self._judge_reasons.get(label_index)):
            return MissExplanation("not_described", f"the judge said: {reason}")
        if self._case.recorded and (rule := self._find_withheld_rule(label)):
            return MissExplanation("rule_not_routed", f"the rule {rule} no longer reaches this case")
        has_unmatched_findings = len(answer.findings) > len(self._score.matches)
        if has_unmatched_findings and (near_miss := self._explain_near_miss(label)):
            return near_miss
        if is_outside_diff(label.file, label.lines, self._case.visible):
            return MissExplanation("label_outside_diff", "no comment was made there, and the diff does not show it")
        if label.lines:
            return MissExplanation("no_comment", "no comment was made there")
        return MissExplanation("no_comment", "no comment was made on it" if answer.findings else "no comment was made")

    @cached_property
    def _judge_reasons(self) -> dict[int, str | None]:
        return {match.expected: match.reason for match in reversed(self._score.rejected)}

    @cached_property
    def _unmatched_findings(self) -> dict[str | None, _LineIndex]:
        matched_indexes = {match.finding for match in self._score.matches}
        findings = [finding for index, finding in enumerate(self._answer.findings) if index not in matched_indexes]
        findings_by_file = defaultdict(list)
        for finding in normalize_findings(findings, self._case, self._settings):
            findings_by_file[finding.file].append(finding)
        return {file: _LineIndex(file_findings) for file, file_findings in findings_by_file.items()}

    @cached_property
    def _withheld_rules(self) -> dict[NormalizedFinding, str | None]:
        """The rule of each recorded finding that the replay withholds."""
        recorded, rules = self._case.recorded, self._case.rules
        if not (recorded and (withheld := [item for item in recorded.findings if recorded.is_withheld(item, rules)])):
            return {}
        normalized_findings = normalize_findings(withheld, self._case, self._settings)
        rules_by_finding: dict[NormalizedFinding, str | None] = {}
        for normalized, finding in zip(normalized_findings, withheld, strict=True):
            rules_by_finding.setdefault(normalized, finding.rule)
        return rules_by_finding

    @cached_property
    def _withheld_findings(self) -> _LineIndex:
        return _LineIndex(list(self._withheld_rules))

    def _find_withheld_rule(self, label: Expected) -> str | None:
        settings = self._settings
        for finding in self._withheld_findings.list_nearest(label.lines) if self._withheld_rules else ():
            is_nearby = settings.match == "issue" and classify_proximity(label, finding, settings) != "elsewhere"
            if is_nearby or (label.file in (None, finding.file) and is_line_match(label, finding, settings)):
                return self._withheld_rules[finding]
        return None

    def _explain_near_miss(self, label: Expected) -> MissExplanation | None:
        """Explain why the nearest unmatched finding does not match `label`, or return None if none is near."""
        if label.lines is None:
            is_near = label.file is None or not self._unmatched_findings.keys().isdisjoint((None, label.file))
            return MissExplanation("not_described", "no comment describes it") if is_near else None
        if not (file_findings := self._unmatched_findings.get(label.file)):
            return None
        findings = file_findings.list_nearest(label.lines)
        if self._settings.match == "issue":
            return self._explain_issue_miss(label, label.lines, findings)
        return self._explain_location_miss(label, label.lines, findings)

    def _explain_location_miss(
        self, label: Expected, window: tuple[int, int], findings: list[NormalizedFinding]
    ) -> MissExplanation | None:
        for finding in findings:
            if is_line_match(label, finding, self._settings):
                if is_category_match(label, finding, self._settings):
                    return _FILTERED_COMMENT
                text = f"wrong category: {finding.category}"
                return MissExplanation(
                    "wrong_category", text if finding.category else "the comment there has no category"
                )
        near_misses = [
            _measure_distance(window, finding)
            for finding in findings
            if is_category_match(label, finding, self._settings)
        ]
        distance, description = min(near_misses, default=(_MAX_NEAR_MISS_LINES + 1, ""))
        return MissExplanation("wrong_lines", description) if distance <= _MAX_NEAR_MISS_LINES else None

    def _explain_issue_miss(
        self, label: Expected, window: tuple[int, int], findings: list[NormalizedFinding]
    ) -> MissExplanation | None:
        nearest = min(findings, key=lambda finding: _measure_distance(window, finding))
        distance, description = _measure_distance(window, nearest)
        if distance > _MAX_NEAR_MISS_LINES:
            return None
        if self._settings.only_in_diff and is_outside_diff(nearest.file, nearest.line_range, self._case.visible):
            return _FILTERED_COMMENT
        match classify_proximity(label, nearest, self._settings):
            case "window":
                return MissExplanation("not_described", "the comment there does not describe it")
            case "elsewhere":
                return MissExplanation("wrong_lines", description)
            case _:
                text = f"the nearest comment does not describe it closely enough: {description}"
                return MissExplanation("not_described", text)


_FILTERED_COMMENT = MissExplanation("comment_outside_diff", "the comment there lies outside the diff")


def _measure_distance(window: tuple[int, int], finding: NormalizedFinding) -> tuple[int, str]:
    """Return the distance in lines from `window` to `finding`, and its description."""
    if finding.line_range is None:
        return _MAX_NEAR_MISS_LINES, "the comment on this file gives no line"
    start_line, end_line = finding.line_range
    distance = compute_line_distance(window, finding.line_range)
    if distance <= 0:
        return 0, f"the comment spans too much: lines {start_line} to {end_line}"
    return distance, f"{distance} {'line' if distance == 1 else 'lines'} off, at line {start_line}"
