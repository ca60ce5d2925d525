"""Compute the tree that merging a commit into the trusted branch would produce, without a work tree."""

import os

from goldgate.serve.commits.tree import CommitTree, CommitTrees
from goldgate_worker.repository import Git, GitError


def load_commit_trees(
    git: Git, trusted_commit: str, commit: str, project_directory: str, *, merges: bool = True
) -> CommitTrees:
    """Return the trees that a check compares.

    The commit is evaluated as it is if `merges` is false, or if it has no history in common with the trusted branch.
    """
    trees_by_id: dict[str, CommitTree] = {}

    def load_tree(commit_id: str) -> CommitTree:
        if commit_id not in trees_by_id:
            trees_by_id[commit_id] = CommitTree(git, commit_id, project_directory)
        return trees_by_id[commit_id]

    merge_base_id = git.find_merge_base(trusted_commit, commit) or trusted_commit
    trusted, merge_base, head = map(load_tree, (trusted_commit, merge_base_id, commit))
    if not merges or merge_base is trusted:
        return CommitTrees(trusted, merge_base, head, before=merge_base, after=head)
    tree_id, conflicted_paths = _merge_commits(git, trusted_commit, commit)
    merged = CommitTree(git, tree_id, project_directory, conflicted_paths)
    return CommitTrees(trusted, merge_base, head, before=trusted, after=merged)


def _merge_commits(git: Git, trusted_commit: str, commit: str) -> tuple[str, list[str]]:
    """Return the id of the merged tree, and the paths that have conflicts."""
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    # The exit code is 1 for a conflict, and 129 if git does not know these options.
    output = git.run("merge-tree", *options, trusted_commit, commit, allowed_exit_codes=(0, 1, 129))
    tree_id, *paths = output.split(b"\0")
    if not paths:
        raise GitError(f"git merge-tree could not merge {commit} into {trusted_commit}; git 2.38 or later is required")
    return tree_id.decode(), [os.fsdecode(path) for path in paths if path]
