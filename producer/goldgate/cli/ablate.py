"""goldgate ablate."""

from typing import Annotated

from typer import Exit, Option

from goldgate.cli._options import ConfigOption, CorpusOption, JsonOption, TenantsOption
from goldgate.cli._progress import show_progress
from goldgate.cli._trial_options import FleetOption, LiveOption, NoCacheOption, RedisUrlOption, resolve_redis_url
from goldgate.project import open_project
lazy from goldgate.experiments import EvaluationOptions, ablate_project, format_ablation


def command(
    rule: Annotated[list[str] | None, Option(metavar="NAME", help="Test only this rule. Repeatable.")] = None,
    tenant: TenantsOption = None,
    case: Annotated[list[str] | None, Option(metavar="TENANT/CASE", help="Use only this case. Repeatable.")] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Use only the cases with this tag. Repeatable.")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Exactly this many trials per case, with and without each rule.")
    ] = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    redis: RedisUrlOption = None,
    fleet: FleetOption = False,
    no_cache: NoCacheOption = False,
    resume: Annotated[bool, Option("--resume", help="Continue an unfinished ablation.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, tokens, cost and time; call nothing.")] = False,
    as_json: JsonOption = False,
    live: LiveOption = True,
) -> None:
    """Measure what each rule is worth, by calling the reviewer with and without it.

    Exits 0 when every rule was measured, 2 on bad input, 3 when incomplete and 130 when interrupted.
    """
    options = EvaluationOptions(
        tenants=tenant or (),
        cases=case or (),
        tags=tag or (),
        cache=not no_cache,
        redis=resolve_redis_url(redis, fleet),
        resume=resume,
        is_dry_run=dry_run,
    )
    with show_progress() as progress:
        ablation = ablate_project(
            open_project(config, corpus), options, progress, rule_names=rule or (), repeats=repeats
        )
    print(ablation.model_dump_json(indent=2) if as_json else format_ablation(ablation))
    raise Exit(ablation.exit_code)
