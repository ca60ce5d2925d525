"""Overrides of the configured reviewer for one run: its model, prompt, settings and rules."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from goldgate_worker.config import Config, ReviewerSettings, TenantSettings, merge_records, parse_model_name
from goldgate_worker.util import InputError, compute_sha256, format_truncated_list, to_single_line, validate_input

MAX_SUMMARY_LENGTH = 500
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class RuleOverride:
    """The text of a rule that is replaced or added, and the cases that it reaches."""

    text: str
    cases: Collection[str] | None = None
    """Each as TENANT/CASE. With None, a rule on disk keeps its routing, and any other rule reaches every case."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewerOverrides:
    """Changes to the reviewer that take precedence over the config, including its tenants' sections."""

    model: str | None = None
    """Replaces the model of every tier too. To leave the tiers as they are, set `model` in `settings`."""
    prompt_file: Path | str | None = None
    """A template's path, relative to the working directory."""
    prompt_text: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keys of the `reviewer` section, as in goldgate.yaml."""
    merges_settings: bool = True
    """Whether `params` and `caps` are merged key by key, as a tenant's are. Otherwise they are replaced whole."""
    rules: Mapping[str, RuleOverride | None] = field(default_factory=dict)
    """By rule name. None drops the rule."""
    tenants: Mapping[str, ReviewerOverrides] = field(default_factory=dict)
    """For each of these tenants, the overrides that are used instead of the other fields."""

    def __post_init__(self) -> None:
        if self.prompt_file is not None and self.prompt_text is not None:
            raise InputError("the prompt is given both as a file and as text; choose one")
        if self.prompt_text and (surrogate := _SURROGATE.search(self.prompt_text)):
            raise InputError(f"prompt_text is not valid Unicode: it has a lone surrogate at index {surrogate.start()}")
        if self.model is not None and not self.model.strip():
            raise InputError("--model must not be empty")
        self._parse_settings()

    def __bool__(self) -> bool:
        return bool(self.model or self.replaces_prompt or self.settings or self.rules or any(self.tenants.values()))

    @property
    def replaces_prompt(self) -> bool:
        return self.prompt_file is not None or self.prompt_text is not None

    def get_tenant_overrides(self, tenant: str | None) -> ReviewerOverrides:
        return self.tenants.get(tenant or "", self)

    def is_key_overridden(self, key: str) -> bool:
        """Return whether these overrides set `key` of the `reviewer` section, such as `tiers[0].model`."""
        return key.partition("[")[0] in self.settings or (key == "model" and self.model is not None)

    def override_settings(self, configured: ReviewerSettings) -> ReviewerSettings:
        """Return `configured` with `settings` and `model` applied."""
        changes = self._parse_settings()
        if self.merges_settings:
            result = merge_records(configured, changes)
        else:
            result = configured.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})
        if self.model:
            tiers = [tier.model_copy(update={"model": None}) for tier in result.tiers]
            result = result.model_copy(update={"model": self.model, "tiers": tiers})
        if result.own_prompt and self.replaces_prompt:
            raise InputError("reviewer.own_prompt is set, so the reviewer would ignore another prompt; edit its own")
        old_provider, new_provider = (parse_model_name(item.model or "").provider for item in (configured, result))
        if old_provider not in (None, new_provider) and not result.base_url and "api_key_env" not in self.settings:
            # The configured key belongs to the configured provider, and must not be sent to another.
            result = result.model_copy(update={"api_key_env": None})
        return result

    def get_command_options(self) -> dict[str, str]:
        """Return the overrides that `goldgate run` has options for, by option."""
        return {key: str(value) for key, value in (("--model", self.model), ("--prompt", self.prompt_file)) if value}

    def format_summary(self) -> str:
        """Describe the overrides in one line. The values of settings are omitted, since a URL can hold a secret."""
        return to_single_line(", ".join(self._list_changes()), MAX_SUMMARY_LENGTH)

    def _list_changes(self) -> Iterator[str]:
        if self.model:
            yield f"model {self.model}"
        if self.prompt_file is not None:
            yield f"prompt {self.prompt_file}"
        if self.prompt_text is not None:
            yield f"prompt text {compute_sha256(self.prompt_text)[:8]}"
        if self.settings:
            yield f"settings {format_truncated_list(sorted(self.settings))}"
        if dropped_names := sorted(name for name, rule in self.rules.items() if rule is None):
            yield f"without rule {format_truncated_list(dropped_names)}"
        if replaced_names := sorted(name for name, rule in self.rules.items() if rule):
            yield f"other text for rule {format_truncated_list(replaced_names)}"
        if tenant_summaries := [f"{name} ({item.format_summary()})" for name, item in self.tenants.items() if item]:
            yield format_truncated_list(tenant_summaries, 3)

    def _parse_settings(self) -> ReviewerSettings:
        return validate_input(TenantSettings, {"reviewer": dict(self.settings)}, None).reviewer


class OverriddenConfig(Config):
    """A config whose tenants' reviewers have overrides applied. Its own `reviewer` field stays as configured."""

    _overrides: ReviewerOverrides = PrivateAttr()

    @classmethod
    def from_config(cls, config: Config, overrides: ReviewerOverrides) -> OverriddenConfig:
        overridden = cls.model_construct(config.model_fields_set, **dict(config))
        overridden._overrides = overrides
        return overridden

    def get_tenant_settings(self, name: str | None) -> TenantSettings:
        settings = super().get_tenant_settings(name)
        reviewer = self._overrides.get_tenant_overrides(name).override_settings(settings.reviewer)
        return settings.model_copy(update={"reviewer": reviewer})
