"""The pytest plugin, in real pytest processes."""

import os
import subprocess
import sys
import tomllib

import pytest
from junitparser import JUnitXml

import goldgate
from tests.support.projects import REPOSITORY, SQL_DETAIL, build_finding, build_label

PYPROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))
[PLUGIN_MODULE] = PYPROJECT["project"]["entry-points"]["pytest11"].values()


@pytest.fixture
def run_pytest(project):
    """Write a project whose tenants pass, regress and lack a baseline. Return a function that runs pytest in it."""
    for tenant in ("good", "worse"):
        project.write_case(f"{tenant}/search", [build_label()], [build_finding()])
    goldgate.run(config=project.write_config(), update_baseline=True)
    project.write_mock("worse/search", [])
    project.write_case("new/search", [build_label()], [build_finding()])
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\nfilterwarnings = error\naddopts = --strict-markers")
    project.write("tests/test_own.py", "def test_own(): pass")

    def run_pytest(*arguments, exit_code):
        """Return the failure message of each test by its name, which is None if the test passed."""
        command = [sys.executable, "-m", "pytest", "-p", PLUGIN_MODULE, "--junitxml=junit.xml", *arguments]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        completed = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True)
        assert completed.returncode == exit_code, completed.stdout + completed.stderr
        cases = (case for suite in JUnitXml.fromfile(str(project.root / "junit.xml")) for case in suite)
        return {case.name: case.result[0].text if case.result else None for case in cases}

    return run_pytest


def count_runs(project):
    return len(list((project.root / ".goldgate/runs").glob("*.sqlite")))


def test_without_its_option_the_plugin_adds_no_test_and_imports_nothing(project, run_pytest):
    test = "import sys\ndef test_own(): assert not {'goldgate_worker', 'pydantic'} & set(sys.modules)"
    project.write("tests/test_own.py", test)
    assert run_pytest(exit_code=0) == {"test_own": None}


@pytest.mark.parametrize("arguments", [(), ("-p", "xdist.plugin", "--numprocesses=2")], ids=["serial", "xdist"])
def test_one_run_decides_a_test_for_each_tenant(project, run_pytest, arguments):
    project.write("corpus/good/search/repo/test_fixture.py", "raise ImportError('a fixture was collected')")
    messages = run_pytest("--goldgate", ".", *arguments, exit_code=1)
    assert {name for name, message in messages.items() if message is None} == {"test_own", "good"}
    assert "lost  search app/orders.py:40-44" in messages["worse"]
    assert SQL_DETAIL in messages["worse"]
    assert "no mock baseline is recorded" in messages["new"]
    assert count_runs(project) == 2


@pytest.mark.parametrize("selector", ["-kgood", "goldgate.yaml::good"])
def test_only_the_selected_tenants_run(project, run_pytest, selector):
    assert run_pytest("--goldgate", selector, exit_code=0) == {"good": None}
    assert list(project.read_report()["tenants"]) == ["good"]


def test_an_incomplete_tenant_fails(project, run_pytest):
    project.write("broken.py", "def review(request): raise ValueError('the reviewer crashed')")
    project.write_config(reviewer={"kind": "python", "function": "broken:review"})
    [message] = run_pytest("--goldgate-live", "-kgood", exit_code=1).values()
    assert "good: incomplete" in message
    assert "the reviewer crashed" in message


def test_an_invalid_case_fails_the_gate_and_not_the_other_tests(project, run_pytest):
    project.write("corpus/good/search/case.yaml", "title: x\n")
    messages = run_pytest("--goldgate", exit_code=1)
    assert messages.pop("test_own") is None
    assert all("corpus/good/search/case.yaml:1: expected: is required" in text for text in messages.values())


def test_a_pass_is_unclear_if_only_the_pooled_test_is(project, run_pytest):
    project.write(
        "conftest.py",
        "import goldgate\nfrom goldgate.pytest_plugin import collection\n"
        "from goldgate_worker.domain import GateDecision\n"
        "update = {'pooled': GateDecision(status='unclear')}\n"
        "collection.run = lambda **options: goldgate.run(**options).model_copy(update=update)\n",
    )
    assert run_pytest("--goldgate", "-k", "good", exit_code=0) == {"good": None}
    assert 'name="goldgate_unclear" value="True"' in (project.root / "junit.xml").read_text(encoding="utf-8")
