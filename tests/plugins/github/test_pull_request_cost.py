"""What following pull requests costs of GitHub's 5,000 requests an hour."""

from unittest.mock import patch

from norns_mcp import engine
from tests.support import pulls

COUNT = 50
TENTH = 500


def an_hour(team, step):
    """All the requests of an hour, and those of them that GitHub counts."""
    sent, counted = len(team.github.requests), team.github.counted
    for _ in range(3600 // step):
        team.later(step)
    return len(team.github.requests) - sent, team.github.counted - counted


def test_fifty_open_pull_requests_take_under_a_tenth_of_the_hourly_limit(norns, tmp_path):
    with pulls.hosted(norns, tmp_path) as team:
        team.board()
        card, _ = team.propose({"b.txt": "b"})
        team.ci(card, test="success")
        team.later(30)
        # A look that finds nothing new writes only to lease its job, and to make that due again.
        with patch.object(norns.hub.store, "write", wraps=norns.hub.store.write) as write:
            norns.advance(30)
            norns.hub.jobs.drain(only=["landing"])
        assert [each.args[0] for each in write.call_args_list] == [engine.jobs.take, engine.polling.wait]
        # A new one is read often, and GitHub counts only the first answers.
        sent, counted = an_hour(team, 30)
        assert sent > 50 and counted * COUNT < TENTH

        team.copy(card, COUNT - 1)
        team.later()
        assert team.github.counted < TENTH
        team.later(3000)
        assert all("a review and the merge" in team.waits_for(f"C-{number}") for number in range(1, COUNT))
        # Old ones are read so seldom that it would do even if GitHub counted every request.
        sent, counted = an_hour(team, 200)
        assert 5 * COUNT <= sent < TENTH and counted < COUNT
        team.github.requests.clear()  # They are all alike, and checking each against the document is slow.
