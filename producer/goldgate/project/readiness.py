"""Preflight validation: checking that the config has every setting that a run's reviewers and judges require."""

from collections.abc import Iterable, Iterator
from functools import reduce

from goldgate.project.layout import Project
from goldgate_worker.config import Config, JudgeSettings, ReviewerSettings, get_models_by_key, parse_supported_model
from goldgate_worker.gateway import ServiceOptions, find_model_pricing
from goldgate_worker.util import LineIndex, Problem, read_text
lazy from goldgate.project.retired_models import describe_retirement

type KeyProblem = tuple[tuple[str, ...], str]
"""The path of a config key, and an error message about it."""


def find_readiness_problems(project: Project, tenants: Iterable[str], *, live: bool) -> list[Problem]:
    """Return the problems in the judge settings of `tenants` and, if `live`, in their reviewer settings.

    API keys are not checked, since in a fleet only the workers have them.
    """
    problems: list[Problem] = []
    distinct_tenants = {*project.config.tenants, *(project.overrides.tenants if project.overrides else ())}
    for tenant in dict.fromkeys(tenant if tenant in distinct_tenants else None for tenant in tenants):
        if live:
            key_problems = _find_key_problems(
                project.config.get_tenant_settings(tenant).reviewer, ("reviewer",), project.config
            )
            problems += _locate_problems(project, tenant, key_problems)
        problems += find_judge_problems(project, tenant)
    return list(dict.fromkeys(problems))


def find_judge_problems(project: Project, tenant: str | None) -> Iterator[Problem]:
    """Yield the problems in the settings of each judge in the tenant's escalation chain."""
    for path, judge in _list_judges(project, tenant):
        if judge.traits.required_key:
            yield from _locate_problems(project, tenant, _find_key_problems(judge, path, project.config))


def find_retired_models(project: Project, tenant: str) -> Iterator[Problem]:
    """Yield a warning for each retired model that the tenant's reviewer or judges name."""
    for path, settings in _list_endpoints(project, tenant):
        warnings = [((*path, key), describe_retirement(model)) for key, model in get_models_by_key(settings).items()]
        yield from _locate_problems(project, tenant, [(path, warning) for path, warning in warnings if warning])


def _list_endpoints(project: Project, tenant: str) -> list[tuple[tuple[str, ...], ReviewerSettings | JudgeSettings]]:
    """Return the tenant's reviewer and then its judges, each with the path of its config section."""
    return [(("reviewer",), project.config.get_tenant_settings(tenant).reviewer), *_list_judges(project, tenant)]


def _list_judges(project: Project, tenant: str | None) -> list[tuple[tuple[str, ...], JudgeSettings]]:
    judges = project.config.get_tenant_settings(tenant).judge.get_escalation_chain()
    return [(("judge", *["escalate"] * depth), judge) for depth, judge in enumerate(judges)]


def _find_key_problems(
    settings: ReviewerSettings | JudgeSettings, path: tuple[str, ...], config: Config
) -> Iterator[KeyProblem]:
    traits = settings.traits
    required_key = traits.required_key
    if required_key and not getattr(settings, required_key):
        yield (
            (*path, required_key),
            f"is not set, but kind {settings.kind} requires it, like {required_key}: {traits.example}",
        )
    for key, model in get_models_by_key(settings).items():
        try:
            if required_key == "model" and traits.required_provider not in (parse_supported_model(model)[0], None):
                raise ValueError(f"should be {traits.required_provider}:NAME for kind {settings.kind}")
        except ValueError as error:
            yield (*path, key), str(error)
        else:
            service = ServiceOptions.from_endpoint(settings, model)
            if config.limits.budget_usd and find_model_pricing(model, config.prices, service) is None:
                example = f'prices: {{"{model}": {{input: 1.25, output: 10}}}}'
                cause = f"{model} has no known price, so limits.budget_usd cannot be enforced"
                yield (*path, key), f"{cause}; give dollars per million tokens, like {example}"


def _locate_problems(project: Project, tenant: str | None, key_problems: Iterable[KeyProblem]) -> Iterator[Problem]:
    """Add a file and line to each problem, under the tenant's own section if the offending setting is there."""
    overrides = project.overrides and project.overrides.get_tenant_overrides(tenant)
    for path, cause in key_problems:
        if overrides and path[0] == "reviewer" and overrides.is_key_overridden(path[-1]):
            yield Problem(f"the override of {'.'.join(path)}: {cause}")
            continue
        if tenant and _is_overridden(project.config.tenants.get(tenant), path):
            path = ("tenants", tenant, *path)
        file = project.config_file
        line = LineIndex(read_text(file)).find_line(path) if file else None
        yield Problem(f"{'.'.join(path)}: {cause}", file or "goldgate.yaml", line)


def _is_overridden(overrides: object, path: tuple[str, ...]) -> bool:
    """Return whether a tenant's `overrides` set the key at `path`, or the `kind` of that key's section."""
    section = reduce(lambda settings, key: getattr(settings, key, None), path[:-1], overrides)
    return bool({"kind", path[-1].partition("[")[0]} & getattr(section, "model_fields_set", set()))
