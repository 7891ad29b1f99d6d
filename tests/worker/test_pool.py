"""Which tracks a worker takes, and when it ends."""

import subprocess
import sys
import tempfile

import pytest

from norns_mcp.cli.session import Session
from norns_mcp.cli.work import in_background
from norns_mcp.worker import pool
from tests.support.boards import auto, board
from tests.support.cli import cli
from tests.support.programs import NORNS
from tests.support.refusals import refused
from tests.support.waiting import eventually
from tests.worker.support import agent, configure, handoff, next_event, repository, runs, work, worker_process

DONE = agent("submit(str(os.getpid()))")


def test_each_stage_gets_a_process_of_its_own_up_to_the_gate(norns):
    norns.board(board(auto("plan"), auto("code"), {"name": "review", "separate_from": "code"}, "ship"))
    card = norns.card(board="b")
    assert work(norns, DONE, "--drain").status == 0
    assert norns.tracks(card) == {"review": "waiting_approval"}
    assert len({handoff(norns, card, index)["summary"] for index in range(3)}) == 3


def test_once_runs_one_stage_and_with_nothing_ready_says_so(norns):
    norns.board(board(auto("plan"), "code"))
    assert "no open cards" in work(norns, DONE).out
    card = norns.card(board="b")
    work(norns, DONE)
    assert norns.tracks(card) == {"code": "ready"}


def test_until_leaves_a_card_at_that_stage_and_other_cards_alone(norns):
    norns.board(board(auto("plan"), auto("code"), auto("review")))
    other, card, beyond = (norns.card(board="b") for _ in range(3))
    for _ in range(2):
        norns.claim(beyond).submit()
    assert work(norns, DONE, "--card", card.lower(), "--until", "Code").status == 0
    assert (norns.tracks(card), norns.tracks(other)) == ({"code": "ready"}, {"plan": "ready"})
    work(norns, DONE, "--until", "code", "--drain")
    assert (norns.tracks(other), norns.tracks(beyond)) == ({"code": "ready"}, {"review": "ready"})


def test_an_epic_is_worked_through_its_descendants_until_it_ends(norns):
    norns.board(board(auto("plan"), auto("code")))
    other, epic = norns.card(board="b"), norns.card(board="b", backlog=True)
    first = norns.card(board="b", parent=norns.card(board="b", parent=epic))
    second = norns.card(board="b", parent=epic, depends_on=[first])
    assert work(norns, DONE, "--card", epic, "--until", "code").status == 0
    assert (norns.tracks(first), norns.tracks(second)) == ({"code": "ready"}, {"plan": "blocked"})
    assert work(norns, DONE, "--card", epic, "-j", "2").status == 0
    assert (norns.history(epic)["status"], norns.tracks(other)) == ("done", {"plan": "ready"})


def test_jobs_run_side_by_side_also_after_a_split(norns, tmp_path):
    branches = [auto(f"part{n}", next="done", profile="meets") for n in range(3)]
    norns.board(board(auto("plan", next=[each["name"] for each in branches]), *branches))
    card, place = norns.card(board="b"), tmp_path / "met"
    place.mkdir()
    code = (
        "Path(sys.argv[2], sys.argv[3]).touch(); until(lambda: len(os.listdir(sys.argv[2])) == 3); submit()"
    )
    work(norns, DONE, "--drain", "-j", "3", meets=agent(code, str(place), "{stage}", timeout=20))
    assert norns.call("card_get", card=card)["status"] == "done"


def test_the_items_of_a_list_run_side_by_side(norns, tmp_path):
    norns.board(board(auto("list"), auto("part", each="list.data", profile="meets")))
    card, place = norns.card(board="b"), tmp_path / "met"
    place.mkdir()
    norns.claim(card).submit(data=["a", "b", "c"])
    code = "Path(sys.argv[2], str(os.getpid())).touch(); until(lambda: len(os.listdir(sys.argv[2])) == 3); submit()"
    work(norns, DONE, "--drain", "-j", "3", meets=agent(code, str(place), timeout=20))
    assert norns.call("card_get", card=card)["status"] == "done"


