"""The Python API equivalent of `goldgate run`."""

from goldgate.api.arguments import Names, build_overrides, to_name_list, to_selector_list
from goldgate.api.threads import allow_running_loop, make_awaitable
from goldgate.project import PathLike, open_project_for_run
from goldgate.runner import RunOptions, run_project
from goldgate_worker.domain import Progress, Report


@allow_running_loop
def run(
    *,
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    baselines: PathLike | None = None,
    out: PathLike | None = None,
    tenants: Names = (),
    cases: Names | None = None,
    tags: Names | None = None,
    model: str | None = None,
    prompt: PathLike | None = None,
    prompt_text: str | None = None,
    name: str | None = None,
    live: bool = False,
    update_baseline: bool = False,
    extend_baseline: bool = False,
    reset_reference: bool = False,
    allow_weak_baseline: bool = False,
    record: bool = False,
    repeats: int | None = None,
    margin: float | None = None,
    cache: bool = True,
    batch: bool = False,
    redis: str | None = None,
    resume: bool = False,
    opik: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Execute a run of the project, write its reports and return the report.

    Each argument is the option of `goldgate run` with that name. `prompt_text` is a template given as a string.
    `run` blocks, even under a running event loop, and `run_async` is awaitable.

    Raises:
        InputError: The project or an argument is invalid. It is raised before any trial starts.
    """
    project = open_project_for_run(config, corpus, baselines, out)
    options = RunOptions(
        tenants=to_name_list(tenants),
        cases=to_selector_list("cases", cases),
        tags=to_selector_list("tags", tags),
        overrides=build_overrides(model, prompt, prompt_text),
        name=name,
        live=live,
        update_baseline=update_baseline,
        extend_baseline=extend_baseline,
        reset_reference=reset_reference,
        allow_weak_baseline=allow_weak_baseline,
        record=record,
        repeats=repeats,
        margin=margin,
        cache=cache,
        batch=batch,
    )
    return run_project(project, options, progress or Progress(), redis=redis, resume=resume, opik=opik)


run_async = make_awaitable(run)
