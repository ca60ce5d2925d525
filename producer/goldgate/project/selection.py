"""Selecting the cases of a partial run, by reference and by tag."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

from goldgate.project.corpus import CaseDirectory, find_case_directory, list_case_directories, split_case_reference
from goldgate.project.layout import Project
from goldgate.project.validation import ProblemCollector
from goldgate_worker.domain import TASKS_SUFFIX, CaseFile
from goldgate_worker.util import InputError, Problem, ensure_within_roots, format_suggestion, load_yaml, read_text
lazy from goldgate.project.acceptance.discovery import list_acceptance_case_directories


def select_cases(
    project: Project, tenants: Mapping[str, str | None], references: Sequence[str], tags: Sequence[str]
) -> dict[str, set[str]]:
    """Return, by tenant, the names of the cases that are in `references` or have any of `tags`.

    Args:
        tenants: The tenants to select from, as `list_gated_tenants` returns them. One with no selected case is omitted.
        references: Each as TENANT/CASE.

    Raises:
        InputError: With each reference and tag that selects no case of `tenants`.
    """
    collector = ProblemCollector()
    selected_names: dict[str, set[str]] = {tenant: set() for tenant in tenants}
    names_by_tenant: dict[str, set[str]] = {}
    for reference in references:
        with collector.collect():
            tenant, name = normalize_case_reference(project, reference).split("/")
            if tenant in tenants and tenant not in names_by_tenant:
                names_by_tenant[tenant] = list_case_names(project, tenant, tenants[tenant])
            if name not in names_by_tenant.get(tenant, ()):
                raise _explain_unknown_case(project, reference, tenant, name, names_by_tenant)
            selected_names[tenant].add(name)
    if requested_tags := {normalize("NFC", tag) for tag in tags}:
        known_tags: set[str] = set()
        for directory, case_tags in _read_case_tags(project, tenants, collector):
            known_tags |= case_tags
            if case_tags & requested_tags:
                selected_names[directory.tenant].add(directory.name)
        for tag in sorted(requested_tags - known_tags):
            collector.problems.append(Problem(f"no case has the tag {tag!r}{format_suggestion(tag, known_tags)}"))
    collector.raise_if_any()
    return {tenant: names for tenant, names in selected_names.items() if names}


def normalize_case_reference(project: Project, reference: str) -> str:
    """Return `reference` as TENANT/CASE, in the form that a run stores."""
    return normalize("NFC", "/".join(split_case_reference(project, reference)))


def list_case_names(project: Project, tenant: str, tenant_directory: str | None) -> set[str]:
    if tenant_directory:
        return {directory.name for directory in list_case_directories(project, tenant, tenant_directory)}
    task_paths = list_acceptance_case_directories(project.root).values()
    return {path.name for path in task_paths if path.parent.name + TASKS_SUFFIX == tenant}


def _explain_unknown_case(
    project: Project, reference: str, tenant: str, name: str, names_by_tenant: Mapping[str, set[str]]
) -> InputError:
    if tenant in names_by_tenant:
        return InputError(f"{tenant} has no case {name!r}{format_suggestion(name, names_by_tenant[tenant])}")
    find_case_directory(project, reference)
    return InputError(f"--case {reference} is outside the tenants that --tenant selects")


def _read_case_tags(
    project: Project, tenants: Mapping[str, str | None], collector: ProblemCollector
) -> Iterator[tuple[CaseDirectory, set[str]]]:
    """Yield each case with its tags. Only case.yaml is read, and it is parsed only if it can have any."""
    for tenant, tenant_directory in tenants.items():
        for directory in list_case_directories(project, tenant, tenant_directory) if tenant_directory else ():
            with collector.collect():
                file = Path(directory.path, "case.yaml")
                if file.is_symlink():
                    ensure_within_roots(file, project.root, project.corpus)
                if "tags" in (text := read_text(file)):
                    yield directory, {normalize("NFC", tag) for tag in load_yaml(CaseFile, text, file).tags}
