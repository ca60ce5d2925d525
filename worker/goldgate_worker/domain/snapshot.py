"""The snapshot of a run's inputs, which makes trials independent of the producer's disk.

Large content is stored in content-addressed blobs.
"""

from typing import Literal, NamedTuple

from pydantic import Field

from goldgate_worker.config import Caps, GateSettings, Limits, Price, TenantSettings
from goldgate_worker.domain.agent_flow import AgentFlow
from goldgate_worker.domain.findings import MockRecording
from goldgate_worker.domain.labels import Commits, Expected
from goldgate_worker.domain.trials import Trial
from goldgate_worker.util import Record

RunMode = Literal["mock", "live"]

TASKS_SUFFIX = ".tasks"
"""A tenant's acceptance tasks are gated separately from its reviews, as a tenant whose name has this suffix."""

FORMAT_VERSION = 1
"""The format version of stored runs, baselines and reports."""


class CaseMetadata(Record):
    """The fields of a case that a baseline stores, and by which two runs of the case are compared."""

    input_sha: str = Field(description="Hash of the pull request. Trials on different inputs are not comparable")
    wording_sha: str = Field(description="Hash of the template and the rules routed to the case")
    model: str | None = None
    caps: Caps | None = Field(None, description="Live runs only")
    expected: list[Expected]
    acceptable: list[Expected] = Field(default_factory=list)
    false_positives: list[Expected] = Field(default_factory=list)

    @property
    def labels(self) -> list[Expected]:
        return [*self.expected, *self.acceptable, *self.false_positives]

    def hash_labels(self) -> int:
        """Hash the label fields that affect a score. The hash is valid only within this process."""
        label_lists = self.expected, self.acceptable, self.false_positives
        return hash(tuple(tuple(label.get_sort_key() for label in labels) for labels in label_lists))


class Case(CaseMetadata):
    tenant: str
    name: str
    title: str
    description: str = ""
    tags: list[str] = Field(default_factory=list)
    diff: str | None = Field(None, description="Blob hash")
    fixture: str | None = Field(None, description="Blob hash of the head's files, if a trial reads them")
    commits: Commits | None = None
    visible: dict[str, list[tuple[int, int]]] | None = Field(None, description="The lines that the diff shows")
    excerpts: dict[str, str] = Field(default_factory=dict, description="The diff at each label, by its location")
    rules: list[str] = Field(default_factory=list, description="The names of the rules routed to the case")
    tier: str | None = None
    prompt_sha: str = Field(description="Hash of the assembled prompt")
    recorded: MockRecording | None = Field(None, description="mock.json, in a mock run")
    checks: str | None = Field(None, description="Blob hash of the acceptance case that verifies patches")
    draft: bool = False


class ReferenceState(Record):
    """The state of a live baseline whose cases keep the trials of an earlier recording."""

    update_count: int = Field(ge=1, description="The number of updates since the reference was recorded")
    has_unaccepted_drop: bool = Field(False, description="The last update was significantly worse than the reference")


class TenantSetup(Record):
    """The prompt and settings with which one tenant's cases were reviewed and scored. A baseline also stores it."""

    prompt_sha: str = Field(description="Hash of the template and every routed rule")
    scorer_sha: str = Field(description="Hash of the judge, the scoring settings and the matcher's revision")
    settings: TenantSettings
    template: str
    rules: dict[str, str] = Field(default_factory=dict, description="The text of each rule routed to a case")
    source_sha: str | None = Field(None, description="Hash of an external reviewer's source files")
    allows_weak_baseline: bool = Field(False, description="The user accepted a baseline that cannot detect a drop")
    flow: AgentFlow | None = Field(None, description="An agent reviewer's tool use; set when the run finishes")
    reference: ReferenceState | None = Field(None, description="Set in a baseline only")


class TenantPlan(Record):
    setup: str = Field(description="Blob hash of the TenantSetup")
    baseline: str | None = Field(None, description="Blob hash of the baseline's TenantSetup")
    verdicts: str | None = Field(None, description="Blob hash of the recorded judge's pairs")
    rulings: str | None = Field(None, description="Blob hash of the baseline's rulings on unmatched findings")
    sources: str | None = Field(None, description="Blob hash of the hashes of the reviewer's source files")
    replaces_sha: str | None = Field(None, description="Hash of the baseline that the run was planned to replace")
    follows_regression: bool = Field(False, description="The last gate of this reviewer failed, before this update")
    uncompared: list[str] = Field(default_factory=list, description="Cases whose baseline an update did not rescore")
    unextended: list[str] = Field(default_factory=list, description="Cases to which an extension cannot add trials")
    cases: int
    unselected_cases: int = Field(0, description="The tenant's cases that a partial run leaves out")
    baseline_cases: int = Field(0, description="Cases that are also in the baseline")
    shared_rule_count: int = Field(0, description="The number of rules, from the first, that every case has")
    rescored_trials: int = Field(0, description="Baseline trials that are rescored")
    min_trials: int = Field(1, description="Per case, in the first round")
    max_trials: int = Field(1, description="Per case, over all rounds")
    deep_trials: int = Field(0, description="Per case, in a new baseline whose trials vary; 0 if its depth is fixed")
    sample_sizes: list[int] = Field(default_factory=list, description="The cases at each analysis in the first round")
    first_batch: list[int] | None = Field(None, description="The ids of the first round's cases, unless it has all")
    removed: list[str] = Field(default_factory=list, description="Cases that only the baseline has")


class CaseSelection(Record):
    """The cases that a partial run was asked for: those in `cases`, and those with any of `tags`."""

    cases: list[str] = Field(default_factory=list, description="Each as TENANT/CASE")
    tags: list[str] = Field(default_factory=list)


class Manifest(Record):
    format: int
    run_id: str
    name: str | None = None
    variant: str | None = Field(None, description="How the run's reviewer differs from the configured one")
    variant_options: dict[str, str] = Field(default_factory=dict, description="The values of --model and --prompt")
    selection: CaseSelection | None = Field(None, description="Set if the run has only selected cases")
    created_at: float
    mode: RunMode
    updates_baseline: bool = False
    extends_baseline: bool = Field(False, description="The update only adds cases and trials to the baseline")
    resets_reference: bool = False
    records_mocks: bool = False
    rescores: bool = Field(False, description="The answers already exist, so the gate cannot request more rounds")
    repeats: int | None = Field(None, description="A fixed number of trials per case, with no further rounds")
    reads_cache: bool = True
    experiment_id: str | None = Field(None, description="Runs with the same id share a budget, and have no baseline")
    gate: GateSettings
    gate_revision: int = 0
    limits: Limits
    prices: dict[str, Price] = Field(default_factory=dict)
    tenants: dict[str, TenantPlan]
    notes: list[str] = Field(default_factory=list)
    trace: dict[str, str] = Field(default_factory=dict, description="The trace context of the run's own span")

    @property
    def is_exploratory(self) -> bool:
        """Whether the run is partial, has overrides or is part of an experiment, and so is not the project's gate."""
        return bool(self.selection or self.variant or self.experiment_id)


class Job(NamedTuple):
    """One trial to run. A negative `trial_number` marks a baseline trial, whose answer only needs rescoring."""

    case_id: int
    trial_number: int
    case: Case
    trial: Trial
