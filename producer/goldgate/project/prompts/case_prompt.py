"""Assembling the prompt of a pull request or a case, for the Python API, for runs and for `goldgate prompt`."""

from unicodedata import normalize

from goldgate.project.corpus import LoadedCase, ParsedDiff, find_case_directory, load_case
from goldgate.project.layout import PathLike, Project, open_project
from goldgate.project.prompts.assembly import Prompt, PromptBuilder, PromptFiles
from goldgate_worker.util import InputError
lazy from goldgate.project.pinned_commits import compute_commit_diff


def assemble_prompt(
    *, title: str, diff: str | bytes, description: str = "", tenant: str | None = None, config: PathLike | None = None
) -> Prompt:
    """Return the prompt, model and caps that `goldgate run --live` gives a reviewer for this pull request.

    Raises:
        InputError: If `tenant`, `diff`, the config or a rule is invalid.
    """
    if tenant is not None and (tenant.startswith(".") or "/" in tenant or "\\" in tenant):
        raise InputError(f"tenant must not start with a dot or contain a path separator, got {tenant!r}")
    parsed_diff = ParsedDiff.parse(diff.encode() if isinstance(diff, str) else diff, "diff")
    builder = _load_prompt_builder(open_project(config), tenant)
    return builder.assemble_prompt(title, description, parsed_diff.text, parsed_diff.files)


def open_prompt_files(project: Project, extra_tenant: str | None = None) -> PromptFiles:
    """Open the project's templates and rules, with every tenant name that its config or its corpus has."""
    # A config may serve several corpora, and its rules must have the same owners with each of them.
    corpora = {project.corpus, project.config_directory / "corpus"}
    tenants = {normalize("NFC", directory.name) for corpus in corpora for directory in corpus.glob("[!.]*/")}
    tenants |= {*project.config.tenants, *filter(None, [extra_tenant])}
    return PromptFiles(project.config_directory, tenants, project.overrides)


def load_case_prompt(project: Project, reference: str) -> Prompt:
    """Load the case that `reference` names as TENANT/CASE, and return its prompt."""
    case = load_case(project, find_case_directory(project, reference), with_mock=False)
    builder = _load_prompt_builder(project, case.directory.tenant)
    return assemble_case_prompt(builder, case, resolve_case_diff(project, case))


def assemble_case_prompt(
    builder: PromptBuilder, case: LoadedCase, diff: ParsedDiff | None, *, omits_text: bool = False
) -> Prompt:
    text, files = (diff.text, diff.files) if diff else ("", [])
    labels, reference = case.labels, f"{case.directory.tenant}/{case.directory.name}"
    return builder.assemble_prompt(
        labels.title, labels.description or "", text, files, labels.caps, reference, omits_text=omits_text
    )


def resolve_case_diff(project: Project, case: LoadedCase) -> ParsedDiff | None:
    """Return the case's pr.diff, or else the diff between its commits, which may require a fetch."""
    if case.diff or not case.labels.repo:
        return case.diff
    return ParsedDiff.parse(compute_commit_diff(project, case), case.labels_file)


def _load_prompt_builder(project: Project, tenant: str | None) -> PromptBuilder:
    tenant = tenant and normalize("NFC", tenant)
    settings = project.config.get_tenant_settings(tenant).reviewer
    return open_prompt_files(project, tenant).load_prompt_builder(settings, tenant)
