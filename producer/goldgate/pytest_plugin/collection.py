"""The tests that `pytest --goldgate` adds: one for each tenant, all decided by a single run."""

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

import pytest

from goldgate.project import (
    ACCEPTANCE_DIRECTORY_NAME,
    CONFIG_FILE_NAME,
    Project,
    get_command_options,
    list_acceptance_case_directories,
    list_gated_tenants,
    open_project,
)
from goldgate_worker.util import InputError, format_truncated_list
lazy from goldgate.api import run
lazy from goldgate.pytest_plugin.shared_run import RunOutcome, run_once
lazy from goldgate.reports import format_tenant_result, is_pooled_test_unclear
lazy from goldgate_worker.domain import Report

_DIRECTORY_KEY = "goldgate_directory"
_UNCLEAR_PROPERTY = "goldgate_unclear"


class GatePlugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_live: bool = config.getoption("goldgate_live")
        self._project = _open_project(config)
        self._path = self._project.config_file or self._project.root / CONFIG_FILE_NAME
        self._is_collected = False
        self._selected_tenants: list[str] = []
        self._unclear_tenants: list[str] = []
        self._has_run = False

    @property
    def _html_path(self) -> Path:
        return self._project.output_directory / "report.html"

    def list_tenants(self) -> list[str]:
        return list(list_gated_tenants(self._project, live=self._is_live))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Skip the cases, whose test files belong to the code under review and must not be imported."""
        project = self._project
        if collection_path.name == ACCEPTANCE_DIRECTORY_NAME and collection_path.resolve().parent == project.root:
            return bool(list_acceptance_case_directories(project.root)) or None
        return (collection_path.name == project.corpus.name and collection_path.resolve() == project.corpus) or None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """Collect the config if it is an argument, so that a node id such as `goldgate.yaml::payments` works."""
        if not parent.session.isinitpath(file_path) or file_path.resolve() != self._path.resolve():
            return None
        self._is_collected = True
        return GateCollector.from_parent(parent, path=file_path, plugin=self)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        """Add the tests whatever paths are collected, before `-k`, `-m` and `--deselect` filter them."""
        if not self._is_collected:
            is_under_root = self._path.is_relative_to(self._config.rootpath)
            node_id = self._path.relative_to(self._config.rootpath).as_posix() if is_under_root else self._path.name
            items += session.genitems(GateCollector.from_parent(session, path=self._path, nodeid=node_id, plugin=self))
        return (yield)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected_tenants = [item.name for item in session.items if isinstance(item, TenantItem)]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give each pytest-xdist worker the same directory."""
        node.workerinput[_DIRECTORY_KEY] = str(self._shared_directory)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and (properties := dict(report.user_properties)).get("goldgate_run"):
            self._has_run = True
            if properties.get(_UNCLEAR_PROPERTY):
                self._unclear_tenants.append(report.nodeid.rpartition("::")[2])

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._unclear_tenants:
            tenant_list = format_truncated_list(sorted(self._unclear_tenants), 20)
            terminalreporter.line(f"goldgate: passed, but a drop is not ruled out: {tenant_list}", yellow=True)
        if self._has_run:
            terminalreporter.line(f"goldgate report: {self._html_path}")

    def check_tenant(self, item: TenantItem) -> None:
        """Fail unless the verdict of the item's tenant is `pass`."""
        if (report := self._outcome.report) is None:
            pytest.fail(f"goldgate could not run:\n{self._outcome.error}", pytrace=False)
        tenant = report.tenants[item.name]
        tenant.command_options = get_command_options(self._project)
        is_unclear = tenant.unclear or (tenant.verdict == "pass" and is_pooled_test_unclear(report))
        item.user_properties += [("goldgate_run", report.run_id), (_UNCLEAR_PROPERTY, is_unclear)]
        if tenant.verdict != "pass":
            pytest.fail(format_tenant_result(report, item.name), pytrace=False)

    @cached_property
    def _outcome(self) -> RunOutcome:
        return run_once(self._shared_directory, self._execute_run)

    def _execute_run(self) -> Report:
        project = self._project
        return run(
            config=project.config_file,
            corpus=project.corpus,
            baselines=project.baselines,
            out=project.output_directory,
            tenants=self._selected_tenants,
            live=self._is_live,
            redis=self._config.getoption("goldgate_redis"),
        )

    @cached_property
    def _shared_directory(self) -> Path:
        if worker_input := getattr(self._config, "workerinput", None):
            return Path(worker_input[_DIRECTORY_KEY])
        directory = TemporaryDirectory(prefix="pytest-goldgate-")
        self._config.add_cleanup(directory.cleanup)
        return Path(directory.name)


class GateCollector(pytest.File):
    def __init__(self, *, plugin: GatePlugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin

    @override
    def collect(self) -> Iterator[pytest.Item]:
        try:
            tenants = self._plugin.list_tenants()
        except InputError as error:
            raise self.CollectError(str(error)) from None
        for tenant in tenants:
            yield TenantItem.from_parent(self, name=tenant, plugin=self._plugin)


class TenantItem(pytest.Item):
    def __init__(self, *, plugin: GatePlugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin
        self.add_marker("goldgate")

    @override
    def runtest(self) -> None:
        self._plugin.check_tenant(self)

    @override
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"goldgate: {self.name}"


def _open_project(config: pytest.Config) -> Project:
    """Open the project of `--goldgate-config`, or else that of the working directory or of pytest's root directory."""
    directories = config.invocation_params.dir, config.rootpath
    if option := config.getoption("goldgate_config"):
        config_file: Path | None = directories[0] / option
    else:
        config_file = next(filter(Path.exists, (directory / CONFIG_FILE_NAME for directory in directories)), None)
    try:
        return open_project(config_file)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
