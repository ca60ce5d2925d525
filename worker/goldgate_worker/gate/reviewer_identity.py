"""Comparison of the reviewers of two recordings, by the inputs that can change an answer."""

from goldgate_worker.domain import CaseMetadata, TenantSetup
from goldgate_worker.util import compute_fingerprint


def list_reviewer_changes(old: TenantSetup, new: TenantSetup) -> list[str]:
    """Name each input that all cases share and that differs. A rule that only one setup routes is not a difference."""
    old_behaviour, new_behaviour = (setup.settings.reviewer.dump_behaviour() for setup in (old, new))
    is_changed_by_name = {
        "the prompt": old.template != new.template,
        **{f"the rule {name}": old.rules.get(name, text) != text for name, text in new.rules.items()},
        **{f"reviewer.{key}": old_behaviour[key] != value for key, value in new_behaviour.items()},
        "agent": old.settings.agent != new.settings.agent,
        "the reviewer's source files": bool(old.source_sha and old.source_sha != new.source_sha),
    }
    return [name for name, is_changed in is_changed_by_name.items() if is_changed]


def has_same_request(old: CaseMetadata, new: CaseMetadata) -> bool:
    """Return whether two recordings of a case have the same wording, model and caps."""
    return (old.wording_sha, old.model, old.caps) == (new.wording_sha, new.model, new.caps)


def hash_case_reviewer(setup: TenantSetup, case: CaseMetadata) -> str:
    """Hash every setting and source file with which `case` was reviewed."""
    settings = setup.settings
    return compute_fingerprint(
        settings.reviewer.dump_behaviour(), settings.agent, setup.source_sha, case.wording_sha, case.model, case.caps
    )
