"""Select and render the CI configuration that runs `goldgate ci` in a project's repository."""

import json
import os
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate_worker.config import ForgeName
from goldgate_worker.repository import Git, GitError
from goldgate_worker.util import InputError

_GITLAB_CI_PATH, _AZURE_CI_PATH = ".gitlab-ci.yml", "azure-pipelines.yml"
_CI_FILE_PATTERNS: dict[ForgeName, tuple[str, ...]] = {
    "gitlab": (_GITLAB_CI_PATH,),
    "azure": ("azure-pipelines*.y*ml", ".azure-pipelines/*.y*ml", ".azuredevops/**/*.y*ml"),
    "github": (".github/workflows/*.y*ml",),
}
_REMOTE_PATTERNS: dict[ForgeName, str] = {
    "azure": r"dev\.azure\.com[:/]|\.visualstudio\.com[:/]|/_git/",
    "gitlab": r"^(\w+://)?[^/]*gitlab[^/:]*[:/]",
    "github": r"^(\w+://)?[^/]*(github[^/:]*|\.ghe\.com)[:/]",
}


class CiRecipe(NamedTuple):
    root: Path
    """The root of the repository, or the project's directory if it is in none."""
    path: str
    """Relative to `root`."""
    text: str
    next_steps: list[str]


def build_ci_recipe(project_directory: Path, system: ForgeName | None, source: str | None) -> CiRecipe:
    """Render the recipe of `system`, by default the one that fits the repository's remote and CI files.

    Args:
        source: What pip installs goldgate from. The default is the URL that this installation came from, if any.
    """
    root = _find_repository_root(project_directory)
    project_path = project_directory.relative_to(root).as_posix()
    system, source = system or _detect_ci_system(root), source or _find_installation_url()
    for label, value in (("the project's path", project_path), ("--source", source or "")):
        if "$" in value or not value.isprintable():
            raise InputError(f"{label} must contain no control character and no $, which CI systems expand")
    if re.search(r"://[^/@]*:[^/@]*@|https?://[^/@]*@", source or ""):
        raise InputError("--source is written to a committed file, so it must contain no credentials")
    name = "-".join(["goldgate", *re.findall(r"[a-z0-9]+", project_path.lower())])
    environment = Environment(
        "<%",
        "%>",
        "<<",
        ">>",
        loader=PackageLoader("goldgate.authoring", "recipes"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quote"] = lambda value: json.dumps(value, ensure_ascii=False)
    text = environment.get_template(f"{system}.yml.jinja").render(name=name, project_path=project_path, source=source)
    path = _select_path(root, system, name, project_path)
    next_steps = [] if source else [f"Set GOLDGATE_SOURCE in {path} to the git URL that pip installs goldgate from."]
    if system == "gitlab" and path != _GITLAB_CI_PATH:
        next_steps.append(
            f"Add `include: [local: {path}]` to {_GITLAB_CI_PATH}, and run its other jobs in merge request pipelines"
            " too, because only one pipeline gates a merge request."
        )
    if system == "azure":
        next_steps.append(f"Create a pipeline from {path}, and require it for pull requests.")
    return CiRecipe(root, path, text, next_steps)


def _select_path(root: Path, system: ForgeName, name: str, project_path: str) -> str:
    """Return the CI system's default path, unless a file there has another purpose."""
    if system == "github":
        return f".github/workflows/{name}.yml"
    default_path, own_path = (
        (_GITLAB_CI_PATH, f".gitlab/{name}.yml")
        if system == "gitlab"
        else (_AZURE_CI_PATH, f".azure-pipelines/{name}.yml")
    )
    if not os.path.lexists(root / default_path):
        return own_path if os.path.lexists(root / own_path) else default_path
    with suppress(OSError):
        project_line = f"GOLDGATE_PROJECT: {json.dumps(project_path, ensure_ascii=False)}"
        if project_line.encode() in (root / default_path).read_bytes():
            return default_path
    return own_path


def _find_repository_root(directory: Path) -> Path:
    root = next((path for path in (directory, *directory.parents) if (path / ".git").exists()), directory)
    # An ignored directory is no part of the repository around it.
    with suppress(GitError):
        if root != directory and Git(root).run("check-ignore", "--", f"{directory}/", allowed_exit_codes=(0, 1)):
            return directory
    return root


def _detect_ci_system(root: Path) -> ForgeName:
    systems = [
        system for system, patterns in _CI_FILE_PATTERNS.items() if any(any(root.glob(pattern)) for pattern in patterns)
    ]
    remote_url = _read_remote_url(root).lower()
    forge = next((forge for forge, pattern in _REMOTE_PATTERNS.items() if re.search(pattern, remote_url)), None)
    # Azure Pipelines also builds GitHub's pull requests. Other files are of a mirror, which has no pull requests.
    if forge == "github" and "azure" in systems and "github" not in systems:
        return "azure"
    return forge or next(iter(systems), "github")


def _read_remote_url(root: Path) -> str:
    """Return the URL of the remote `origin`, or else of the first remote, or "" if there is none."""
    with suppress(GitError):
        if (root / ".git").exists() and (names := Git(root).run_and_decode("remote").split()):
            return Git(root).run_and_decode("remote", "get-url", "--", "origin" if "origin" in names else names[0])
    return ""


def _find_installation_url() -> str | None:
    """Return the remote URL that goldgate was installed from, which pip records as PEP 610 specifies."""
    with suppress(PackageNotFoundError):
        origin = json.loads(distribution("goldgate").read_text("direct_url.json") or "{}")
        if urlsplit(url := origin.get("url", "")).scheme in ("https", "ssh") and "$" not in url:
            vcs = origin.get("vcs_info")
            requirement = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else str(url)
            return requirement + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")
    return None
