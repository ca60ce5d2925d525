"""Evaluating a prompt that is given as text, with the score and feedback per case that a prompt optimiser needs."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from pydantic import Field

from goldgate.api.arguments import Names, to_name_list, to_selector_list
from goldgate.api.threads import allow_running_loop, make_awaitable
from goldgate.project import (
    PathLike,
    Project,
    ReviewerOverrides,
    ensure_runs_directory,
    list_case_names,
    list_tenant_directories,
    open_project,
    select_cases,
)
from goldgate.reports import describe_case, require_report, sum_totals
from goldgate.runner import RunOptions, execute_trials, plan_run
from goldgate_worker import telemetry
from goldgate_worker.config import ScoringSettings
from goldgate_worker.domain import CaseRecord, Finding, MetricTotals, Progress, ScoredTrial, UsageTotals, decode_diff
from goldgate_worker.scoring import list_false_positives
from goldgate_worker.store import RunStore
from goldgate_worker.util import InputError, Record, ScratchDirectory, format_count


class CaseEvaluation(Record):
    title: str
    score: float | None
    """From 0 to 1: the mean over the trials of `compute_trial_score`. None if a trial ended in an error."""
    feedback: str
    """The hits, the misses with their causes, and the noise, as lines of plain text."""
    findings: list[Finding]
    """The reviewer's comments in the first trial."""
    error: str | None
    diff: str = Field(repr=False)


class PromptEvaluation(Record):
    score: float | None
    """The mean score of the cases that have one."""
    totals: MetricTotals
    usage: UsageTotals
    cases: dict[str, CaseEvaluation] = Field(repr=False)
    """By TENANT/CASE."""


class IncompleteEvaluationError(Exception):
    """Some cases have no score. `evaluation` has the others, whose answers are cached for the next attempt."""

    def __init__(self, message: str, evaluation: PromptEvaluation | None = None) -> None:
        super().__init__(message)
        self.evaluation = evaluation


def list_cases(
    *, tenants: Names = (), tags: Names | None = None, config: PathLike | None = None, corpus: PathLike | None = None
) -> list[str]:
    """Return the corpus's cases as TENANT/CASE, sorted. With `tags`, return only those that have any of them."""
    return _list_references(open_project(config, corpus), to_name_list(tenants), [], to_selector_list("tags", tags))


@allow_running_loop
def evaluate_prompt(
    prompt_text: str,
    *,
    cases: Names | None = None,
    tags: Names | None = None,
    tenants: Names = (),
    model: str | None = None,
    repeats: int = 1,
    cache: bool = True,
    redis: str | None = None,
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    progress: Progress | None = None,
) -> PromptEvaluation:
    """Review the selected cases live, with `prompt_text` as the template, and score each.

    This uses the project's rules, judge, cache and limits. It reads no baseline, and stores no run and no report.

    Raises:
        InputError: The project or an argument is invalid. It is raised before any trial starts.
        IncompleteEvaluationError: A trial ended in an error, such as an outage, which says nothing about the prompt.
    """
    if not isinstance(prompt_text, str):
        raise InputError(f"prompt_text must be a string, got {type(prompt_text).__name__}")
    overrides = ReviewerOverrides(model=model, prompt_text=prompt_text)
    project = open_project(config, corpus).apply_overrides(overrides)
    selectors = to_selector_list("cases", cases), to_selector_list("tags", tags)
    references = _list_references(project, to_name_list(tenants), *selectors)
    options = RunOptions(cases=references, overrides=overrides, live=True, repeats=repeats, cache=cache)
    with ScratchDirectory(".evaluating-", ensure_runs_directory(project)) as directory:
        path = plan_run(replace(project, baselines=directory), options, directory=directory)
        with RunStore.open(path) as store, telemetry.export_telemetry():
            execute_trials(project, store, progress or Progress(), redis)
            report, evaluated_cases = require_report(store), dict(_evaluate_cases(store))
    scores = [case.score for case in evaluated_cases.values() if case.score is not None]
    evaluation = PromptEvaluation(
        score=fmean(scores) if scores else None,
        totals=sum_totals(report.tenants.values()),
        usage=report.usage,
        cases=evaluated_cases,
    )
    if causes := [cause for tenant in report.tenants.values() for cause in tenant.errors]:
        scope = f"{len(references) - len(scores):,} of {format_count(len(references), 'case')}"
        raise IncompleteEvaluationError(f"{scope} ended without a result: {causes[0]}", evaluation)
    return evaluation


evaluate_prompt_async = make_awaitable(evaluate_prompt)


def compute_trial_score(expected_count: int, trial: ScoredTrial) -> float:
    """Return the trial's F1, or on a clean pull request 1 / (1 + false positives). An unusable reply scores 0."""
    if trial.answer.unusable is not None:
        return 0
    hit_count, noise_count = len(trial.score.matches), len(list_false_positives(trial.answer, trial.score))
    return 2 * hit_count / (hit_count + expected_count + noise_count) if expected_count else 1 / (1 + noise_count)


def _list_references(project: Project, tenants: list[str], cases: list[str], tags: list[str]) -> list[str]:
    directories = list_tenant_directories(project, tenants)
    if cases or tags:
        names_by_tenant = select_cases(project, directories, cases, tags)
    else:
        names_by_tenant = {tenant: list_case_names(project, tenant, path) for tenant, path in directories.items()}
    return [f"{tenant}/{name}" for tenant, names in names_by_tenant.items() for name in sorted(names)]


def _evaluate_cases(store: RunStore) -> Iterator[tuple[str, CaseEvaluation]]:
    for tenant, plan in store.manifest.tenants.items():
        settings = store.read_setup(plan.setup).settings.scoring
        for record in store.read_case_records(tenant):
            yield f"{tenant}/{record.case.name}", _evaluate_case(store, record, settings)


def _evaluate_case(store: RunStore, record: CaseRecord, settings: ScoringSettings) -> CaseEvaluation:
    case, trials = record.case, record.get_candidate_trials()
    return CaseEvaluation(
        title=case.title,
        score=None if record.error else fmean(compute_trial_score(len(case.expected), trial) for trial in trials),
        feedback="\n".join(describe_case(record, settings)),
        findings=trials[0].answer.findings if trials else [],
        error=record.error,
        diff=decode_diff(store.read_blob(case.diff)) if case.diff else "",
    )
