"""The Python API equivalents of `goldgate bisect` and `goldgate ablate`."""

from goldgate.api.arguments import Names, to_name_list, to_selector_list
from goldgate.api.threads import allow_running_loop, make_awaitable
from goldgate.project import PathLike, open_project
from goldgate_worker.domain import Progress
lazy from goldgate.experiments import (
    Ablation,
    Bisection,
    BisectionOptions,
    EvaluationOptions,
    ablate_project,
    bisect_project,
)


@allow_running_loop
def bisect(
    *,
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    baselines: PathLike | None = None,
    out: PathLike | None = None,
    tenants: Names = (),
    keep: Names = (),
    max_reviews: int | None = None,
    cache: bool = True,
    redis: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Bisection:
    """Name the edits since the baseline that made the last live gate fail. This calls the reviewer.

    Each argument is the option of `goldgate bisect` with that name.

    Raises:
        InputError: The project or an argument is invalid.
    """
    options = BisectionOptions(
        tenants=to_name_list(tenants),
        keep=to_name_list(keep),
        max_reviews=max_reviews,
        cache=cache,
        redis=redis,
        is_dry_run=dry_run,
    )
    return bisect_project(open_project(config, corpus, baselines, out), options, progress or Progress())


@allow_running_loop
def ablate(
    *,
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    rules: Names = (),
    tenants: Names = (),
    cases: Names | None = None,
    tags: Names | None = None,
    repeats: int | None = None,
    cache: bool = True,
    redis: str | None = None,
    resume: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Ablation:
    """Measure what each rule is worth. This calls the reviewer.

    Each argument is the option of `goldgate ablate` with that name.

    Raises:
        InputError: The project or an argument is invalid. It is raised before any trial starts.
    """
    options = EvaluationOptions(
        tenants=to_name_list(tenants),
        cases=to_selector_list("cases", cases),
        tags=to_selector_list("tags", tags),
        cache=cache,
        redis=redis,
        resume=resume,
        is_dry_run=dry_run,
    )
    project = open_project(config, corpus)
    return ablate_project(project, options, progress or Progress(), rule_names=to_name_list(rules), repeats=repeats)


bisect_async, ablate_async = make_awaitable(bisect), make_awaitable(ablate)
