"""goldgate experiment."""

import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from goldgate.cli._options import BaselinesOption, ConfigOption, CorpusOption, JsonOption, OutOption, TenantsOption
from goldgate.cli._progress import show_progress
from goldgate.cli._trial_options import FleetOption, LiveOption, NoCacheOption, RedisUrlOption, resolve_redis_url
from goldgate.project import open_project
lazy from goldgate.experiments import (
    EXPERIMENT_PAGE_NAME,
    EvaluationOptions,
    ExperimentOptions,
    estimate_experiment,
    execute_experiment,
    print_experiment,
    print_experiment_forecast,
)


def command(
    model: Annotated[
        list[str] | None, Option(metavar="PROVIDER:NAME", help="A model to try with each prompt. Repeatable.")
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(metavar="FILE", help="A prompt to try with each model. Repeatable.")
    ] = None,
    variants: Annotated[Path | None, Option(metavar="FILE", help="Named variants, instead of a grid.")] = None,
    tenant: TenantsOption = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Only the cases with this tag. Repeatable.")
    ] = None,
    max_reviews: Annotated[
        int | None, Option(metavar="N", help="The most trials of all variants together. More can break a tie.")
    ] = None,
    margin: Annotated[
        float | None, Option(metavar="POINTS", help="A cheaper variant is no worse only if this deficit is ruled out.")
    ] = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    baselines: BaselinesOption = None,
    out: OutOption = None,
    redis: RedisUrlOption = None,
    fleet: FleetOption = False,
    no_cache: NoCacheOption = False,
    resume: Annotated[bool, Option("--resume", help="Continue the last experiment, if it is unfinished.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate reviews, tokens and cost; call nothing.")] = False,
    live: LiveOption = True,
    as_json: JsonOption = False,
) -> None:
    """Find the best of several models, prompts or variants, and the cheapest that is no worse. This calls the reviewer.

    Exits 0 with a result, even a tie, 2 on bad input, 3 when incomplete and 130 when interrupted.
    """
    project = open_project(config, corpus, baselines, out)
    redis = resolve_redis_url(redis, fleet)
    options = ExperimentOptions(
        models=model or (),
        prompts=prompt or (),
        variants=variants,
        max_reviews=max_reviews,
        margin=margin,
        evaluation=EvaluationOptions(
            tenants=tenant or (), tags=tag or (), cache=not no_cache, redis=redis, resume=resume
        ),
    )
    with show_progress() as progress:
        if dry_run:
            forecast = estimate_experiment(project, options)
            if as_json:
                print(forecast.model_dump_json(indent=2))
            else:
                print_experiment_forecast(forecast)
            return
        result = execute_experiment(project, options, progress)
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print_experiment(result)
        print(f"Report: {os.path.relpath(project.output_directory / EXPERIMENT_PAGE_NAME)}")
    raise Exit(result.exit_code)
