"""Locating a project's config file and directories."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from goldgate.project.baseline_file import BaselineFile
from goldgate_worker.config import Config
from goldgate_worker.domain import REPORT_FILE_NAMES
from goldgate_worker.util import InputError, ensure_within_roots, load_yaml, read_text
lazy from goldgate.project.overrides import OverriddenConfig, ReviewerOverrides

CONFIG_FILE_NAME = "goldgate.yaml"

type PathLike = Path | str


@dataclass(frozen=True, slots=True)
class Project:
    """A project's parsed config and resolved directories."""

    root: Path
    config: Config
    config_file: Path | None
    corpus: Path
    baselines: Path
    output_directory: Path
    overrides: ReviewerOverrides | None = field(default=None, kw_only=True)

    @property
    def config_directory(self) -> Path:
        """The base directory of relative paths in the config."""
        return self.config_file.parent if self.config_file else self.root

    @property
    def state_directory(self) -> Path:
        return self.root / ".goldgate"

    def apply_overrides(self, overrides: ReviewerOverrides | None) -> Project:
        """Return this project with `overrides` applied to every tenant's reviewer, in place of any earlier ones."""
        if not overrides:
            return self
        return replace(self, config=OverriddenConfig.from_config(self.config, overrides), overrides=overrides)

    def get_baseline_file(self, tenant: str) -> BaselineFile:
        return BaselineFile(ensure_within_roots(self.baselines / f"{tenant}.json", self.root, self.baselines))


def find_config_file(path: PathLike | None) -> Path | None:
    """Return the absolute form of `path`, or by default goldgate.yaml in the working directory if it exists."""
    if path is not None:
        return Path(path).parent.resolve() / Path(path).name
    working_directory = Path.cwd().resolve()
    if (working_directory / CONFIG_FILE_NAME).is_symlink() or (working_directory / CONFIG_FILE_NAME).exists():
        return ensure_within_roots(working_directory / CONFIG_FILE_NAME, working_directory)
    # Reject a misnamed config: running with the defaults instead of the user's settings would give a wrong result.
    for candidate in working_directory.glob("[Gg]old[Gg]ate.[Yy]*"):
        if candidate.name.lower() in (CONFIG_FILE_NAME, "goldgate.yml", "goldgate.yaml.txt"):
            raise InputError(
                f"is not read under this name; rename it to {CONFIG_FILE_NAME}, or pass it as --config", candidate
            )
    return None


def load_config(config_file: Path | None) -> Config:
    return load_yaml(Config, read_text(config_file), config_file) if config_file else Config()


def open_project(
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    baselines: PathLike | None = None,
    output_directory: PathLike | None = None,
) -> Project:
    """Load the config and resolve the project's directories. An argument of None selects the default."""
    config_file = find_config_file(config)
    return build_project(load_config(config_file), config_file, corpus, baselines, output_directory)


def open_project_for_run(
    config: PathLike | None = None,
    corpus: PathLike | None = None,
    baselines: PathLike | None = None,
    output_directory: PathLike | None = None,
) -> Project:
    """Delete the project's reports, then open it, so that no failure leaves a stale verdict behind."""
    config_file = None
    try:
        config_file = find_config_file(config)
    finally:
        report_directory = build_project(Config(), config_file, ".", ".", output_directory).output_directory
        for name in REPORT_FILE_NAMES:
            (report_directory / name).unlink(missing_ok=True)
    return build_project(load_config(config_file), config_file, corpus, baselines, output_directory)


def build_project(
    config: Config,
    config_file: Path | None,
    corpus: PathLike | None,
    baselines: PathLike | None,
    output_directory: PathLike | None,
) -> Project:
    """Resolve the directories of a project whose config is already loaded.

    The root is the config's directory if that contains cases, and otherwise the working directory.
    """
    has_cases = config_file and any((config_file.parent / name).is_dir() for name in ("corpus", "acceptance"))
    root = config_file.parent if config_file and has_cases else Path.cwd().resolve()

    def resolve_directory(override: PathLike | None, default_name: str) -> Path:
        return Path(override).resolve() if override is not None else ensure_within_roots(root / default_name, root)

    return Project(
        root,
        config,
        config_file,
        resolve_directory(corpus, "corpus"),
        resolve_directory(baselines, "baselines"),
        resolve_directory(output_directory, "reports"),
    )
