"""The models of goldgate.yaml, the table of reviewer and judge kinds, and the authorization of a run's endpoints."""

lazy from goldgate_worker.config.acceptance import AgentSettings, Environment, SandboxLimits, Service, ShellCommand
lazy from goldgate_worker.config.access import authorize_judge, authorize_reviewer, get_models_by_key
lazy from goldgate_worker.config.caps import CapOverrides, Caps, resolve_caps
lazy from goldgate_worker.config.endpoint import REPLY_LIMIT_PARAMS, Endpoint
lazy from goldgate_worker.config.gate import GateSettings
lazy from goldgate_worker.config.judge import JudgeSettings
lazy from goldgate_worker.config.kinds import REVIEWER_KINDS, REVIEWER_TOOL_NAMES
lazy from goldgate_worker.config.limits import Limits, Price, get_model_entry
lazy from goldgate_worker.config.model_name import PROVIDERS, parse_model_name, parse_supported_model
lazy from goldgate_worker.config.project import Config, TenantSettings, merge_records
lazy from goldgate_worker.config.reviewer import FindingsFormat, ReviewerSettings, Tier
lazy from goldgate_worker.config.scoring import ScoringSettings
lazy from goldgate_worker.config.serve import ForgeName, Repository, ServeSettings, Token
lazy from goldgate_worker.config.values import (
    UNLIMITED,
    GlobList,
    JsonMapping,
    Size,
    StringList,
    Url,
    parse_duration_s,
    strip_url_secrets,
)

__all__ = [
    "PROVIDERS",
    "REPLY_LIMIT_PARAMS",
    "REVIEWER_KINDS",
    "REVIEWER_TOOL_NAMES",
    "UNLIMITED",
    "AgentSettings",
    "CapOverrides",
    "Caps",
    "Config",
    "Endpoint",
    "Environment",
    "FindingsFormat",
    "ForgeName",
    "GateSettings",
    "GlobList",
    "JsonMapping",
    "JudgeSettings",
    "Limits",
    "Price",
    "Repository",
    "ReviewerSettings",
    "SandboxLimits",
    "ScoringSettings",
    "ServeSettings",
    "Service",
    "ShellCommand",
    "Size",
    "StringList",
    "TenantSettings",
    "Tier",
    "Token",
    "Url",
    "authorize_judge",
    "authorize_reviewer",
    "get_model_entry",
    "get_models_by_key",
    "merge_records",
    "parse_duration_s",
    "parse_model_name",
    "parse_supported_model",
    "resolve_caps",
    "strip_url_secrets",
]
