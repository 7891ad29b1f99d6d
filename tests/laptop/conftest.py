import pytest

from tests.laptop.team import Team
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with (
        Postgres() as postgres,
        postgres.database(empty=True) as url,
        Team(tmp_path_factory.mktemp("team"), url, count=2) as team,
    ):
        team.postgres = postgres
        yield team
