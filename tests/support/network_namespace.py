"""Run third-party programs in a Linux network namespace whose only interface is loopback."""

import functools
import os
import subprocess
import sys

import pytest

from tests.support.projects import REPOSITORY

_NAMESPACE_COMMAND = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_MARKER_VARIABLE = "GOLDGATE_TEST_NAMESPACE"


def is_in_namespace():
    return _MARKER_VARIABLE in os.environ


def run_in_namespace(command, **options):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {_MARKER_VARIABLE: "1", "PATH": os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])}
    return subprocess.run([*_NAMESPACE_COMMAND, *map(str, command)], env=environment, **options)


def isolate_network(test):
    """Decorate a test so that it runs in a new pytest process inside the namespace, with the servers that it starts."""

    @functools.wraps(test)
    def run_test(**fixtures):
        if is_in_namespace():
            return test(**fixtures)
        if sys.platform != "linux" or run_in_namespace(["true"], capture_output=True).returncode:
            pytest.skip("cannot create a network namespace with unshare and ip")
        test_id = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        command = [sys.executable, "-m", "pytest", "--no-skips", "-q", "--tb=short", "-p", "no:cacheprovider", test_id]
        completed = run_in_namespace(command, cwd=REPOSITORY, capture_output=True, encoding="utf-8")
        assert completed.returncode == 0, completed.stdout + completed.stderr
        return None

    return run_test
