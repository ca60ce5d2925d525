"""Git commands and mirrors, in-memory file trees, case fixtures, and the source files of external reviewers."""

lazy from goldgate_worker.repository.archive import pack_fixture, read_tree, split_fixture
lazy from goldgate_worker.repository.case_fixture import CaseFixture
lazy from goldgate_worker.repository.checkout import BASE_BRANCH, HEAD_BRANCH, create_checkout, get_commit_ids
lazy from goldgate_worker.repository.git import DIFF_OPTIONS, Git, GitError, GitExitCodeError
lazy from goldgate_worker.repository.mirror import FETCH_TIMEOUT_S, GitMirror, is_local_url
lazy from goldgate_worker.repository.patching import apply_diff
lazy from goldgate_worker.repository.reviewer_sources import (
    MAX_SOURCE_BYTES,
    combine_source_hashes,
    find_differing_files,
    find_source_files,
    hash_source_files,
    unload_edited_modules,
)
lazy from goldgate_worker.repository.revisions import (
    RevisionPair,
    RevisionTree,
    TreeReader,
    build_revisions_from_commits,
)
lazy from goldgate_worker.repository.tree import (
    EXECUTABLE_MODE,
    FILE_MODE,
    FileTree,
    TreeChanges,
    TreeEntry,
    make_file_entry,
    validate_relative_path,
    walk_files,
    write_tree,
)

__all__ = [
    "BASE_BRANCH",
    "DIFF_OPTIONS",
    "EXECUTABLE_MODE",
    "FETCH_TIMEOUT_S",
    "FILE_MODE",
    "HEAD_BRANCH",
    "MAX_SOURCE_BYTES",
    "CaseFixture",
    "FileTree",
    "Git",
    "GitError",
    "GitExitCodeError",
    "GitMirror",
    "RevisionPair",
    "RevisionTree",
    "TreeChanges",
    "TreeEntry",
    "TreeReader",
    "apply_diff",
    "build_revisions_from_commits",
    "combine_source_hashes",
    "create_checkout",
    "find_differing_files",
    "find_source_files",
    "get_commit_ids",
    "hash_source_files",
    "is_local_url",
    "make_file_entry",
    "pack_fixture",
    "read_tree",
    "split_fixture",
    "unload_edited_modules",
    "validate_relative_path",
    "walk_files",
    "write_tree",
]
