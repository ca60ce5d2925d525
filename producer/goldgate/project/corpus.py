"""Discovering a project's tenants and cases, and loading a case's files."""

import os
import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from goldgate.project.layout import Project
from goldgate_worker.domain import (
    MAX_DIFF_BYTES,
    CaseFile,
    FileDiff,
    MockRecording,
    decode_diff,
    normalize_diff,
    parse_diff,
    read_findings,
)
from goldgate_worker.util import (
    MAX_TEXT_BYTES,
    InputError,
    Problem,
    decode_text,
    ensure_within_roots,
    format_suggestion,
    load_yaml,
    parse_json,
    read_bytes,
    validate_input,
)

_CASE_ENTRY_NAMES = ("case.yaml", "pr.diff", "mock.json", "repo")
_MAX_BYTES_BY_NAME = {"case.yaml": MAX_TEXT_BYTES, "pr.diff": MAX_DIFF_BYTES, "mock.json": MAX_TEXT_BYTES}
_NAME_CORRECTIONS = {"case.yml": "case.yaml", "pr.patch": "pr.diff"} | {
    name + suffix: name for name in _CASE_ENTRY_NAMES for suffix in ("", ".txt")
}


class CaseDirectory(NamedTuple):
    """Where a case is. Cases share the string of their parent's path, which halves the memory of a corpus's list."""

    tenant: str
    name: str
    parent_path: str
    entry_name: str
    """The name on disk, which may be in another Unicode form."""

    @classmethod
    def from_path(cls, tenant: str, name: str, path: str) -> CaseDirectory:
        parent_path, _, entry_name = path.rpartition(os.sep)
        return cls(tenant, name, sys.intern(parent_path), name if entry_name == name else entry_name)

    @property
    def path(self) -> str:
        return f"{self.parent_path}{os.sep}{self.entry_name}"


class CaseFiles(NamedTuple):
    """A case's files before they are parsed. Each dictionary is keyed by file name."""

    directory: CaseDirectory
    paths: dict[str, str]
    contents: dict[str, bytes]
    problems: dict[str, Sequence[Problem]]
    """Why a file could not be read."""


class ParsedDiff(NamedTuple):
    """A unified diff as normalized bytes and as parsed files."""

    content: bytes
    files: list[FileDiff]

    @property
    def text(self) -> str:
        """Decoded on each use, because the text can take four times the memory of the bytes."""
        return decode_diff(self.content)

    @classmethod
    def parse(cls, content: bytes, source: Path | str) -> ParsedDiff:
        content = normalize_diff(content)
        return cls(content, parse_diff(content, source))


@dataclass(slots=True)
class LoadedCase:
    directory: CaseDirectory
    labels: CaseFile
    diff: ParsedDiff | None
    recording: MockRecording | None
    repo_directory: Path | None

    @property
    def labels_file(self) -> Path:
        return Path(self.directory.path, "case.yaml")


def list_tenant_directories(project: Project, selected_tenants: Sequence[str] = ()) -> dict[str, str]:
    """Return the directory of each tenant, sorted by name. A non-empty `selected_tenants` filters the result."""
    if not project.corpus.is_dir():
        raise InputError("there is no such directory; `goldgate init` creates an example project", project.corpus)
    directories = _list_subdirectories(project, str(project.corpus))
    if not directories:
        raise InputError("holds no cases; a case is a directory TENANT/CASE with a case.yaml", project.corpus)
    selected_names = {_require_known_name(name, directories, "tenant", project.corpus) for name in selected_tenants}
    return {name: path for name, path in directories.items() if name in selected_names or not selected_tenants}


def list_case_directories(project: Project, tenant: str, directory: str) -> list[CaseDirectory]:
    """Return the cases in a tenant's `directory`, sorted by name. Raise InputError if there are none."""
    if Path(directory, "case.yaml").exists():
        raise InputError(
            "contains a case.yaml but is at the tenant level; a case is a directory TENANT/CASE", directory
        )
    if not (directories := _list_subdirectories(project, directory)):
        raise InputError("holds no cases", directory)
    return [CaseDirectory.from_path(tenant, name, path) for name, path in directories.items()]


def split_case_reference(project: Project, reference: str) -> list[str]:
    """Return the tenant and the case name in `reference`, which may be a path that starts with the corpus."""
    segments = reference.replace("\\", "/").rstrip("/").removeprefix(f"{project.corpus.name}/").split("/")
    if len(segments) != 2:
        raise InputError(f"a case reference must have the form TENANT/CASE, got {reference!r}")
    return segments


def find_case_directory(project: Project, reference: str) -> CaseDirectory:
    """Return the directory of the case that `reference` names as TENANT/CASE."""
    segments = split_case_reference(project, reference)
    [(tenant, directory)] = list_tenant_directories(project, segments[:1]).items()
    cases = _list_subdirectories(project, directory)
    name = _require_known_name(segments[1], cases, "case", directory)
    return CaseDirectory.from_path(tenant, name, cases[name])


