"""Loading and validating a project on disk: config, corpus, prompts, acceptance cases, baselines and stored runs."""

lazy from goldgate.project.acceptance.discovery import (
    ACCEPTANCE_DIRECTORY_NAME,
    find_acceptance_case_directory,
    find_checks_directory,
    list_acceptance_case_directories,
)
lazy from goldgate.project.acceptance.loading import load_acceptance_case
lazy from goldgate.project.baseline_file import (
    BASELINE_MODES,
    BaselineFile,
    BaselineSection,
    hash_baseline_section,
)
lazy from goldgate.project.baseline_parts import MAX_BASELINE_BYTES, PARTS_SUFFIX
lazy from goldgate.project.checks import find_unknown_tenant_problems
lazy from goldgate.project.corpus import (
    CaseDirectory,
    LoadedCase,
    ParsedDiff,
    find_case_directory,
    list_case_directories,
    list_tenant_directories,
    load_case,
    parse_case_files,
    read_case_files,
)
lazy from goldgate.project.history import (
    ensure_runs_directory,
    find_named_run,
    find_stored_run,
    generate_run_id,
    get_run_path,
    is_reserved_run_name,
    list_stored_runs,
    open_existing_runs,
)
lazy from goldgate.project.layout import CONFIG_FILE_NAME, PathLike, Project, open_project, open_project_for_run
lazy from goldgate.project.overrides import ReviewerOverrides, RuleOverride
lazy from goldgate.project.pinned_commits import pin_commits
lazy from goldgate.project.prompts.assembly import Prompt, PromptBuilder, PromptFiles
lazy from goldgate.project.prompts.case_prompt import (
    assemble_case_prompt,
    assemble_prompt,
    load_case_prompt,
    open_prompt_files,
    resolve_case_diff,
)
lazy from goldgate.project.prompts.imports import IMPORTING_FILE_NAMES, resolve_imports
lazy from goldgate.project.prompts.notices import RuleNoticeCause
lazy from goldgate.project.pruning import PrunePolicy, prune_project
lazy from goldgate.project.readiness import find_judge_problems, find_readiness_problems, find_retired_models
lazy from goldgate.project.recorded_verdicts import read_recorded_verdicts
lazy from goldgate.project.run_paths import format_command, get_command_options, open_run_project, save_run_paths
lazy from goldgate.project.selection import list_case_names, normalize_case_reference, select_cases
lazy from goldgate.project.tenants import list_gated_tenants
lazy from goldgate.project.validation import ProblemCollector, validate

__all__ = [
    "ACCEPTANCE_DIRECTORY_NAME",
    "BASELINE_MODES",
    "CONFIG_FILE_NAME",
    "IMPORTING_FILE_NAMES",
    "MAX_BASELINE_BYTES",
    "PARTS_SUFFIX",
    "BaselineFile",
    "BaselineSection",
    "CaseDirectory",
    "LoadedCase",
    "ParsedDiff",
    "PathLike",
    "ProblemCollector",
    "Project",
    "Prompt",
    "PromptBuilder",
    "PromptFiles",
    "PrunePolicy",
    "ReviewerOverrides",
    "RuleNoticeCause",
    "RuleOverride",
    "assemble_case_prompt",
    "assemble_prompt",
    "ensure_runs_directory",
    "find_acceptance_case_directory",
    "find_case_directory",
    "find_checks_directory",
    "find_judge_problems",
    "find_named_run",
    "find_readiness_problems",
    "find_retired_models",
    "find_stored_run",
    "find_unknown_tenant_problems",
    "format_command",
    "generate_run_id",
    "get_command_options",
    "get_run_path",
    "hash_baseline_section",
    "is_reserved_run_name",
    "list_acceptance_case_directories",
    "list_case_directories",
    "list_case_names",
    "list_gated_tenants",
    "list_stored_runs",
    "list_tenant_directories",
    "load_acceptance_case",
    "load_case",
    "load_case_prompt",
    "normalize_case_reference",
    "open_existing_runs",
    "open_project",
    "open_project_for_run",
    "open_prompt_files",
    "open_run_project",
    "parse_case_files",
    "pin_commits",
    "prune_project",
    "read_case_files",
    "read_recorded_verdicts",
    "resolve_case_diff",
    "resolve_imports",
    "save_run_paths",
    "select_cases",
    "validate",
]