def test_a_worker_stays_for_the_checks_of_its_last_run(norns, tmp_path):
    checks = [{"name": "unit", "argv": ["git", "--version"]}]
    norns.board(workspace=str(repository(tmp_path / "repo")), checks=checks)
    card = norns.card(board="test")
    work(norns, DONE)
    assert norns.tracks(card) == {"work": "waiting_approval"}


def test_drain_takes_a_card_that_the_last_check_has_unblocked(norns, tmp_path):
    checks = [{"name": "slow", "argv": [sys.executable, "-S", "-c", "import time; time.sleep(0.3)"]}]
    norns.board(board({**auto("one"), "checks": checks}, workspace=str(repository(tmp_path / "repo"))))
    second = norns.card(board="b", depends_on=[norns.card(board="b")])
    assert work(norns, DONE, "--drain").status == 0
    assert norns.call("card_get", card=second)["status"] == "done"


def test_drain_does_not_wait_for_a_paused_board(norns, tmp_path):
    norns.board(board(auto("one"), "two"))
    card, go = norns.card(board="b"), tmp_path / "go"
    configure(norns.home, agent(f"until(Path({str(go)!r}).exists); submit()"))
    with worker_process(norns.env, "--drain") as worker:
        next_event(worker, "started")
        norns.pause("b")
        go.touch()
        assert worker.wait(30) == 0
    assert norns.tracks(card) == {"two": "ready"}


def test_in_a_repository_only_its_own_cards_are_taken(norns, tmp_path, monkeypatch):
    norns.board()
    cards = []
    for name in ("theirs", "ours"):
        norns.start_in(repository(tmp_path / name))
        cards.append(norns.card(board="test"))
    monkeypatch.chdir(tmp_path / "ours")
    work(norns, DONE, "--drain")
    assert [norns.tracks(each)["work"] for each in cards] == ["ready", "waiting_approval"]


@pytest.mark.parametrize(
    ("flags", "profile", "said"),
    [
        (["--until", "wrok"], DONE, "Did you mean 'work'"),
        (["--card", "T-9"], DONE, "no card 'T-9'"),
        (["--board", "tset"], DONE, "Did you mean 'test'"),
        (["--profile", "cluade"], DONE, "Did you mean 'claude'"),
        (["--once"], {**DONE, "timout": 1}, "Did you mean 'timeout'"),
        (["--once"], {"extends": "main"}, "extends itself"),
        (["--once"], {"model": "x"}, "either argv or connector"),
        (["--once"], {**DONE, "fallbacks": ["nope"]}, "no profile 'nope'"),
        (["--url", "hub"], DONE, "--url is"),
        (["--url", "http://127.0.0.1:1"], DONE, "NORNS_WORKER_TOKEN"),
    ],
)
def test_a_mistake_is_named_before_any_card_is_touched(norns, card, flags, profile, said):
    result = work(norns, profile, *flags)
    assert result.status == 1 and said in result.err and runs(norns, card) == []


def test_with_no_agent_installed_the_card_keeps_its_attempts(norns, card, tmp_path):
    result = cli(norns, "work", env={"PATH": str(tmp_path)})
    assert result.status == 1 and "set `profile` in hub.toml" in result.err
    assert norns.claim(card)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("cluade", "Did you mean 'claude'"),
        ("misspelt", "Did you mean 'timeout'"),
        ("absent", "no-such-agent is not installed"),
        ("openai", "connector"),
    ],
)
def test_a_stage_whose_profile_cannot_start_is_named_and_keeps_its_attempts(norns, name, said):
    norns.board(board({"name": "code", "profile": name}))
    card = norns.card(board="b")
    result = work(norns, DONE, "--once", misspelt={**DONE, "timout": 1}, absent={"argv": ["no-such-agent"]})
    assert result.status == 1 and said in result.err and f"{card} at code" in result.err
    assert [run["outcome"] for run in runs(norns, card)] == ["released"] and norns.claim(card)


def test_an_idle_worker_says_why_in_words_for_a_person(norns, card):
    norns.claim(card)
    assert work(norns, DONE).out == "Nothing is ready for you (1 claimed).\n"
    assert "stage_wait" not in work(norns, DONE, "--once", "--card", card).out


