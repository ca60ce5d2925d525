"""goldgate case new, import, list, promote, accept and reject."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from goldgate.cli._options import ConfigOption, CorpusOption, JsonOption, TenantsOption
from goldgate.project import format_command, open_project, open_run_project
from goldgate_worker.config import FindingsFormat, ForgeName
from goldgate_worker.util import align_columns, format_count, format_truncated_list, to_single_line
lazy from goldgate.authoring import (
    REJECTED_DIRECTORY_NAME,
    CaseFilter,
    CommitRangeOptions,
    PullImportOptions,
    PullImportSummary,
    ResolutionRates,
    accept_drafts,
    create_case_from_range,
    format_label,
    import_pull_requests,
    list_cases,
    list_unlabelled_findings,
    promote_finding,
    reject_drafts,
)
lazy from goldgate.cli._progress import show_progress

command = Typer(help="Create, import and list cases, promote a finding to a label, or accept or reject drafts.")

_OUTCOME_DESCRIPTIONS = {
    "expected": "expected",
    "false_positives": "false positive",
    "undecided": "undecided",
    "chatter": "chatter",
    "absent_code": "on code that the reviewed head does not have",
    "missing_commit": "on a commit that the repository does not have",
}

ReferenceOption = Annotated[str | None, Option(metavar="URL", help="Refer to this repository; copy no files.")]
AcceptUnclearOption = Annotated[bool, Option("--accept-unclear", help="Make undecided comments expected findings.")]
CaseArgument = Annotated[str, Argument(metavar="TENANT/CASE")]


@command.command("new")
def create_case(
    case: CaseArgument,
    commits: Annotated[str, Argument(metavar="RANGE", help="BASE..HEAD as it was reviewed, or one commit.")],
    repo: Annotated[Path, Option(help="The git repository.")] = Path(),
    comments: Annotated[Path | None, Option(help="The pull request's comments, as its forge exports them.")] = None,
    format: Annotated[
        FindingsFormat, Option(metavar="NAME", help="The format of --comments: github, gitlab, azure...")
    ] = "github",
    title: Annotated[str | None, Option(help="The title.", show_default="the first commit's subject")] = None,
    merged: Annotated[
        str | None, Option(metavar="REV", help="The pull request's last head, to see which comments led to a change.")
    ] = None,
    accept_unclear: AcceptUnclearOption = False,
    reference: ReferenceOption = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Write a draft case from a git range, with labels from exported comments."""
    options = CommitRangeOptions(
        repository=repo,
        commit_range=commits,
        comments_file=comments,
        comments_format=format,
        merged_revision=merged,
        accepts_unclear=accept_unclear,
        title=title,
        reference_url=reference,
    )
    project = open_project(config, corpus)
    review = create_case_from_range(project, case, options)
    for key, labels in review.lists.items():
        for label in labels:
            print(f"  {_OUTCOME_DESCRIPTIONS[key]}: {format_label(label)}")
    if comments:
        print(_format_outcomes(review.count_outcomes()))
    findings_text = format_count(len(review.lists["expected"]), "expected finding")
    if review.lists["undecided"]:
        print(f"Wrote the draft {case} with {findings_text}. Decide the rest with: {format_command(project, 'triage')}")
        return
    findings_text = findings_text if review.lists["expected"] else "no findings, as a clean control"
    accept_command = format_command(project, "case", "accept", case)
    print(f"Wrote the draft {case} with {findings_text}. Check its case.yaml, then: {accept_command}")


