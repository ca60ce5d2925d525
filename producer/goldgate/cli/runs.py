"""goldgate runs."""

import asyncio
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from goldgate.cli._fleet import OptionalRedisOption, RedisOption
from goldgate.cli._options import BaselinesOption, ConfigOption, CorpusOption, JsonOption, OutOption
from goldgate.cli._progress import exit_with_report, show_progress
from goldgate.project import PrunePolicy, find_stored_run, open_project, open_project_for_run, prune_project
from goldgate.runner import cancel_run, fetch_run, format_run_table, get_fleet_status, summarize_stored_runs, watch_run
from goldgate_worker.config import parse_duration_s
from goldgate_worker.store import RunStore

command = Typer(help="List, pack and prune runs; watch, cancel or fetch those of a fleet.")

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's name, its id, a prefix of one, or `latest`.")]


@command.command("list")
def list_runs(redis: OptionalRedisOption = None, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the runs in Redis, newest first, or without a Redis URL the project's stored runs."""
    runs, queue_load = (
        asyncio.run(get_fleet_status(redis)) if redis else (list(summarize_stored_runs(open_project(config))), None)
    )
    if as_json:
        run_dicts = [run.model_dump(exclude={"submission"}) for run in runs]
        print(json.dumps({"runs": run_dicts} | (queue_load._asdict() if queue_load else {}), indent=2))
        return
    print(format_run_table(runs) if runs else "There are no runs.")
    if queue_load:
        print(f"\nWorkers listening: {queue_load.workers:,}. Jobs queued or running: {queue_load.depth:,}.")


@command.command("pack")
def pack_run(
    run: RunArgument,
    out: Annotated[Path | None, Option(help="The file to write, or its directory.", show_default="RUN.sqlite")] = None,
    config: ConfigOption = None,
) -> None:
    """Write a stored run, with its diffs and fixtures, as one file that opens anywhere."""
    with RunStore.open(find_stored_run(open_project(config), run)) as store:
        print(store.pack(out or Path()))


def _parse_duration_option(text: str) -> int:
    try:
        return parse_duration_s(text)
    except ValueError as error:
        raise BadParameter(str(error)) from None


@command.command("prune")
def prune_runs(
    keep: Annotated[int | None, Option(min=0, metavar="N", help="Delete all but the newest N finished runs.")] = None,
    older_than: Annotated[
        int | None,
        Option(parser=_parse_duration_option, metavar="AGE", help="Delete the runs older than this, such as 30d."),
    ] = None,
    unfinished: Annotated[bool, Option("--unfinished", help="Also delete interrupted and detached runs.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the runs that would be deleted.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete old stored runs, the content that no run needs, and abandoned temporary files.

    With both --keep and --older-than, a run that either would keep is kept. With neither, no run is deleted.
    """
    if unfinished and keep is None and older_than is None:
        raise BadParameter("--unfinished needs --keep or --older-than")
    result = prune_project(open_project(config), PrunePolicy(keep, older_than, unfinished), is_dry_run=dry_run)
    print(result.model_dump_json(indent=2) if as_json else result.format_summary())
    if not as_json and keep is None and older_than is None and result.kept_count:
        print("To delete runs, pass --keep N or --older-than AGE.")


@command.command("watch")
def watch_fleet_run(
    run: RunArgument,
    redis: RedisOption,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    baselines: BaselinesOption = None,
    out: OutOption = None,
) -> None:
    """Follow a run to its end, then write its reports and exit as `goldgate run` would."""
    with show_progress("The run continues on the fleet.") as progress:
        project = open_project_for_run(config, corpus, baselines, out)
        report = asyncio.run(watch_run(project, redis, run, progress))
    exit_with_report(report, project.output_directory)


@command.command("cancel")
def cancel_fleet_run(run: RunArgument, redis: RedisOption) -> None:
    """Stop a run. Its finished trials can still be fetched, and it can be resumed."""
    status, was_active = asyncio.run(cancel_run(redis, run))
    print(f"Cancelled run {status.run_id}." if was_active else f"Run {status.run_id} had already ended.")


@command.command("fetch")
def fetch_fleet_run(
    run: RunArgument,
    redis: RedisOption,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
    baselines: BaselinesOption = None,
    out: OutOption = None,
) -> None:
    """Download a finished or stopped run to the project, write its reports and exit as `goldgate run` would."""
    with show_progress("The run is still in Redis."):
        project = open_project_for_run(config, corpus, baselines, out)
        report = asyncio.run(fetch_run(project, redis, run))
    exit_with_report(report, project.output_directory)
