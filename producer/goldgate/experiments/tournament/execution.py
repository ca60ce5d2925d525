"""Orchestration of an experiment: preparation, the race, and its reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from goldgate.experiments.evaluator import EvaluationOptions, open_evaluator
from goldgate.experiments.tournament.preparation import prepare_experiment
from goldgate.experiments.tournament.racing import run_race
from goldgate.experiments.tournament.results import ExperimentForecast, ExperimentResult
from goldgate.experiments.tournament.summary import summarize_experiment
from goldgate.experiments.tournament.trial_log import TrialLog
from goldgate.experiments.tournament.variants import VariantSource, build_variants
from goldgate.project import PathLike, Project
from goldgate_worker.domain import Progress
from goldgate_worker.util import InputError, write_atomically
lazy from goldgate.experiments.tournament.forecast import forecast_experiment
lazy from goldgate.experiments.tournament.page import render_page

EXPERIMENT_PAGE_NAME = "experiment.html"
_JSON_NAME = "experiment.json"
_COMMAND = "experiment"


@dataclass(frozen=True, slots=True, kw_only=True)
class ExperimentOptions:
    models: Sequence[str] = ()
    prompts: Sequence[PathLike] = ()
    variants: VariantSource | None = None
    """Named variants, instead of the grid of `models` and `prompts`."""
    max_reviews: int | None = None
    """Replaces the default limit on the trials of all variants together."""
    margin: float | None = None
    """The deficit, in points, that must be ruled out for a cheaper variant to count as no worse."""
    evaluation: EvaluationOptions = field(default_factory=EvaluationOptions)


def execute_experiment(project: Project, options: ExperimentOptions, progress: Progress) -> ExperimentResult:
    """Find the best variant, write experiment.json and experiment.html, and return the result.

    Raises:
        InputError: The project, a variant or an argument is invalid. It is raised before any trial starts.
    """
    for name in (_JSON_NAME, EXPERIMENT_PAGE_NAME):
        (project.output_directory / name).unlink(missing_ok=True)
    if (margin := options.margin) is not None and not 0 < margin < 100:
        raise InputError(f"--margin must be more than 0 and less than 100 points, got {margin:g}")
    variants = build_variants(options.models, options.prompts, options.variants)
    with open_evaluator(project, options.evaluation, progress, _COMMAND) as evaluator:
        setup = prepare_experiment(project, evaluator, variants, options.max_reviews)
        trial_log = TrialLog(setup, evaluator, progress)
        race = run_race(setup.design, trial_log.run_round)
        result = summarize_experiment(setup, race, trial_log.variants, evaluator, margin and margin / 100)
        # The reports are written before the runs are concluded, so that --resume can follow a failed write.
        with write_atomically(project.output_directory / _JSON_NAME) as file:
            file.write(result.model_dump_json(indent=2) + "\n")
        with write_atomically(project.output_directory / EXPERIMENT_PAGE_NAME) as file:
            file.write(render_page(result))
    return result


def estimate_experiment(project: Project, options: ExperimentOptions) -> ExperimentForecast:
    """Validate the experiment and estimate its cost, without a call and without storing a run."""
    variants = build_variants(options.models, options.prompts, options.variants)
    evaluation = replace(options.evaluation, is_dry_run=True, resume=False)
    with open_evaluator(project, evaluation, Progress(), _COMMAND) as evaluator:
        setup = prepare_experiment(project, evaluator, variants, options.max_reviews)
        return forecast_experiment(setup, evaluation.redis)