@command.command("import")
def import_cases(
    tenant: Annotated[str, Option(help="The tenant that gets the cases.")],
    forge: Annotated[ForgeName, Option(help="The kind of forge.")],
    repository: Annotated[str, Option(metavar="NAME", help="OWNER/REPO, GROUP/PROJECT or PROJECT/REPO.")],
    repo: Annotated[Path, Option(help="A local clone of the repository.")] = Path(),
    api_url: Annotated[
        str | None, Option(metavar="URL", help="The root of the API; for Azure DevOps, the organization.")
    ] = None,
    token_env: Annotated[str | None, Option(metavar="NAME", help="The environment variable with the token.")] = None,
    since: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="Only those merged since this day (UTC).")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the N most recent pull requests.")] = None,
    remote: Annotated[str, Option(help="The clone's remote from which missing commits are fetched.")] = "origin",
    no_fetch: Annotated[bool, Option("--no-fetch", help="Fetch no commits.")] = False,
    bot: Annotated[
        list[str] | None, Option(metavar="NAME", help="The account whose resolution rate to print; may be repeated.")
    ] = None,
    rule_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Its first group is the rule that a bot's comment names.")
    ] = None,
    accept_unclear: AcceptUnclearOption = False,
    reference: ReferenceOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Write a draft case for each merged pull request, labelled by what became of its review comments."""
    options = PullImportOptions(
        tenant=tenant,
        clone=repo,
        forge=forge,
        repository_name=repository,
        api_url=api_url,
        token_variable=token_env,
        since=since and since.replace(tzinfo=UTC),
        limit=limit,
        remote=None if no_fetch else remote,
        reference_url=reference,
        accepts_unclear=accept_unclear,
        bot_names=tuple(bot or ()),
        rule_pattern=rule_pattern,
    )
    project = open_project(config, corpus)
    with show_progress("The cases written so far are kept; repeat the command to resume.", "pull requests") as progress:
        summary = import_pull_requests(project, options, progress)
    if as_json:
        print(summary.model_dump_json(indent=2))
        return
    _print_import_summary(summary, tenant)
    if summary.imported:
        print(f"\nReview the drafts with: {format_command(project, 'triage')}")


@command.command("list")
def list_corpus_cases(
    tenant: TenantsOption = None,
    tag: Annotated[list[str] | None, Option(help="Only cases with one of these tags; may be repeated.")] = None,
    draft: Annotated[bool | None, Option("--draft/--accepted", help="Only drafts, or only accepted cases.")] = None,
    clean: Annotated[
        bool | None, Option("--clean/--with-findings", help="Only clean controls, or only the other cases.")
    ] = None,
    undecided: Annotated[bool, Option("--undecided", help="Only cases with comments that await triage.")] = False,
    category: Annotated[str | None, Option(help="Only cases with an expected finding of this category.")] = None,
    severity: Annotated[str | None, Option(help="Only cases with an expected finding of this severity.")] = None,
    search: Annotated[
        str | None, Option(metavar="TEXT", help="Only cases with this in their name, title, origin or labels.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """List the corpus's cases that pass all the filters."""
    case_filter = CaseFilter(
        tags=tag or (),
        is_draft=draft,
        is_clean=clean,
        has_undecided=undecided,
        category=category,
        severity=severity,
        text=search,
    )
    cases = list_cases(open_project(config, corpus), tenant or (), case_filter)
    if as_json:
        print(json.dumps([case._asdict() for case in cases], indent=2))
        return
    rows = [
        (
            case.case,
            "draft" if case.draft else "accepted",
            *map(str, case.get_counts()),
            ",".join(case.tags),
            case.title,
        )
        for case in cases
    ]
    if rows:
        _print_table(("case", "status", "expected", "acceptable", "false pos.", "undecided", "tags", "title"), rows)
    print(f"{format_count(len(cases), 'case')}, {format_count(sum(case.draft for case in cases), 'draft')}.")


