"""goldgate run."""

from pathlib import Path
from typing import Annotated

from typer import Option

from goldgate.cli._options import BaselinesOption, ConfigOption, CorpusOption, OutOption, TenantsOption
from goldgate.cli._progress import exit_with_report, show_progress
from goldgate.cli._trial_options import FleetOption, NoCacheOption, RedisUrlOption, resolve_redis_url
from goldgate.project import open_project, open_project_for_run
from goldgate.runner import RunOptions, run_project
lazy from goldgate.experiments import suggest_bisection
lazy from goldgate.project import ReviewerOverrides, get_run_path
lazy from goldgate.reports import render_partial_run_cases
lazy from goldgate.runner import detach_run, estimate_run
lazy from goldgate_worker.store import RunStore


def command(
    tenant: TenantsOption = None,
    case: Annotated[
        list[str] | None, Option(metavar="TENANT/CASE", help="Run only this case, as a partial run. Repeatable.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Run only the cases with this tag, as a partial run. Repeatable."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="PROVIDER:NAME", help="With --live: use this model instead of the configured one.")
    ] = None,
    prompt: Annotated[
        Path | None, Option(metavar="FILE", help="With --live: use this prompt instead of the configured one.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Name the run. A name works wherever an id does.")
    ] = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    baselines: BaselinesOption = None,
    out: OutOption = None,
    live: Annotated[
        bool, Option("--live", help="Call the configured reviewer instead of replaying mock.json.")
    ] = False,
    update_baseline: Annotated[bool, Option("--update-baseline", help="Accept this run as the baseline.")] = False,
    extend_baseline: Annotated[
        bool, Option("--extend-baseline", help="Record only the cases and trials that the baseline lacks.")
    ] = False,
    reset_reference: Annotated[
        bool, Option("--reset-reference", help="With --update-baseline: gate against this run, even if it is worse.")
    ] = False,
    allow_weak_baseline: Annotated[
        bool, Option("--allow-weak-baseline", help="Record a baseline even if the reviewer was silent or unusable.")
    ] = False,
    record: Annotated[bool, Option("--record", help="Save the live answers as mock.json.")] = False,
    redis: RedisUrlOption = None,
    fleet: FleetOption = False,
    repeats: Annotated[int | None, Option(metavar="N", help="Exactly this many trials per case.")] = None,
    margin: Annotated[
        float | None, Option(metavar="POINTS", help="Stop as soon as a drop of this size is ruled out.")
    ] = None,
    no_cache: NoCacheOption = False,
    batch: Annotated[
        bool, Option("--batch", help="Use the providers' batch APIs: half the price, but each can take a day.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Continue an unfinished run of the same command.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, tokens, cost and time; call nothing.")] = False,
    detach: Annotated[bool, Option("--detach", help="With --redis: queue the run, print its id and exit.")] = False,
    opik: Annotated[bool, Option("--opik", help="Export the corpus and the run to Opik.")] = False,
) -> None:
    """Review every case, score the findings and gate them against the baselines.

    Exits 0 on a pass, 1 on a regression, 2 on bad input or no baseline, 3 when incomplete and 130 when interrupted.
    """
    project = (open_project if dry_run else open_project_for_run)(config, corpus, baselines, out)
    redis = resolve_redis_url(redis, fleet)
    options = RunOptions(
        tenants=tenant or (),
        cases=case or (),
        tags=tag or (),
        overrides=None if model is None and prompt is None else ReviewerOverrides(model=model, prompt_file=prompt),
        name=name,
        live=live,
        update_baseline=update_baseline,
        extend_baseline=extend_baseline,
        reset_reference=reset_reference,
        allow_weak_baseline=allow_weak_baseline,
        record=record,
        repeats=repeats,
        margin=margin,
        cache=not no_cache,
        batch=batch,
    )
    project = project.apply_overrides(options.overrides)
    with show_progress() as progress:
        if dry_run:
            print(estimate_run(project, options, redis))
            return
        if detach:
            print(detach_run(project, options, progress, redis, resume=resume))
            return
        report = run_project(project, options, progress, redis=redis, resume=resume, opik=opik)
    if report.partial:
        with RunStore.open(get_run_path(project, report.run_id)) as store:
            for case_text in render_partial_run_cases(store):
                print(case_text, end="\n\n")
    has_failed_live = report.verdict == "regression" and report.mode == "live"
    exit_with_report(report, project.output_directory, suggest_bisection(project, report) if has_failed_live else None)
