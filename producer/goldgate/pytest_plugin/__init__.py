"""The pytest plugin's entry point. Without `--goldgate` it only declares its options, and imports nothing more."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("goldgate")
    group.addoption("--goldgate", action="store_true", help="run the goldgate gate, with one test per tenant")
    group.addoption("--goldgate-live", action="store_true", help="like --goldgate, but call the configured reviewer")
    group.addoption("--goldgate-config", metavar="FILE", help="the project's goldgate.yaml")
    group.addoption("--goldgate-redis", metavar="URL", help="run the trials on the workers of this Redis")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("goldgate") or config.getoption("goldgate_live"):
        # A module-level lazy import would load too, because pytest reads every attribute of a plugin.
        from goldgate.pytest_plugin.collection import GatePlugin

        config.addinivalue_line("markers", "goldgate: the gate of one tenant")
        config.pluginmanager.register(GatePlugin(config), "goldgate-gate")
    elif config.getoption("goldgate_config") or config.getoption("goldgate_redis"):
        raise pytest.UsageError("--goldgate-config and --goldgate-redis need --goldgate or --goldgate-live")
