"""goldgate mine."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from goldgate.authoring import (
    BugVerifier,
    MiningOptions,
    MiningStrategy,
    MiningSummary,
    ProposalOutcome,
    mine_repository,
)
from goldgate.cli._options import ConfigOption, CorpusOption
from goldgate.cli._progress import show_progress
from goldgate.project import open_project
from goldgate_worker.domain import EXIT_CODES
from goldgate_worker.util import InputError, format_count, to_single_line
lazy from goldgate.reports import format_usd

_DEFAULTS = MiningOptions()
_STRATEGY_DESCRIPTIONS: dict[MiningStrategy, str] = {
    "original": "Strategy original: each bug case is the commit that introduced the bug.",
    "reverse": "Strategy reverse: each bug case is a reversed fix, with the tag `easier`.",
}


def command(
    repo: Annotated[Path, Argument(help="A local git repository. It is only read.")],
    tenant: Annotated[str, Option(help="The tenant that gets the cases.")],
    corpus: CorpusOption = None,
    config: ConfigOption = None,
    strategy: Annotated[
        MiningStrategy | None,
        Option(
            help="original: the commit that introduced each bug. reverse: each fix reversed, which is easier.",
            show_default="original, if it yields enough cases",
        ),
    ] = None,
    model: Annotated[
        str | None, Option(help="The model that drafts the labels.", show_default="the tenant's model judge, if any")
    ] = None,
    no_model: Annotated[bool, Option("--no-model", help="Draft the labels from commit messages only.")] = False,
    keep_vague: Annotated[
        bool, Option("--keep-vague", help="Without a model, keep fixes whose message does not say what goes wrong.")
    ] = False,
    revision: Annotated[str, Option(help="The branch or commit whose history is read.")] = _DEFAULTS.revision,
    max_commits: Annotated[
        int, Option(min=1, max=10**6, help="The maximum number of commits to read.")
    ] = _DEFAULTS.max_commits,
    limit: Annotated[int, Option(min=0, max=10**6, help="The maximum number of bug cases.")] = _DEFAULTS.max_bugs,
    controls: Annotated[
        int | None,
        Option(min=0, max=10**6, help="The maximum number of clean controls.", show_default="one for three bugs"),
    ] = None,
    reference: Annotated[str | None, Option(metavar="URL", help="Refer to this repository; copy no files.")] = None,
    test_command: Annotated[
        str | None, Option(help="Keep a bug only if this shell command passes with its fix and fails without.")
    ] = None,
    test_timeout: Annotated[float, Option(min=0.1, help="The timeout of one run of --test-command, in seconds.")] = 300,
) -> None:
    """Turn a repository's bug fixes into draft cases, and its changes without a later fix into clean controls."""
    if model and no_model:
        raise InputError("--model and --no-model cannot be combined")
    options = MiningOptions(
        strategy=strategy,
        model=model,
        uses_model=not no_model,
        keeps_vague_fixes=keep_vague,
        revision=revision,
        max_commits=max_commits,
        max_bugs=limit,
        max_controls=controls,
        reference_url=reference,
        bug_verifier=BugVerifier(test_command, test_timeout) if test_command else None,
    )
    with show_progress("The cases written so far are kept.", unit="fixes traced") as progress:

        def print_outcome(outcome: ProposalOutcome) -> None:
            progress.clear()
            print(_format_outcome(outcome), flush=True)

        summary = mine_repository(open_project(config, corpus), repo, tenant, options, print_outcome, progress)
    _print_summary(summary, tenant)
    if summary.model_error:
        cause = to_single_line(summary.model_error, 500)
        print(f"error: {summary.model} stopped drafting labels: {cause}", file=sys.stderr)
        print("Repeat the command to continue, or pass --no-model.", file=sys.stderr)
        raise Exit(EXIT_CODES["incomplete"])


def _print_summary(summary: MiningSummary, tenant: str) -> None:
    cases_text = f"{format_count(summary.bug_count, 'bug')} and {format_count(summary.control_count, 'clean control')}"
    existing_note = f"; {summary.existing_count:,} of them were there already" if summary.existing_count else ""
    print(f"Mined {cases_text} from {format_count(summary.commit_count, 'commit')}{existing_note}.")
    if summary.bug_count:
        print(_STRATEGY_DESCRIPTIONS[summary.strategy])
    if summary.usage.calls:
        cost = "" if summary.usage.cost_usd is None else f", {format_usd(summary.usage.cost_usd)}"
        print(f"{summary.model} drafted the labels: {format_count(summary.usage.calls, 'call')}{cost}.")
    for note in summary.notes:
        print(f"note: {note}")
    if summary.bug_count + summary.control_count > summary.existing_count:
        print(f"New cases are drafts: check each case.yaml, then `goldgate case accept {tenant}/CASE` or `reject`.")
        print("Their mock.json is empty until `goldgate run --live --record` fills it.")


def _format_outcome(outcome: ProposalOutcome) -> str:
    proposal, reason = outcome
    subject = (proposal.bugs[0].fix if proposal.bugs else proposal.commit).subject
    return (
        f"{proposal.name:<16}  {to_single_line(f'left out: {reason}', 300) if reason else to_single_line(subject, 90)}"
    )