def load_case(project: Project, directory: CaseDirectory, *, with_mock: bool = True) -> LoadedCase:
    """Read and validate a case's files. Raise one InputError with the problems of all of them."""
    return parse_case_files(read_case_files(project, directory, with_mock=with_mock))


def read_case_files(project: Project, directory: CaseDirectory, *, with_mock: bool = True) -> CaseFiles:
    files = CaseFiles(directory, _list_case_entries(project, directory.path), {}, {})
    for name, max_bytes in _MAX_BYTES_BY_NAME.items():
        if name in files.paths and (with_mock or name != "mock.json"):
            try:
                files.contents[name] = read_bytes(files.paths[name], max_bytes)
            except InputError as error:
                files.problems[name] = error.problems
    return files


def parse_case_files(files: CaseFiles) -> LoadedCase:
    """Validate a case's files. Raise one InputError with the problems of all of them."""
    directory, paths = files.directory, files.paths
    problems: list[Problem] = []

    def parse_optional_file[T](name: str, parse: Callable[[bytes, str], T]) -> T | None:
        problems.extend(files.problems.get(name, ()))
        try:
            return parse(files.contents[name], paths[name]) if name in files.contents else None
        except InputError as error:
            problems.extend(error.problems)
            return None

    labels = parse_optional_file("case.yaml", _parse_labels)
    diff = parse_optional_file("pr.diff", ParsedDiff.parse)
    recording = parse_optional_file("mock.json", _parse_mock_recording)
    if labels is None or problems:
        raise InputError(problems or [Problem("has no case.yaml", directory.path)])
    if diff and not diff.files and labels.expected:
        raise InputError(
            "is empty, but the case expects findings; regenerate the diff or delete the file", paths["pr.diff"]
        )
    case = LoadedCase(directory, labels, diff, recording, Path(paths["repo"]) if "repo" in paths else None)
    if commits := labels.repo:
        if case.repo_directory:
            raise InputError("sets repo, but the case also has a repo/ directory; remove one", case.labels_file)
        if sum(map(bool, (commits.base, commits.head, diff))) < 2:
            raise InputError("repo: requires at least two of base, head and a pr.diff", case.labels_file)
    return case


def _parse_labels(content: bytes, path: str) -> CaseFile:
    return load_yaml(CaseFile, decode_text(content, path), path)


def _parse_mock_recording(content: bytes, path: str) -> MockRecording:
    text = decode_text(content, path)
    value = parse_json(text, path)
    findings = read_findings(value, path, text)
    other_fields = {key: value[key] for key in ("unusable", "reviewer_rules") if key in value}
    return validate_input(MockRecording, {"findings": findings, **other_fields}, path, text)


def _list_case_entries(project: Project, directory: str) -> dict[str, str]:
    """Return the path of each entry of a case's directory by name, rejecting misnamed files and invalid links."""
    entries = {entry.name: entry for entry in _scan_directory(directory)}
    for name, entry in entries.items():
        if name in _CASE_ENTRY_NAMES:
            _validate_symlink(project, entry)
        elif (expected_name := _NAME_CORRECTIONS.get(name.lower())) and expected_name not in entries:
            raise InputError(f"is not read under this name; rename it to {expected_name}", entry.path)
    return {name: entry.path for name, entry in entries.items()}


def _list_subdirectories(project: Project, directory: str) -> dict[str, str]:
    paths_by_name: dict[str, str] = {}
    for entry in _scan_directory(directory):
        if entry.name.startswith((".", "__")):
            continue
        _validate_symlink(project, entry)
        if entry.is_dir():
            # macOS stores names in decomposed form (NFD), and a baseline must refer to the same case everywhere.
            name = unicodedata.normalize("NFC", entry.name)
            if not name.isprintable():
                raise InputError(f"the name {name!r} contains non-printable characters; rename it", directory)
            if paths_by_name.setdefault(name, entry.path) != entry.path:
                raise InputError(f"two directories are named {name!r} after Unicode normalization", directory)
    return dict(sorted(paths_by_name.items()))


def _scan_directory(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", directory) from error


def _validate_symlink(project: Project, entry: os.DirEntry[str]) -> None:
    if entry.is_symlink() and not ensure_within_roots(Path(entry.path), project.root, project.corpus).exists():
        raise InputError("is a dangling symbolic link", entry.path)


def _require_known_name(name: str, directories: dict[str, str], kind: str, parent_directory: Path | str) -> str:
    """Return `name` in NFC form, or raise InputError if it is not a key of `directories`."""
    name = unicodedata.normalize("NFC", name)
    if name not in directories:
        raise InputError(f"has no {kind} {name!r}{format_suggestion(name, directories)}", parent_directory)
    return name
