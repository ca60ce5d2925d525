"""The dry run of an experiment."""

from goldgate.experiments.tournament.preparation import ExperimentSetup
from goldgate.experiments.tournament.results import ExperimentForecast
from goldgate.experiments.variant_run import TrialKey
from goldgate.runner import estimate_pending_trials


def forecast_experiment(setup: ExperimentSetup, redis_url: str | None) -> ExperimentForecast:
    """Estimate the experiment as if its variants all tied, which uses every review that it is allowed."""
    design = setup.design
    depth = min(design.max_reviews // design.variant_count, design.get_max_depth(has_variance=True))
    trials = (divmod(index, design.selection_case_count) for index in range(depth))
    keys = [TrialKey(setup.cases[case], number) for number, case in trials]
    for run in setup.runs:
        run.add_trials(keys)
    return ExperimentForecast(
        variants=[run.variant.name for run in setup.runs],
        selection_cases=design.selection_case_count,
        holdout_cases=design.holdout_case_count,
        max_reviews=design.max_reviews,
        estimate=estimate_pending_trials({run.store: run.project for run in setup.runs}, redis_url),
    )
