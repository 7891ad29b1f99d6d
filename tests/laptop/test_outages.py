"""Laptops and workers go on when a replica, an answer or the database is lost."""

import threading
from pathlib import Path
from unittest import mock

from norns_mcp import engine
from norns_mcp.testing.kit import Kit
from tests.laptop.team import Proxy, gate, tool
from tests.support import agents, repos
from tests.support.boards import auto
from tests.support.postgres import free_port
from tests.support.repos import git
from tests.support.waiting import eventually
from tests.worker.support import agent, configure, runs, work


def test_a_worker_in_a_persons_clone_has_their_identity_and_ends_though_every_other_call_fails(team):
    origin = team.project("yard", "code", land="merge", copy=[".env"], files={".gitignore": ".env\n"})
    gus, card = team.laptop("gus", origin).attach("yard"), team.kit.card(board="yard")
    repos.write(gus.clone, {".env": "KEY=1"})
    configure(gus.home, agent("Path('new.py').write_text(str(Path('.env').exists())); submit()"))
    with gus.terminal("work", "--once") as terminal:
        terminal.expect("submitted")
    team.kit.approve(gate(team, card))
    eventually(lambda: team.kit.call("card_get", card=card).get("landed"))
    assert git(origin, "show", "-s", "--format=%an <%ae>", "main") == "Gus <gus@example.com>"
    assert git(origin, "show", "main:new.py") == "True" and not git(gus.clone, "branch", "--list", "norns/*")

    with Proxy([team.replicas[0].port, free_port()]) as halved, mock.patch.object(team, "url", halved.url):
        gus.attach("yard")
        for orders in (["--card", card], ["--drain"]):
            with gus.terminal("work", *orders) as terminal:
                assert terminal.process.wait(40) == 0


def test_a_stage_rides_out_lost_answers_a_dead_replica_and_an_outage_of_the_database(team):
    code = auto("code", tools=["git", "card_comment"], lease_seconds=2)
    origin = team.project("bank", code, {"name": "review", "edits": []})
    dan, kit, lose = team.laptop("dan", origin).attach("bank"), team.kit, team.proxy.lose_answer
    with dan.server() as server:
        server.request("tools/list")
        lose("card_create")
        card = server.call("card_create", title="Once")["id"]
        server.call("card_create", title="Another")
        lose("stage_claim")
        lease = server.call("stage_claim")["lease"]
        assert [each["title"] for each in kit.call("card_list", board="bank")["cards"]].count("Once") == 1
        assert kit.tracks("BANK-2") == {"code": "ready"}
        tool(server, lease, "git_write_file", path="one.py", content="1")

        def due():
            return kit.hub.read(engine.leases.find, kit.agent, lease).visit.due

        before = due()
        eventually(lambda: due() > before)

        team.replicas[1].kill()
        team.postgres.stop()
        assert [each["name"] for each in server.request("resources/list")["result"]["resources"]] == ["bank"]
        threading.Timer(1, team.postgres.start).start()
        tool(server, lease, "git_write_file", path="two.py", content="2")
        team.replicas[1].start()
        lose("stage_submit", '"shared":true')
        assert server.call("stage_submit", lease=lease, summary="Done.")["next"] == ["review"]
        worktree = Path(server.call("stage_claim", card=card)["workspace"]["path"])
    team.replicas[1].await_start()
    assert not team.proxy.to_lose and {"one.py", "two.py"} <= {each.name for each in worktree.iterdir()}
    kit.restart()
    assert [run["outcome"] for run in runs(kit, card)][:2] == ["replaced", "submitted"]


def test_a_remote_workers_submit_waits_for_the_database(team, tmp_path):
    team.project("far", "code")
    card, token = team.kit.card(board="far"), agents.token(team.kit, "far", worker=True)
    ready, stopped = tmp_path / "ready", tmp_path / "stopped"

    def outage():
        eventually(ready.exists)
        team.postgres.stop()
        stopped.touch()
        threading.Timer(1.5, team.postgres.start).start()

    threading.Thread(target=outage).start()
    code = f"Path('new.py').touch(); Path({str(ready)!r}).touch(); until(Path({str(stopped)!r}).exists); submit()"
    with Kit(tmp_path / "far") as far:
        result = work(
            far, agent(code), "--url", team.url, "--card", card, "--once", env={"NORNS_WORKER_TOKEN": token}
        )
    team.kit.restart()
    assert result.status == 0 and team.kit.tracks(card) == {"code": "waiting_approval"}, result.out
