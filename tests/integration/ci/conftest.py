"""A hosted repository with a gated reviewer, for each test."""

import pytest

import goldgate
from tests.integration.ci.hosting import API_KEY, CiForge, GitServer, HostedRepository
from tests.integration.serve.stack import FakeModel, ReviewerRepository


class InProcessRepository(ReviewerRepository):
    def run(self, *arguments, **options):
        """Record the live baselines without the cost of a new process."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPENAI_API_KEY", API_KEY)
            goldgate.run(config=self.root / "goldgate.yaml", live=True, update_baseline=True, repeats=2)


@pytest.fixture(scope="session")
def shared_model():
    with FakeModel() as model:
        model.load_script(api_key=API_KEY)
        yield model


@pytest.fixture
def model(shared_model, template):
    shared_model.received.clear()
    return shared_model


@pytest.fixture(scope="session")
def template(tmp_path_factory, shared_model):
    repository = InProcessRepository(tmp_path_factory.mktemp("template"))
    return repository.create(shared_model.build_endpoint(api_key_env="OPENAI_API_KEY"))


@pytest.fixture
def hosted(template, model, tmp_path):
    repository = template.copy(tmp_path / "origin")
    with CiForge() as forge, GitServer(repository.root) as git_server:
        yield HostedRepository(repository, forge, git_server, tmp_path)
