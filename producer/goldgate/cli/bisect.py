"""goldgate bisect."""

from typing import Annotated

from typer import Exit, Option

from goldgate.cli._options import BaselinesOption, ConfigOption, CorpusOption, JsonOption, OutOption, TenantsOption
from goldgate.cli._progress import show_progress
from goldgate.cli._trial_options import FleetOption, LiveOption, NoCacheOption, RedisUrlOption, resolve_redis_url
from goldgate.project import open_project
lazy from goldgate.experiments import BisectionOptions, bisect_project, format_bisection


def command(
    tenant: TenantsOption = None,
    keep: Annotated[
        list[str] | None, Option(metavar="NAME", help="Never revert the edits of this name or kind. Repeatable.")
    ] = None,
    max_reviews: Annotated[
        int | None, Option(metavar="N", help="The limit of the search.", show_default="twice the gate's reviews")
    ] = None,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    baselines: BaselinesOption = None,
    out: OutOption = None,
    redis: RedisUrlOption = None,
    fleet: FleetOption = False,
    no_cache: NoCacheOption = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the edits and the maximum cost; call nothing.")] = False,
    as_json: JsonOption = False,
    live: LiveOption = True,
    # The cache continues a repeated search in any case, but an incomplete gate's reason suggests this flag.
    resume: Annotated[bool, Option("--resume", hidden=True)] = False,
) -> None:
    """Name the edits since the baseline that made the last live gate fail, by calling the reviewer without them.

    Exits 0 with any conclusion, 2 on bad input or no baseline, 3 when incomplete and 130 when interrupted.
    """
    options = BisectionOptions(
        tenants=tenant or (),
        keep=keep or (),
        max_reviews=max_reviews,
        cache=not no_cache,
        redis=resolve_redis_url(redis, fleet),
        is_dry_run=dry_run,
    )
    with show_progress("Cached answers are kept; repeat the command to continue.") as progress:
        bisection = bisect_project(open_project(config, corpus, baselines, out), options, progress)
    print(bisection.model_dump_json(indent=2) if as_json else format_bisection(bisection))
    raise Exit(bisection.exit_code)
