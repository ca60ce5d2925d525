"""The `reviewer` section: the reviewer that --live runs, and its prompt."""

from typing import ClassVar, Literal, get_args

from pydantic import Field

from goldgate_worker.config.caps import CapOverrides
from goldgate_worker.config.endpoint import Endpoint
from goldgate_worker.config.kinds import REVIEWER_KINDS, KindTraits, ReviewerKind
from goldgate_worker.config.serve import ForgeName
from goldgate_worker.config.values import EnvVarName, GlobList, StringList, Url
from goldgate_worker.util import Record

FindingsFormat = Literal[
    "goldgate",
    "reviewbench",
    "sarif",
    "rdjson",
    "rdjsonl",
    "github",
    "gitlab",
    "azure",
    "github-actions",
    "gitlab-code-quality",
    "azure-pipelines",
]

DEFAULT_CATEGORIES = ["correctness", "security", "performance", "reliability", "maintainability", "tests"]


class Tier(Record):
    """A model and caps for the diffs that meet all of its conditions. The first matching tier is used."""

    name: str
    min_lines: int | None = Field(None, ge=0, description="Lines added plus lines removed")
    max_lines: int | None = Field(None, ge=0)
    paths: GlobList = Field([], description="Globs, one of which a changed path must match")
    model: str | None = None
    caps: CapOverrides | None = None


class ReviewerSettings(Endpoint):
    PER_CASE_KEYS: ClassVar[set[str]] = {"prompt", "rules", "categories", "suggest_fixes", "tiers", "model", "caps"}
    """The settings that affect a case only through its prompt, model and caps, so they are compared case by case."""

    ACCESS_KEYS: ClassVar[tuple[str, ...]] = (*Endpoint.ACCESS_KEYS, "url", "headers_env", "command", "env", "function")

    kind: ReviewerKind = "model"
    prompt: str | None = Field(None, description="A text file; defaults to the built-in prompt")
    rules: StringList = Field([], description="Directories or files of rules")
    categories: StringList = Field(DEFAULT_CATEGORIES, description="The categories that the prompt offers")
    suggest_fixes: bool = Field(False, description="The prompt asks for a patch with each finding")
    tiers: list[Tier] = Field([], description="Other models and caps for some diffs")

    url: Url | None = Field(None, description="kind http: the URL to POST to")
    headers_env: dict[str, EnvVarName] = Field({}, description="kind http: the environment variable for each header")
    command: list[str] | None = Field(None, min_length=1, description="kind command: the program and its arguments")
    env: list[EnvVarName] = Field([], description="kind command: the environment variables passed to it")
    exit_codes: list[int] = Field([0, 1], description="kind command: the exit codes of a completed review")
    format: FindingsFormat = Field("goldgate", description="The format of the reviewer's findings")
    forge: ForgeName | None = Field(None, description="Serve the case from a fake forge on loopback")
    general_comments: bool | None = Field(
        None, description="Count your own reviewer's comments that name no file. By default, all but summaries count"
    )
    function: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$", description="kind python: module:name")
    version: str | None = Field(None, description="The version of your own reviewer, which enables caching")
    sources: StringList = Field([], description="Files and directories of your own reviewer, besides those detected")
    own_prompt: bool = Field(False, description="The reviewer assembles its own prompt, so its hash may differ")

    def dump_behaviour(self) -> dict[str, object]:
        """Return the settings that can change an answer, except those reflected in a case's prompt and model."""
        per_case_keys = {"prompt", "rules", "categories", "suggest_fixes", "model", "tiers"}
        transport_keys = {"base_url", "url", "api_key_env", "headers_env", "env", "sources", *self.DELIVERY_KEYS}
        tier_caps = {tier.name: tier.caps for tier in self.tiers if tier.caps}
        behaviour = self.model_dump(exclude=per_case_keys | transport_keys) | {"tiers": tier_caps}
        # Only a forge's comments have summaries, so for any other reviewer the default is the same as true.
        is_default_true = self.general_comments is None and not self.posts_comments
        return behaviour | ({"general_comments": True} if is_default_true else {})

    @property
    def posts_comments(self) -> bool:
        return self.forge is not None or self.format in get_args(ForgeName)

    @property
    def traits(self) -> KindTraits:
        return REVIEWER_KINDS[self.kind]

    @property
    def reads_files(self) -> bool:
        return self.traits.reads_files or self.forge is not None
