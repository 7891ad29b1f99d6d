import pytest

from tests.plugins.git.support import approve, edit, folder, land
from tests.support import repos
from tests.support.refusals import refused
from tests.support.repos import git


@pytest.fixture
def done(norns, start):
    lease = edit(start(), {"a.txt": "card\n", "new.txt": "card\n"})
    lease.submit()
    approve(norns)
    return lease


def test_landing_merges_beside_newer_commits_and_unrelated_changes_once(norns, repo, done):
    repos.commit(repo, {"newer.txt": "x"})
    repos.write(repo, {"src/b.txt": "uncommitted"})
    assert "Landed B-1 on main" in land(norns, "B-1")
    assert [(repo / name).read_text() for name in ("a.txt", "newer.txt", "src/b.txt")] == [
        "card\n",
        "x",
        "uncommitted",
    ]
    assert git(repo, "branch") == "* main"
    assert "already landed" in land(norns, "B-1")


def test_only_the_approved_commit_lands(norns, repo, done):
    repos.commit(folder(done), {"unapproved.txt": "x"})
    assert "norns/B-1 holds commits that have not landed" in land(norns, "B-1")
    assert (repo / "new.txt").exists() and not (repo / "unapproved.txt").exists()


def test_it_lands_on_the_branch_where_the_card_began(norns, repo, done):
    git(repo, "switch", "-c", "elsewhere")
    land(norns, "B-1")
    assert git(repo, "show", "main:a.txt") == "card"
    assert not (repo / "new.txt").exists()


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda repo: repos.commit(repo, {"a.txt": "other\n"}), "conflicts with main in a.txt"),
        (lambda repo: repos.write(repo, {"a.txt": "uncommitted\n"}), "a.txt"),
        (lambda repo: repos.write(repo, {"new.txt": "untracked\n"}), "new.txt"),
        (lambda repo: repos.write(repo, {"new.txt": "ignored\n", ".gitignore": "new.txt"}), "new.txt"),
        (lambda repo: git(repo, "bisect", "start"), "in the middle"),
        (lambda repo: git(repo, "branch", "-m", "renamed"), "main is gone"),
        (lambda repo: git(repo, "commit", "--amend", "-m", "Rewritten"), "no longer holds"),
    ],
)
def test_an_unsafe_landing_says_why_and_changes_nothing(norns, repo, done, prepare, words):
    def state():
        return git(repo, "rev-parse", "HEAD"), {path.name: path.read_text() for path in repo.glob("*.txt")}

    prepare(repo)
    before = state()
    with refused("conflict", words):
        land(norns, "B-1")
    assert state() == before
    assert git(repo, "show", "norns/B-1:a.txt") == "card"
