"""Selection of the run to execute: an unfinished run that matches the request, or a new one."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from goldgate.project import Project, ensure_runs_directory, get_run_path, list_stored_runs, open_existing_runs
from goldgate.runner.options import RunOptions
from goldgate.runner.plan import plan_run
from goldgate_worker.domain import Manifest, Progress
from goldgate_worker.gate import defer_later_batches, find_differing_flags, find_differing_inputs, is_sequential
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, ScratchDirectory, format_truncated_list

MAX_RESUME_CANDIDATES = 20
"""The maximum number of unfinished runs, newest first, to compare with the request."""
_MAX_LISTED_OPTIONS = 10


@contextmanager
def plan_or_resume_run(
    project: Project, options: RunOptions, progress: Progress, *, resume: bool, on_fleet: bool
) -> Iterator[RunStore]:
    """Open the run to execute. A local run stays locked against other processes until the context exits."""
    path, is_new = _select_run(project, options, progress) if resume else (plan_run(project, options), True)
    with ExitStack() as stack:
        lock_stack = stack.enter_context(ExitStack())
        lock_stack.enter_context(lock_run(path))
        store = stack.enter_context(RunStore.open(path))
        if not on_fleet and store.get_meta("on_fleet") and not store.get_verdict():
            raise InputError(
                f"run {path.stem} may still be running on a fleet; resume it with --redis, or omit --resume"
            )
        store.set_meta("on_fleet", "yes" if on_fleet else "")
        if not is_new:
            _reopen_run(project, store, progress)
        elif not options.batch or store.manifest.gate.margin:
            # With --batch each round can take hours, so only a margin justifies dividing the first one.
            defer_later_batches(store)
        if on_fleet:
            # The fleet executes each trial once, however many producers monitor the run.
            lock_stack.close()
        yield store
        is_finalized = store.get_meta("concluded")
    # Deleting a lock file lets two processes hold it at once, which is harmless only when no trial is left.
    if is_finalized:
        path.with_suffix(".lock").unlink(missing_ok=True)


@contextmanager
def lock_run(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_suffix(".lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"run {path.stem} is still running in another process; wait for it, or stop it") from None
    try:
        yield
    finally:
        lock.release()


def _select_run(project: Project, options: RunOptions, progress: Progress) -> tuple[Path, bool]:
    """Plan the request again, and return the newest unfinished run with the same plan, or else the new one."""
    candidates = list(_find_unfinished_runs(project, options))
    if not candidates:
        progress.notice("There is no unfinished run to resume, so this is a new one.")
        return plan_run(project, options), True
    newest_manifest = candidates[0][1]
    # A live run tests more than a replay does, so --live may be omitted.
    options = replace(options, live=newest_manifest.mode == "live")
    with ScratchDirectory(".resume-", ensure_runs_directory(project)) as directory:
        new_path = plan_run(project, options, directory=directory)
        with RunStore.open(new_path) as requested_store:
            differences = []
            for path, manifest in candidates:
                if manifest.mode == newest_manifest.mode and not any(
                    find_differing_flags(manifest, requested_store.manifest)
                ):
                    with RunStore.open(path) as candidate_store:
                        differences.append(list(find_differing_inputs(candidate_store, requested_store)))
                    if not differences[-1]:
                        return path, False
            if differing_flags := list(find_differing_flags(newest_manifest, requested_store.manifest)):
                raise InputError(
                    f"run {newest_manifest.run_id} was started with another choice of {' and '.join(differing_flags)};"
                    f" resume it with `{_format_command(newest_manifest)}`, or omit --resume"
                )
        changed_inputs = format_truncated_list(differences[0], 3)
        progress.notice(f"Since run {newest_manifest.run_id} began, {changed_inputs} changed, so this is a new run.")
        return new_path.replace(get_run_path(project, new_path.stem)), True


def _find_unfinished_runs(project: Project, options: RunOptions) -> Iterator[tuple[Path, Manifest]]:
    """Yield the runs since the last finalized one, newest first. Skip those of rescoring and of experiments."""
    candidate_count = 0
    for store in open_existing_runs(list_stored_runs(project)):
        manifest, is_finalized = store.manifest, store.get_meta("concluded")
        if manifest.rescores or manifest.experiment_id or (options.live and manifest.mode != "live"):
            continue
        if is_finalized and manifest.is_exploratory and not (options.is_partial or options.overrides):
            # Trying one case or another prompt does not supersede an interrupted run of the whole project.
            continue
        if is_finalized or (candidate_count := candidate_count + 1) > MAX_RESUME_CANDIDATES:
            return
        yield store.path, manifest


def _reopen_run(project: Project, store: RunStore, progress: Progress) -> None:
    # Apply the current limits and prices: a higher budget or a lower rate is often what lets the run continue.
    update = {"limits": project.config.limits, "prices": project.config.prices}
    store.set_manifest(store.manifest.model_copy(update=update))
    store.reset_errored_trials()
    ended, planned = store.get_progress()
    progress.notice(f"Resuming run {store.manifest.run_id}: {ended:,} of {planned:,} trials done.")


def _format_command(manifest: Manifest) -> str:
    flags = {
        "--live": manifest.mode == "live",
        "--update-baseline": manifest.updates_baseline and not manifest.extends_baseline,
        "--extend-baseline": manifest.extends_baseline,
        "--reset-reference": manifest.resets_reference,
        "--record": manifest.records_mocks,
        f"--repeats {manifest.repeats}": manifest.repeats,
        f"--margin {manifest.gate.margin or 0:g}": manifest.gate.margin and is_sequential(manifest),
    }
    options = [*manifest.variant_options.items(), *([("--name", manifest.name)] if manifest.name else [])]
    if selection := manifest.selection:
        options += [*(("--tag", tag) for tag in selection.tags), *(("--case", case) for case in selection.cases)]
    options += (("--tenant", tenant) for tenant in manifest.tenants)
    option_texts = [
        *map(shlex.join, options[:_MAX_LISTED_OPTIONS]),
        *(["..."] if options[_MAX_LISTED_OPTIONS:] else []),
    ]
    return " ".join(["goldgate run", *(flag for flag, is_set in flags.items() if is_set), *option_texts, "--resume"])
