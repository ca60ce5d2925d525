"""The operations of `goldgate runs`: list, watch, cancel and fetch the runs in Redis."""

from redis.asyncio import Redis
from redis.exceptions import RedisError

from goldgate.project import Project, get_run_path
from goldgate.runner.finalize import finalize_run
from goldgate.runner.fleet.monitor import RunMonitor, report_fleet_failure
from goldgate_worker.domain import Progress, Report
from goldgate_worker.fleet import (
    QueueLoad,
    RunLostError,
    RunStatus,
    cancel_submitted_run,
    connect_redis,
    describe_redis_error,
    download_run,
    download_snapshot,
    format_redis_address,
    get_queue_load,
    list_run_statuses,
)
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError


async def get_fleet_status(url: str) -> tuple[list[RunStatus], QueueLoad]:
    """Return the status of every run in Redis, and the load of the trial queue."""
    async with connect_redis(url) as redis:
        return await list_run_statuses(redis), await get_queue_load(redis)


async def cancel_run(url: str, reference: str) -> tuple[RunStatus, bool]:
    """Cancel a run. Return its status before the cancellation, and whether it was still active."""
    async with connect_redis(url) as redis:
        run = await _find_run(redis, reference)
        return run, await cancel_submitted_run(redis, run)


async def fetch_run(project: Project, url: str, reference: str) -> Report:
    """Download a finished or stopped run to the project, finalize it and return its report."""
    async with connect_redis(url) as redis:
        run = await _find_run(redis, reference)
        if not run.is_terminal:
            progress_text = f"{run.ended:,} of {run.planned:,} trials done"
            raise InputError(f"run {run.run_id} has not finished ({progress_text}); `goldgate runs watch` waits for it")
        await download_run(redis, run, get_run_path(project, run.run_id))
    with RunStore.open(get_run_path(project, run.run_id)) as store:
        return finalize_run(project, store)


async def watch_run(project: Project, url: str, reference: str, progress: Progress) -> Report:
    """Wait for a run to end while replicating it to the project, then finalize it and return its report."""
    async with connect_redis(url) as redis:
        run = await _find_run(redis, reference)
        if run.state == "uploading":
            raise InputError(
                f"run {run.run_id} is not fully uploaded; if its producer has exited, use `--resume` on that machine"
            )
        await download_snapshot(redis, run, get_run_path(project, run.run_id))
        with RunStore.open(get_run_path(project, run.run_id)) as store:
            try:
                await RunMonitor(redis, store, progress).wait_for_completion()
            except RunLostError as error:
                report_fleet_failure(store, str(error), progress)
            except RedisError as error:
                report_fleet_failure(store, describe_redis_error(redis, error), progress)
            return finalize_run(project, store)


async def _find_run(redis: Redis, reference: str) -> RunStatus:
    """Return the one run that `reference` selects: "latest", a name, a run id or a unique prefix of one."""
    runs = await list_run_statuses(redis)
    if named_run := next((run for run in runs if run.name == reference), None):
        return named_run
    matches = runs[:1] if reference == "latest" else [run for run in runs if run.run_id.startswith(reference)]
    if len(matches) != 1:
        cause = "more than one run that starts with" if matches else "no run"
        raise InputError(f"Redis at {format_redis_address(redis)} has {cause} {reference!r}")
    return matches[0]
