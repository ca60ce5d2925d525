"""Experiments: evaluating variants of the reviewer under one budget, and the decisions that rest on their scores."""

lazy from goldgate.experiments.ablation.orchestration import ablate_project
lazy from goldgate.experiments.ablation.results import Ablation
lazy from goldgate.experiments.ablation.terminal import format_ablation
lazy from goldgate.experiments.bisection.failed_gate import suggest_bisection
lazy from goldgate.experiments.bisection.orchestration import BisectionOptions, bisect_project
lazy from goldgate.experiments.bisection.results import Bisection
lazy from goldgate.experiments.bisection.terminal import format_bisection
lazy from goldgate.experiments.evaluator import EvaluationOptions, open_evaluator
lazy from goldgate.experiments.tournament.execution import (
    EXPERIMENT_PAGE_NAME,
    ExperimentOptions,
    estimate_experiment,
    execute_experiment,
)
lazy from goldgate.experiments.tournament.results import ExperimentResult
lazy from goldgate.experiments.tournament.terminal import print_experiment, print_experiment_forecast
lazy from goldgate.experiments.tournament.variants import VariantSource
lazy from goldgate.experiments.variant_run import CaseKey, TrialKey, Variant

__all__ = [
    "EXPERIMENT_PAGE_NAME",
    "Ablation",
    "Bisection",
    "BisectionOptions",
    "CaseKey",
    "EvaluationOptions",
    "ExperimentOptions",
    "ExperimentResult",
    "TrialKey",
    "Variant",
    "VariantSource",
    "ablate_project",
    "bisect_project",
    "estimate_experiment",
    "execute_experiment",
    "format_ablation",
    "format_bisection",
    "open_evaluator",
    "print_experiment",
    "print_experiment_forecast",
    "suggest_bisection",
]
