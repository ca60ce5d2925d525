"""The job's git checkout, which is usually a shallow clone of one commit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from goldgate.forges import format_basic_authorization
from goldgate.serve.ci.job import CiJob
from goldgate_worker.repository import FETCH_TIMEOUT_S, Git, GitError
from goldgate_worker.util import InputError

_DEEPENING_OPTIONS = ("--deepen=1", "--deepen=32", "--deepen=256", "--deepen=2048", "--unshallow")
_AUTHORIZATION_VARIABLE = "GOLDGATE_GIT_AUTHORIZATION"


class Workspace:
    """The checkout that contains `project_directory`."""

    def __init__(self, project_directory: Path, job: CiJob) -> None:
        self._clone_url, self._credentials = job.repository.clone_url, job.git_credentials
        # A pull request could replace a directory of the path with a symbolic link, so none is resolved.
        project_directory = Path(os.path.normpath(project_directory.absolute()))
        candidates = (project_directory, *project_directory.parents)
        root = next((path for path in candidates if (path / ".git").exists() and not path.is_symlink()), None)
        if root is None:
            raise InputError("is not inside a git checkout; check the repository out first", project_directory)
        self.root, self.git = root, Git(root)
        git_paths = self.git.run("rev-parse", "--path-format=absolute", "--git-dir", "--git-path", "shallow")
        self._git_directory, self._shallow_path = map(Path, os.fsdecode(git_paths).splitlines())
        self.project_directory = project_directory
        self.project_path = project_directory.relative_to(root).as_posix()

    def fetch_commits(self, target_revision: str, pull_revision: str) -> tuple[str, str]:
        """Return the commit ids of both revisions, after fetching enough history to find their merge base."""
        target_commit, commit = self._fetch_commit(target_revision), self._fetch_commit(pull_revision)
        for option in _DEEPENING_OPTIONS:
            if not self._is_shallow or self._has_merge_base(target_commit, commit):
                break
            self._run_fetch([option], target_commit, commit)
        return target_commit, commit

    @contextmanager
    def switch_files(self, tree_id: str) -> Iterator[None]:
        """Give the tracked files their content in `tree_id` until the context exits.

        Untracked files, such as the reviewer's installed dependencies, are kept.
        """
        if len({*self.git.run_and_decode("rev-parse", "HEAD^{tree}", f"{tree_id}^{{tree}}").split()}) == 1:
            yield
            return
        self._update_files("HEAD", tree_id)
        try:
            yield
        finally:
            # This fails if the reviewer edited one of the files, which does not invalidate its results.
            with suppress(GitError):
                self._update_files(tree_id, "HEAD")

    def link_repository(self, export_root: Path) -> None:
        """Make `export_root` refer to this repository, so that an exported case can name it by a relative path."""
        export_root.mkdir(parents=True, exist_ok=True)
        (export_root / ".git").write_bytes(b"gitdir: " + os.fsencode(self._git_directory))

    def check_untracked(self, directory: Path, option: str) -> None:
        """Raise InputError if the checked-out commit supplies or redirects any file in `directory`."""
        directory = Path(os.path.normpath(directory.absolute()))
        if not directory.is_relative_to(self.root):
            return
        relative_path = directory.relative_to(self.root)
        has_link = any((self.root / path).is_symlink() for path in (relative_path, *relative_path.parents[:-1]))
        if has_link or self.git.run("--literal-pathspecs", "ls-files", "--", relative_path.as_posix()):
            raise InputError(f"is the {option} directory, so git must track no file in it or link to it", relative_path)

    def _update_files(self, old_tree: str, new_tree: str) -> None:
        self.git.run("update-index", "-q", "--refresh", allowed_exit_codes=(0, 1))
        self.git.run("read-tree", "-m", "-u", "--recurse-submodules", old_tree, new_tree)

    def _fetch_commit(self, revision: str) -> str:
        is_commit_id = re.fullmatch(r"[0-9a-f]{40}", revision)
        if is_commit_id and self.git.resolve_commit(revision):
            return revision
        self._run_fetch(["--depth=1"] if self._is_shallow else [], revision)
        return self.git.run_and_decode("rev-parse", "--verify", "FETCH_HEAD^{commit}")

    @property
    def _is_shallow(self) -> bool:
        return self._shallow_path.exists()

    def _has_merge_base(self, target_commit: str, commit: str) -> bool:
        """Return whether there is a merge base that no missing commit could supersede."""
        if (merge_base := self.git.find_merge_base(target_commit, commit)) in (None, target_commit):
            return merge_base is not None
        # A commit at the boundary of a shallow clone appears to have no parents.
        return not self.git.run("rev-list", "--max-parents=0", target_commit, commit, f"^{merge_base}")

    def _run_fetch(self, depth_options: list[str], *revisions: str) -> None:
        config_options: tuple[str, ...] = ()
        if self._credentials:
            # The environment keeps the password out of the command line. The empty value discards a header that the
            # checkout step stored, because a server rejects two.
            user_name, password = self._credentials
            os.environ[_AUTHORIZATION_VARIABLE] = f"Authorization: {format_basic_authorization(password, user_name)}"
            section = f"http.{self._clone_url}"
            config_options = (
                *("-c", f"{section}.extraHeader=", "-c", f"{section}.followRedirects=false"),
                f"--config-env={section}.extraHeader={_AUTHORIZATION_VARIABLE}",
            )
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", *depth_options)
        try:
            self.git.run(
                *config_options, "fetch", *options, "--", self._clone_url, *revisions, timeout_s=FETCH_TIMEOUT_S
            )
        finally:
            os.environ.pop(_AUTHORIZATION_VARIABLE, None)
