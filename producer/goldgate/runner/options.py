"""The options of a run, and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldgate_worker.domain import RunMode
from goldgate_worker.util import InputError
lazy from goldgate.project import ReviewerOverrides, is_reserved_run_name

MAX_REPEATS = 1_000
MAX_NAME_LENGTH = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    tenants: Sequence[str] = ()
    """The tenants to run. Empty means all tenants."""
    cases: Sequence[str] = ()
    """Each as TENANT/CASE. With these or `tags`, the run is partial: it has these cases and those with any tag."""
    tags: Sequence[str] = ()
    overrides: ReviewerOverrides | None = None
    name: str | None = None
    """Identifies the run wherever its id does. If several runs have one name, it refers to the newest."""
    live: bool = False
    update_baseline: bool = False
    extend_baseline: bool = False
    reset_reference: bool = False
    allow_weak_baseline: bool = False
    record: bool = False
    repeats: int | None = None
    margin: float | None = None
    """Overrides `gate.margin`. Zero means no margin."""
    cache: bool = True
    batch: bool = False

    def __post_init__(self) -> None:
        if self.repeats is not None and not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"--repeats must be from 1 to {MAX_REPEATS:,}, got {self.repeats}")
        if self.update_baseline and self.extend_baseline:
            raise InputError("--update-baseline replaces the baseline and --extend-baseline adds to it; choose one")
        if self.reset_reference and not (self.update_baseline and self.live):
            raise InputError("--reset-reference applies to a live baseline, so it needs --live and --update-baseline")
        if self.allow_weak_baseline and not self.writes_baseline:
            raise InputError(
                "--allow-weak-baseline applies to the baseline being recorded, so it needs --update-baseline"
            )
        if self.margin is not None and not 0 <= self.margin < 100:
            raise InputError(f"--margin must be at least 0 and less than 100 points, got {self.margin:g}")
        if self.margin and (not self.live or self.repeats or self.writes_baseline or self.record):
            raise InputError(
                "--margin needs --live, and cannot be used with --repeats, --record or to write a baseline"
            )
        if self.record and not self.live:
            raise InputError("--record saves live answers, so it needs --live")
        if self.is_partial and self.writes_baseline:
            raise InputError(
                "a partial run cannot write a baseline; omit --case and --tag, and use --tenant to select whole"
                " tenants, or --extend-baseline to record only the cases that the baseline lacks"
            )
        if self.overrides:
            self._validate_overrides()
        if self.name is not None:
            _validate_name(self.name)

    def _validate_overrides(self) -> None:
        if not self.live:
            raise InputError("a mock run replays recorded answers, so it cannot test --model or --prompt; add --live")
        if self.writes_baseline or self.record:
            raise InputError(
                "baselines and mock.json describe the configured reviewer, so a run with --model or --prompt cannot"
                " write them; change goldgate.yaml or the prompt's file instead"
            )

    @property
    def is_partial(self) -> bool:
        return bool(self.cases or self.tags)

    @property
    def writes_baseline(self) -> bool:
        return self.update_baseline or self.extend_baseline

    @property
    def mode(self) -> RunMode:
        return "live" if self.live else "mock"


def _validate_name(name: str) -> None:
    if not 1 <= len(name) <= MAX_NAME_LENGTH or name != name.strip() or not name.isprintable():
        raise InputError(
            f"--name must be 1 to {MAX_NAME_LENGTH} printable characters without surrounding spaces, got {name[:200]!r}"
        )
    if is_reserved_run_name(name):
        raise InputError(f"--name {name!r} could be mistaken for a run's id, alias or file; choose another")
