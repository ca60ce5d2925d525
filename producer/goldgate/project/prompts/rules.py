"""Loading rules: Markdown files that are routed to cases by the path globs in their front matter."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from goldgate.project.prompts.discovery import MARKDOWN_SUFFIXES, RuleDiscovery, RuleFile, get_relative_path
from goldgate.project.prompts.front_matter import FrontMatter, split_front_matter
from goldgate.project.prompts.imports import IMPORTING_FILE_NAMES, find_references, resolve_imports
from goldgate.project.prompts.notices import RuleNotice, RuleNoticeCause
from goldgate_worker.util import MB, InputError, Problem, compile_globs, compute_sha256, ensure_within_roots, read_text


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    text: str
    globs: tuple[str, ...]
    """If empty, the rule applies to every case that changes a path in its scope."""
    scope: str
    """A directory with a trailing slash, or an empty string for the whole repository."""
    path: str
    """The rule's file, relative to the config's directory."""

    def describe_routing(self) -> str:
        return " ".join(filter(None, (", ".join(self.globs), self.scope and f"under {self.scope}")))


class RuleSet:
    """The rules of one file or directory. Glob matches are memoized per path, since cases share most paths."""

    def __init__(self, rules: list[Rule], notices: list[RuleNotice]) -> None:
        self.rules = {rule.name: rule for rule in rules}
        self.notices = notices
        self._unconditional_names = {rule.name for rule in rules if not rule.globs and not rule.scope}
        self._matchers = [(rule.name, _build_matcher(rule)) for rule in rules if rule.globs or rule.scope]
        self._match_path_cached = lru_cache(maxsize=16_384)(self._match_path)

    @property
    def depends_on_paths(self) -> bool:
        return bool(self._matchers)

    @cached_property
    def sha(self) -> str:
        """The hash of the rules' texts and routing."""
        return compute_sha256(repr(self.rules))

    def match_rule_names(self, paths: Iterable[str]) -> set[str]:
        """Return the names of the rules that apply to a change of `paths`."""
        return (
            self._unconditional_names.union(*map(self._match_path_cached, paths))
            if self._matchers
            else self._unconditional_names
        )

    def _match_path(self, path: str) -> tuple[str, ...]:
        return tuple(name for name, matches in self._matchers if matches(path))


def load_rules(discovery: RuleDiscovery, root: Path) -> RuleSet:
    """Read the discovered rule files. Raise one InputError with the problems of all of them."""
    rules: dict[str, Rule] = {}
    notices = list(discovery.notices)
    problems: list[Problem] = []
    for file in discovery.files:
        try:
            rule = _read_rule(file, root, notices)
            if rule and (existing_rule := rules.setdefault(rule.name, rule)) is not rule:
                raise InputError(f"the rule name {rule.name!r} is already used by {existing_rule.path}", file.path)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(problems)
    return RuleSet(list(rules.values()), notices)


def normalize_prompt_text(text: str) -> str:
    """Normalize Unicode and strip trailing whitespace, so that an editor's automatic changes do not alter a hash."""
    return "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", text).strip().split("\n"))


def _build_matcher(rule: Rule) -> Callable[[str], bool]:
    matches = compile_globs(rule.globs or ("*",))
    if not (scope := rule.scope):
        return matches
    # The globs of a nested rule are written relative to its scope in some repositories, and to the root in others.
    are_root_relative = any(glob.lstrip("!./").startswith(scope.lstrip(".")) for glob in rule.globs)
    return lambda path: path.startswith(scope) and matches(path if are_root_relative else path.removeprefix(scope))


def _read_rule(file: RuleFile, root: Path, notices: list[RuleNotice]) -> Rule | None:
    """Return the rule, or None if its front matter excludes it from reviews. Appends to `notices`."""
    path = get_relative_path(file.path, root)
    front_matter, text = FrontMatter(), read_text(ensure_within_roots(file.path, root), MB)
    if file.path.name != ".cursorrules":
        front_matter, text = split_front_matter(text, file.path, allow_unknown_keys=file.is_editor_file)
    globs = () if front_matter.always_apply else front_matter.patterns
    needs_globs = not front_matter.always_apply and (file.is_cursor_rule or front_matter.always_apply is False)
    if front_matter.excludes_code_review:
        notices.append(RuleNotice(path, RuleNoticeCause.EXCLUDED))
        return None
    if needs_globs and not any(glob.strip() for glob in globs):
        notices.append(RuleNotice(path, RuleNoticeCause.ON_REQUEST))
        return None
    if file.path.name.endswith(".instructions.md") and not globs and not front_matter.always_apply:
        notices.append(RuleNotice(path, RuleNoticeCause.NO_APPLY_TO))
    text, unexpanded_paths = _expand_references(file, text, root)
    if unexpanded_paths:
        notices.append(RuleNotice(path, RuleNoticeCause.UNEXPANDED_REFERENCE, ", ".join(unexpanded_paths)))
    name = unicodedata.normalize("NFC", front_matter.id or file.name)
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise InputError(f"the rule name {name!a} is not valid UTF-8; rename the file", file.path.parent)
    return Rule(name, normalize_prompt_text(text), globs, file.scope, path)


def _expand_references(file: RuleFile, text: str, root: Path) -> tuple[str, list[str]]:
    """Return `text` followed by the files that it imports, and the referenced files that are not included."""

    def read_import(path: Path) -> str | None:
        return read_text(ensure_within_roots(path, root), MB) if path.is_file() else None

    if file.is_repository_file and file.path.name in IMPORTING_FILE_NAMES:
        imported, rejected = resolve_imports(file.path, text, root, read_import)
        for path, content in imported.items():
            text = f"{text.rstrip()}\n\nContents of {get_relative_path(path, file.path.parent)}:\n\n{content.strip()}"
        if len(text.encode()) > MB:
            raise InputError("exceeds the limit of 1 MB together with its imports", file.path)
        # A mention such as @alice or @types/node is not a file reference.
        unexpanded = [path for path in rejected if path.suffix.lower() in MARKDOWN_SUFFIXES or path.is_file()]
    else:
        targets = find_references(text) if file.is_editor_file else []
        candidates = (directory / target for target in targets for directory in (file.path.parent, root))
        unexpanded = [path for path in candidates if path.is_file()]
    return text, list(dict.fromkeys(get_relative_path(path, root) for path in unexpanded))
