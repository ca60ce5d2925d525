import pytest

from tests.integration.reviewers.forge_helpers import BASE_CONTENT, HEAD_CONTENT
from tests.support.pulls import Repository, build_request


@pytest.fixture(scope="session")
def build_pull_request(tmp_path_factory):
    origin = Repository(tmp_path_factory.mktemp("forge") / "origin")
    origin.commit({"app/a b.py": BASE_CONTENT, "gone.py": "bye\n"})
    origin.commit(
        {"app/a b.py": HEAD_CONTENT, "gone.py": None} | {f"many/{number}.py": f"{number}\n" for number in range(33)}
    )
    return lambda: build_request(origin.git("diff", "HEAD~1").decode(), origin.directory)