def test_a_refusal_of_the_hub_reaches_the_terminal_without_advice_for_an_agent(norns, card):
    result = work(norns, DONE, "--once", "--card", "B-99")
    assert result.status == 1 and "B-99" in result.err
    assert "card_list" not in result.err and "stage_claim" not in result.err


def _one_bad_board(norns):
    """Its cards are first in the queue, at a stage of the same name."""
    norns.board(board({"name": "work", "profile": "cluade"}))
    norns.board()
    return norns.card(board="b"), norns.card(board="b"), norns.card(board="test")


@pytest.mark.parametrize("flag", ["--once", "--drain"])
def test_a_stage_whose_profile_cannot_start_holds_up_no_other(norns, flag):
    first, second, good = _one_bad_board(norns)
    result = work(norns, DONE, flag)
    assert result.status == 1 and f"{first} at work" in result.err
    assert [each["card"] for each in norns.inbox()] == [good] and runs(norns, second) == []


def test_a_worker_in_the_background_outlasts_a_profile_that_cannot_start(norns):
    *_, good = _one_bad_board(norns)
    in_background(session_on(norns, DONE))
    assert eventually(norns.inbox)[0]["card"] == good


def test_an_idle_worker_needs_no_temporary_folder_that_the_system_may_clear(norns, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    norns.board()
    norns.card(board="test")
    in_background(session_on(norns, DONE))
    eventually(norns.inbox)
    eventually(lambda: not any(temporary.iterdir()))
    norns.card(board="test")
    eventually(lambda: len(norns.inbox()) == 2)


def session_on(norns, profile):
    configure(norns.home, profile)
    norns.restart()
    session = Session(str(norns.home), False)
    session.hub = norns.hub
    return session


def test_a_worker_in_the_background_takes_new_cards_and_stops_with_its_hub(norns):
    norns.board()
    in_background(session_on(norns, agent("print('working'); time.sleep(600)")))
    card = norns.card(board="test")
    eventually(lambda: any(run["output"] for run in runs(norns, card)))
    norns.restart()
    assert [run["outcome"] for run in runs(norns, card)] == ["released"]


def test_run_this_stage_runs_that_one_or_says_why_not(norns, card):
    with refused("invalid", "argv"):
        in_background(session_on(norns, {"model": "x"}), card=card, stage="work", once=True)
    wanted = norns.card(board="test")
    in_background(session_on(norns, DONE), card=wanted, stage="work", once=True)
    eventually(norns.inbox)
    assert (norns.inbox()[0]["card"], runs(norns, card)) == (wanted, [])


@pytest.mark.skipif(sys.platform == "win32", reason="terminate() is no orderly stop there")
def test_norns_run_works_alongside_and_releases_when_it_is_stopped(norns, card):
    configure(norns.home, agent("print('working'); time.sleep(600)"))
    command = [*NORNS, "run", "--work", "--no-window", "--port", "0"]
    with subprocess.Popen(command, env=norns.env, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: any(run["output"] for run in runs(norns, card)))
        finally:
            server.terminate()
    assert [run["outcome"] for run in runs(norns, card)] == ["released"]


@pytest.mark.parametrize("named", ["late", None], ids=["a_stages", "the_workers_own"])
def test_a_worker_takes_a_stage_up_once_its_profile_is_mended(norns, named, monkeypatch):
    monkeypatch.setattr(pool, "SHORT_WAIT_SECONDS", 0.1)
    norns.board(**{"profile": named} if named else {})
    card = norns.card(board="test")
    in_background(session_on(norns, DONE if named else {"argv": ["no-such-agent"]}))
    eventually(lambda: [run for run in runs(norns, card) if run["outcome"] == "released"])
    configure(norns.home, DONE, late=DONE)
    eventually(norns.inbox)
    assert [run["outcome"] for run in runs(norns, card)] == ["released", "submitted"]


def test_a_worker_takes_a_stage_up_once_its_board_names_another_profile(norns, monkeypatch):
    monkeypatch.setattr(pool, "SHORT_WAIT_SECONDS", 0.1)
    norns.board(profile="mian")
    card = norns.card(board="test")
    in_background(session_on(norns, DONE))
    eventually(lambda: [run for run in runs(norns, card) if run["outcome"] == "released"])
    norns.board(profile="main")
    assert eventually(norns.inbox)[0]["card"] == card
