"""Conversion of corpus cases on disk to the `Case` records of a run's snapshot."""

from collections.abc import Collection
from functools import cached_property

from goldgate.project import (
    CaseDirectory,
    LoadedCase,
    ParsedDiff,
    Project,
    PromptFiles,
    assemble_case_prompt,
    list_case_directories,
    load_case,
    read_recorded_verdicts,
    resolve_case_diff,
)
from goldgate.runner.sources import CaseBlobs
from goldgate_worker.domain import (
    Case,
    Commits,
    Expected,
    PathResolver,
    TenantSetup,
    extract_excerpt,
    format_location,
    get_visible_ranges,
)
from goldgate_worker.scoring import compute_scorer_sha, get_assessing_judge
from goldgate_worker.util import InputError, compute_fingerprint, compute_sha256
lazy from goldgate.project import find_checks_directory, pin_commits
lazy from goldgate.runner.tasks import store_acceptance_case
lazy from goldgate_worker.repository import pack_fixture, split_fixture


class CorpusCaseSource:
    """The `CaseSource` for one tenant's golden pull requests.

    With `has_stored_answers`, the cases are neither sent to a reviewer nor replayed from mock.json.
    """

    def __init__(
        self,
        project: Project,
        prompt_files: PromptFiles,
        tenant: str,
        tenant_directory: str,
        *,
        live: bool,
        has_stored_answers: bool,
    ) -> None:
        self._project, self._is_live = project, live
        self.case_directories = list_case_directories(project, tenant, tenant_directory)
        self._settings = settings = project.config.get_tenant_settings(tenant)
        self._prompt_builder = prompt_files.load_prompt_builder(settings.reviewer, tenant)
        self._is_replay = not live and not has_stored_answers
        self._reads_files = (
            live and not has_stored_answers and settings.reviewer.reads_files
        ) or settings.judge.reads_files
        self._reads_diff = live or self._reads_files or get_assessing_judge(settings) is not None
        # Replaying a case defined by commits needs no network access, unless a setting depends on the diff's content.
        self._needs_full_diff = (
            self._reads_diff or self._prompt_builder.depends_on_diff or settings.scoring.only_in_diff
        )
        self.recorded_verdicts = read_recorded_verdicts(project, settings.judge)

    def build_setup(self, rule_names: Collection[str]) -> TenantSetup:
        settings = self._settings
        rule_texts = self._prompt_builder.get_rule_texts(filter(self._prompt_builder.has_rule, rule_names))
        return TenantSetup(
            prompt_sha=self._prompt_builder.compute_wording_sha(rule_texts),
            scorer_sha=compute_scorer_sha(settings, self.recorded_verdicts),
            settings=settings.redact_secrets(),
            template=self._prompt_builder.template,
            rules=rule_texts,
        )

    @cached_property
    def settings_sha(self) -> str | None:
        """The hash of all that a replayed case depends on besides its own three files, or None if that is unknown."""
        if not self._is_replay or self._reads_files or self._project.overrides:
            return None
        rule_shas = [rule_set.sha for rule_set in self._prompt_builder.rule_sets]
        return compute_fingerprint(self._settings.to_json(), self._prompt_builder.template, rule_shas)

    def store_diff(self, content: bytes, blobs: CaseBlobs) -> str:
        return blobs.put(content, is_replicated=self._reads_diff)

    def read_case(self, directory: CaseDirectory, blobs: CaseBlobs) -> Case:
        return self.build_case(load_case(self._project, directory, with_mock=self._is_replay), blobs)

    def build_case(self, case: LoadedCase, blobs: CaseBlobs) -> Case:
        directory = case.directory
        diff = resolve_case_diff(self._project, case) if self._needs_full_diff else case.diff
        if self._is_live and diff is None:
            raise InputError("has neither a pr.diff nor commits, so it can only be replayed", directory.path)
        if self._is_replay and case.recording is None:
            raise InputError("has no mock.json to replay; `goldgate run --live --record` writes one", directory.path)
        prompt = assemble_case_prompt(self._prompt_builder, case, diff, omits_text=True)
        visible_ranges = get_visible_ranges(diff.files) if diff else None
        path_resolver = PathResolver(visible_ranges or ())
        labels = case.labels
        planned_case = Case(
            tenant=directory.tenant,
            name=directory.name,
            title=labels.title,
            description=labels.description or "",
            tags=labels.tags,
            expected=_normalize_labels(labels.expected, path_resolver),
            acceptable=_normalize_labels(labels.acceptable, path_resolver),
            false_positives=_normalize_labels(labels.false_positives, path_resolver),
            diff=self.store_diff(diff.content, blobs) if diff else None,
            fixture=self._store_fixture(case, blobs),
            commits=self._pin_commits(case),
            visible=visible_ranges,
            input_sha=self._compute_input_sha(case, diff),
            wording_sha=self._prompt_builder.compute_wording_sha(prompt.rules),
            prompt_sha=prompt.sha,
            rules=list(prompt.rules),
            tier=prompt.tier,
            model=prompt.model,
            caps=prompt.caps if self._is_live else None,
            recorded=case.recording,
            checks=self._store_checks(case, blobs) if self._is_live and labels.checks else None,
            draft=labels.draft,
        )
        if diff and self._settings.scoring.match == "issue":
            planned_case.excerpts = {
                format_location(label.file, label.lines): extract_excerpt(diff.files, label.file, label.lines)
                for label in planned_case.labels
                if label.file and label.lines
            }
        return planned_case

    def _compute_input_sha(self, case: LoadedCase, diff: ParsedDiff | None) -> str:
        """Hash the reviewer's input, except line endings (a checkout may convert them) and data unused in a replay."""
        labels = case.labels
        if not self._is_live and case.diff is None:
            return compute_fingerprint(labels.repo and (labels.repo.base, labels.repo.head))
        diff_sha = compute_sha256(diff.content.replace(b"\r", b"").rstrip(b"\n") + b"\n" if diff else b"")
        return compute_fingerprint(diff_sha, labels.title, labels.description or "") if self._is_live else diff_sha[:24]

    def _store_fixture(self, case: LoadedCase, blobs: CaseBlobs) -> str | None:
        if not (case.repo_directory and self._reads_files):
            return None
        return blobs.put(*split_fixture(pack_fixture(case.repo_directory)))

    def _store_checks(self, case: LoadedCase, blobs: CaseBlobs) -> str:
        return store_acceptance_case(self._project, find_checks_directory(self._project, case), blobs)[1]

    def _pin_commits(self, case: LoadedCase) -> Commits | None:
        if case.labels.repo is None or not self._reads_files:
            return None
        return pin_commits(self._project, case)


def _normalize_labels(labels: list[Expected], path_resolver: PathResolver) -> list[Expected]:
    """Resolve each label's path to git's spelling, and sort the labels so that their order in case.yaml is ignored."""
    for label in labels:
        if label.file and (path := path_resolver.resolve(label.file)) != label.file:
            label.file = path
    return sorted(labels, key=Expected.get_sort_key)