@command.command("promote")
def promote_case_finding(
    case: CaseArgument,
    number: Annotated[int | None, Argument(help="The finding's number. Omit it to list them.")] = None,
    acceptable: Annotated[bool, Option("--acceptable", help="Count it as neither tp nor fp.")] = False,
    run: Annotated[str, Option(help="A stored run: its id, latest or previous.")] = "latest",
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Turn a finding that matched no label into an expected or an acceptable one."""
    project, run_path = open_run_project(config, corpus, run)
    assert run_path is not None
    if number is not None:
        promotion = promote_finding(project, case, run_path, number, "acceptable" if acceptable else "expected")
        print(f"Now {'acceptable' if acceptable else 'expected'} in {case}: {format_label(promotion.label)}")
        print(f"Wrote {os.path.relpath(promotion.file)}")
        if promotion.warning:
            print(f"warning: {promotion.warning}", file=sys.stderr)
        return
    candidates = list_unlabelled_findings(project, case, run_path)
    for index, candidate in enumerate(candidates, 1):
        print(f"{index}. {'(ruled valid) ' if candidate.is_valid else ''}{format_label(candidate.label)}")
    next_command = format_command(
        project, "case", "promote", case, "NUMBER", *(["--run", run] if run != "latest" else [])
    )
    print(f"Promote one with: {next_command}" if candidates else f"That run has no noise on {case}.")


@command.command("accept")
def accept_cases(
    cases: Annotated[list[str] | None, Argument(metavar="[TENANT/CASE]...")] = None,
    tenant: Annotated[list[str] | None, Option(help="Accept every draft of this tenant; may be repeated.")] = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Mark draft cases as reviewed."""
    accepted = accept_drafts(open_project(config, corpus), cases or (), tenant or ())
    print(f"Accepted {format_count(len(accepted), 'draft')}.")


@command.command("reject")
def reject_cases(
    cases: Annotated[list[str], Argument(metavar="TENANT/CASE...")],
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Remove draft cases from the corpus, so that `goldgate mine` does not propose them again."""
    rejected = reject_drafts(open_project(config, corpus), cases)
    print(
        f"Rejected {format_count(len(rejected), 'draft')}."
        f" To undo that, move a case back out of its tenant's {REJECTED_DIRECTORY_NAME}/."
    )


def _format_outcomes(counts: Mapping[str, int]) -> str:
    parts = [f"{counts[key]:,} {description}" for key, description in _OUTCOME_DESCRIPTIONS.items() if counts.get(key)]
    return f"Comments: {', '.join(parts) or 'none'}."


def _print_import_summary(summary: PullImportSummary, tenant: str) -> None:
    print(
        f"Imported {format_count(len(summary.imported), 'pull request')} as drafts of {tenant};"
        f" {summary.existing:,} had a case already."
    )
    if summary.imported:
        print(_format_outcomes(summary.comments))
    for reason in dict.fromkeys(summary.skipped.values()):
        numbers = [f"#{number}" for number, cause in summary.skipped.items() if cause == reason]
        print(f"Skipped {format_truncated_list(numbers)}: {to_single_line(reason, 300)}")
    _print_resolution_rates(summary.resolution)


def _print_resolution_rates(rates: ResolutionRates) -> None:
    if rates.total.rate is None:
        print("No resolution rate: no review comment is by a bot. Name your reviewer's account with --bot.")
        return
    print(
        f"\nResolution rate: {rates.total.rate:.0%}. Authors acted on {rates.total.acted_on:,} of"
        f" {format_count(rates.total.comments, 'comment')} by {to_single_line(format_truncated_list([*rates.by_bot]))}."
    )
    for heading, groups in (("bot", rates.by_bot), ("week of", rates.by_week), ("rule", rates.by_rule)):
        if heading != "bot" or len(groups) > 1:
            rows = [
                (name, f"{rate.comments:,}", f"{rate.acted_on:,}", f"{rate.dismissed:,}", f"{rate.rate:.0%}")
                for name, rate in groups.items()
            ]
            print()
            _print_table((heading, "comments", "acted on", "dismissed", "rate"), rows)


def _print_table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    """Print one line for each row, without wrapping, so that the output can be filtered by line."""
    lines = [[to_single_line(cell, 170) for cell in row] for row in (headings, *rows)]
    for line in align_columns(lines, len(headings)):
        print(line)
