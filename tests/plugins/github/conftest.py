import pytest

from tests.standins import http_tools, specs
from tests.standins.github import GitHub
from tests.support import pulls

sleeps = http_tools.sleeps


@pytest.fixture
def github(request):
    """Whatever a test sends or is answered must also agree with GitHub's OpenAPI document."""
    with GitHub(**getattr(request, "param", {})) as standin:
        yield standin
    assert specs.problems(specs.GITHUB, standin.requests) == []


@pytest.fixture
def start(norns, github):
    def start(confirm_writes=False, **settings):
        return http_tools.start(norns, "github", {**github.settings, **settings}, confirm_writes)

    return start


@pytest.fixture
def run(start):
    return start()


@pytest.fixture
def team(norns, tmp_path):
    with pulls.hosted(norns, tmp_path) as team:
        team.board()
        yield team
