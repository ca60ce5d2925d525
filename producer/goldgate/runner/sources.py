"""The planner's input protocols: sources of cases, and sources of existing answers."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from typing import NamedTuple, Protocol

from goldgate.project import CaseDirectory
from goldgate.runner.forking import map_in_parallel
from goldgate_worker.domain import Case, TenantSetup, Trial
from goldgate_worker.store import Blob
from goldgate_worker.util import InputError, Problem


class CaseBlobs(list[tuple[Blob, bool]]):
    """The blobs of one case, each with whether to replicate it to the fleet."""

    def put(self, *parts: bytes, is_replicated: bool = True) -> str:
        """Add the concatenation of `parts` and return its hash. Equal parts of any blobs are stored once."""
        self.append((blob := Blob.from_parts(parts), is_replicated))
        return blob.sha


class CaseSource(Protocol):
    """Provides one tenant's cases and setup."""

    case_directories: list[CaseDirectory]
    recorded_verdicts: str
    """The content of the recorded judge's verdict file."""

    def read_case(self, directory: CaseDirectory, blobs: CaseBlobs) -> Case:
        """Read a case and add its content to `blobs`. This may run in a child process, so it must not keep state."""

    def build_setup(self, rule_names: Collection[str]) -> TenantSetup:
        """Build the tenant's setup. It includes those of `rule_names` that exist."""


class CaseReadResult(NamedTuple):
    directory: CaseDirectory
    case_json: str | None
    """The serialized case, or None if it is invalid. JSON is faster to send through a pipe than a pickled `Case`."""
    blobs: Sequence[tuple[Blob, bool]] = ()
    problems: Sequence[Problem] = ()
    inputs_sha: bytes | None = None
    """Set if the result is to be added to the replay cache."""

    @property
    def tenant(self) -> str:
        return self.directory.tenant


def read_case(source: CaseSource, directory: CaseDirectory) -> CaseReadResult:
    case = source.read_case(directory, blobs := CaseBlobs())
    return CaseReadResult(directory, case.to_json(), list(blobs))


def read_cases(
    sources: Mapping[str, CaseSource], read: Callable[[CaseSource, CaseDirectory], CaseReadResult] = read_case
) -> Generator[CaseReadResult]:
    """Read the cases of all sources, in parallel where possible, and yield the results in order.

    This empties each source's `case_directories`, so that their memory is free while the results are stored.
    """

    def try_read_case(directory: CaseDirectory) -> CaseReadResult:
        try:
            return read(sources[directory.tenant], directory)
        except InputError as error:
            return CaseReadResult(directory, None, problems=error.problems)

    directories = [directory for source in sources.values() for directory in source.case_directories]
    for source in sources.values():
        source.case_directories = []
    return map_in_parallel(try_read_case, directories)


class AnswerSource(Protocol):
    """Provides existing answers, for a run that only judges and gates them."""

    def get_trials(self, case: Case) -> list[Trial]:
        """Return the stored trials of `case`, or an empty list to exclude it from the run.

        This may set the case's wording hash and model to those that produced the answers.
        """

    def adapt_setup(self, tenant: str, planned_setup: TenantSetup) -> TenantSetup:
        """Return `planned_setup` with the prompt and the reviewer that produced the answers."""
