"""Reviewer implementations (mock, model, agent and external), their answer cache and their output parsers."""

lazy from goldgate_worker.reviewers.answer_cache import AnswerCache
lazy from goldgate_worker.reviewers.base import Reviewer
lazy from goldgate_worker.reviewers.external.http import find_proxy
lazy from goldgate_worker.reviewers.factory import create_reviewer
lazy from goldgate_worker.reviewers.formats import parse_findings_as
lazy from goldgate_worker.reviewers.formats.azure import AzureComment, AzurePosition, AzureThreadContext
lazy from goldgate_worker.reviewers.formats.common import CamelCaseModel, LenientModel, iter_json_records
lazy from goldgate_worker.reviewers.formats.github import GitHubComment, resolve_github_line_range
lazy from goldgate_worker.reviewers.formats.gitlab import GitLabPosition, resolve_gitlab_line_range
lazy from goldgate_worker.reviewers.mock import replay_recorded_answer
lazy from goldgate_worker.reviewers.prompt_template import (
    DEFAULT_PROMPT_TEMPLATE,
    find_shared_prefix_lengths,
    list_prompt_texts,
    render_instructions,
    render_prompt,
)

__all__ = [
    "DEFAULT_PROMPT_TEMPLATE",
    "AnswerCache",
    "AzureComment",
    "AzurePosition",
    "AzureThreadContext",
    "CamelCaseModel",
    "GitHubComment",
    "GitLabPosition",
    "LenientModel",
    "Reviewer",
    "create_reviewer",
    "find_proxy",
    "find_shared_prefix_lengths",
    "iter_json_records",
    "list_prompt_texts",
    "parse_findings_as",
    "render_instructions",
    "render_prompt",
    "replay_recorded_answer",
    "resolve_github_line_range",
    "resolve_gitlab_line_range",
]
