import pytest

from tests.support.fleet import Fleet
from tests.support.variant_project import VariantProject


@pytest.fixture
def variant_project(project, provider):
    return VariantProject(project, provider)


@pytest.fixture(params=["local", "fleet"])
def redis_url(request, variant_project, tmp_path):
    """None, or the URL of a Redis with one worker."""
    if request.param == "local":
        yield None
        return
    with Fleet(request.getfixturevalue("redis_server").url, tmp_path / "fleet") as fleet:
        fleet.start_worker(files=[variant_project.config_file])
        yield fleet.url
