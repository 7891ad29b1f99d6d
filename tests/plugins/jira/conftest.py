import pytest

from tests.standins import http_tools, specs
from tests.standins.jira import Jira

sleeps = http_tools.sleeps


@pytest.fixture(params=["cloud", "datacenter"])
def jira(request):
    """Whatever a test sends or is answered must also agree with that deployment's OpenAPI document."""
    with Jira(cloud=request.param == "cloud") as standin:
        standin.deployment = request.param
        yield standin
    assert (
        specs.problems(specs.JIRA_CLOUD if standin.cloud else specs.JIRA_DATA_CENTER, standin.requests) == []
    )


@pytest.fixture
def start(norns, jira):
    def start(confirm_writes=False, **settings):
        return http_tools.start(
            norns, "jira", {**jira.settings, "deployment": jira.deployment, **settings}, confirm_writes
        )

    return start


@pytest.fixture
def run(start):
    return start()
