"""Every command in the manual is typed, page by page and in order."""

import inspect
import re
import shutil

import click
import pytest
from markdown_it import MarkdownIt

from norns_mcp.cli.main import norns as root
from tests.docs import scenes
from tests.docs.pages import PAGES, blocks
from tests.docs.reader import Reader
from tests.support.programs import ROOT, unavailable

# A pattern for the line's start: why no test types it, and what covers it instead.
NOT_TYPED = {
    r"\.ci/test$": ("It is this suite.", ".ci/run"),
    r"\.venv/bin/python -m tests\.bench": ("It is the benchmark, which takes half an hour.", "tests/bench"),
    r"python -m tests\.campaign ": ("It takes many minutes.", "tests/campaign/test_campaign.py"),
    r"useradd |install -m |echo .* /etc/|systemctl |systemd-run ": (
        "It changes the system, as root. Only the unit and its command line are tested.",
        "tests/teams/test_deploy.py",
    ),
    r"python3 -m venv /opt/|/opt/norns/bin/pip ": ("It installs into /opt.", "tests/test_install.py"),
    r"(norns export \| )?docker compose ": (
        "It needs a Docker engine. Only the compose file and the image's command lines are tested.",
        "tests/teams/test_deploy.py",
    ),
}


def lines(page):
    text = "".join(blocks(page.read_text("utf-8"), "sh")).replace("\\\n", "")
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def typed(page):
    return [line for line in lines(page) if not any(re.match(each, line) for each in NOT_TYPED)]


@pytest.fixture
def reader(tmp_path):
    if not shutil.which("bash"):
        unavailable("bash is not installed")
    with Reader(tmp_path) as reader:
        yield reader


@pytest.mark.parametrize("page", [page for page in PAGES if typed(page)], ids=lambda page: page.name)
def test_each_command_succeeds(reader, page):
    if page.name != "README.md":
        assert reader.kit.human
    prepare = getattr(scenes, page.stem.lower().replace("-", "_"), lambda *_: None)
    scene = prepare(reader, page.read_text("utf-8"))
    if inspect.isgenerator(scene):
        next(scene)
    for line in typed(page):
        print(f"$ {line}")
        reader.type(line)
        print(reader.output)
    if scene:
        next(scene, None)


@pytest.mark.parametrize("line", ["norns card show CARD-9", "cd nowhere", "true", "norns run --nonsense"])
def test_a_line_that_fails_or_is_unknown_fails_the_page(reader, line):
    with pytest.raises(AssertionError):
        reader.type(line)


def test_each_exception_is_still_needed():
    everything = [line for page in PAGES for line in lines(page)]
    for pattern, (_, cover) in NOT_TYPED.items():
        assert any(re.match(pattern, line) for line in everything), pattern
        assert (ROOT / cover).exists()


def test_no_command_hides_in_another_kind_of_block():
    """But for the move to two replicas, which tests/teams/test_replicas.py types, on PostgreSQL."""
    command = re.compile(r"^\s*(\$ |(\S*/)?(norns|pip|pytest|python3?|docker) )", re.MULTILINE)
    hiding = [
        (page.name, token.info)
        for page in PAGES
        for token in MarkdownIt().parse(page.read_text("utf-8"))
        if token.type == "fence" and token.info != "sh" and command.search(token.content)
        if page.parent.name != "reference"
    ]
    assert hiding == [("teams.md", "bash")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_named_in_prose_exist_with_their_options(page):
    for mention in re.findall(r"`norns ([^`]+)`", page.read_text("utf-8")):
        command, words = root, mention.split()
        while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, mention
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", mention)) <= {*known, "--help"}, mention
