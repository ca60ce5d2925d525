"""The findings of everything that a reviewer posted on a pull request."""

from dataclasses import dataclass, field
from typing import NamedTuple

from goldgate_worker.domain import MAX_FINDINGS, Finding
from goldgate_worker.reviewers.formats.common import build_finding
from goldgate_worker.reviewers.summaries.classification import CommentKind, classify_comment
from goldgate_worker.reviewers.summaries.document import parse_document
from goldgate_worker.reviewers.summaries.duplicates import merge_findings
from goldgate_worker.reviewers.summaries.extraction import extract_findings
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.util import UnusableReplyError

MAX_SUMMARY_CHARACTERS = 1_000_000
"""The limit on the total length of a review's comments that name no file. It is GitLab's limit for one note."""


@dataclass(slots=True)
class PostedReview:
    comments: list[Finding]
    """Line comments and conversation comments, in their last form."""
    review_bodies: list[Finding] = field(default_factory=list)
    """The bodies of reviews that have line comments."""
    reports: list[str] = field(default_factory=list)
    """Texts that are never a finding as a whole: approvals and the output of check runs."""
    annotations: list[Finding] = field(default_factory=list)
    failure: str | None = None
    """A failure that the reviewer reported outside its comments."""


class ReviewOutcome(NamedTuple):
    findings: list[Finding]
    has_summary: bool
    failure: str | None
    """The reviewer's own report that it could not review, not yet redacted."""


def read_review(posted: PostedReview, paths: PathIndex, *, counts_summaries: bool = False) -> ReviewOutcome:
    """Return the line comments, annotations and findings inside summaries, with each finding once.

    A conversation comment that cites no location is one finding, unless it is a summary or a progress message.
    `counts_summaries` removes that exception. Raises UnusableReplyError if the review exceeds a size limit.
    """
    # Each text is paired with the classifications under which it is a finding as a whole.
    summary_kinds = {*CommentKind} - {CommentKind.FAILURE} if counts_summaries else set()
    texts: list[tuple[Finding, set[CommentKind]]] = [
        *((comment, {CommentKind.FINDING, *summary_kinds}) for comment in posted.comments if not comment.file),
        *((body, summary_kinds) for body in posted.review_bodies),
        *((build_finding(report, None, None, None), set()) for report in posted.reports if report.strip()),
    ]
    if sum(len(comment.detail) for comment, _ in texts) > MAX_SUMMARY_CHARACTERS:
        raise UnusableReplyError(
            f"the comments that name no file exceed the limit of {MAX_SUMMARY_CHARACTERS:,} characters"
        )
    _check_finding_count(len(texts))
    sources, unlocated, has_summary, failure = [posted.annotations], [], False, posted.failure
    for comment, counted_kinds in texts:
        document = parse_document(comment.detail)
        if findings := extract_findings(document, paths):
            sources.append(findings)
            continue
        kind = classify_comment(comment.detail, document)
        if kind in counted_kinds:
            unlocated.append(comment)
        if kind == CommentKind.FAILURE:
            failure = failure or comment.detail
        has_summary |= kind in (CommentKind.SUMMARY, CommentKind.FINDING)
    findings = [*merge_findings([comment for comment in posted.comments if comment.file], sources), *unlocated]
    _check_finding_count(len(findings))
    return ReviewOutcome(findings, has_summary, failure)


def _check_finding_count(count: int) -> None:
    if count > MAX_FINDINGS:
        raise UnusableReplyError(f"the review exceeds the limit of {MAX_FINDINGS:,} findings")
