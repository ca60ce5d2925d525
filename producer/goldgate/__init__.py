"""goldgate's Python API. Each name is imported on first use, so that the command line starts quickly."""

lazy from goldgate.api import (
    CaseEvaluation,
    IncompleteEvaluationError,
    PromptEvaluation,
    StoredRun,
    ablate,
    ablate_async,
    bisect,
    bisect_async,
    compare_runs,
    evaluate_prompt,
    evaluate_prompt_async,
    list_cases,
    load_run,
    run,
    run_async,
    run_experiment,
    run_experiment_async,
)
lazy from goldgate.experiments import Ablation, Bisection, ExperimentResult
lazy from goldgate.project import Prompt, assemble_prompt, validate
lazy from goldgate.reports import ResultsComparison
lazy from goldgate_worker.domain import Progress, Report, TenantReport
lazy from goldgate_worker.util import InputError

__all__ = [
    "Ablation",
    "Bisection",
    "CaseEvaluation",
    "ExperimentResult",
    "IncompleteEvaluationError",
    "InputError",
    "Progress",
    "Prompt",
    "PromptEvaluation",
    "Report",
    "ResultsComparison",
    "StoredRun",
    "TenantReport",
    "ablate",
    "ablate_async",
    "assemble_prompt",
    "bisect",
    "bisect_async",
    "compare_runs",
    "evaluate_prompt",
    "evaluate_prompt_async",
    "list_cases",
    "load_run",
    "run",
    "run_async",
    "run_experiment",
    "run_experiment_async",
    "validate",
]
