"""Approvals in git notes, and `norns audit verify --range`."""

import json
import subprocess
from base64 import b64encode

import pytest

from norns_git import remote
from norns_git.command import Git
from norns_mcp.model.approvals import signed_value
from norns_mcp.values import canonical
from tests.plugins.git import crashing
from tests.plugins.git.support import approve, edit, finish, land, python, request
from tests.support import repos
from tests.support.cli import cli
from tests.support.repos import git
from tests.support.tampering import audit
from tests.teams import people

NOTES = "refs/notes/norns"
BLOCK = "def f():\n    a\n    b\n    c\n    d\n    e\n    f\n    g\n\n"
TWICE = f"top\n\n{BLOCK}{BLOCK}end\n"
FIRST = TWICE.replace("    d\n", "    d\n    new\n", 1)
SECOND = "    d\n    new\n".join(TWICE.rsplit("    d\n", 1))
CHANGE = {"f.py": FIRST, "logo.png": b"\0two", "added.txt": "x\n", "src/b.txt": None}


@pytest.fixture
def base(repo):
    return repos.commit(repo, {"f.py": TWICE, "logo.png": b"\0one"})


@pytest.fixture
def run(norns, repo, base, tmp_path, monkeypatch):
    """Runs the command in a clone, with a home that does not exist."""
    keys, home = tmp_path / "keys.toml", tmp_path / "no home"

    def run(*more, revisions=f"{base}..HEAD", clone=repo):
        if not keys.exists():
            assert norns.human and cli(norns, "audit", "keys", keys).status == 0
        monkeypatch.chdir(clone)
        env = {"NORNS_HOME": str(home)}
        result = cli(norns, "audit", "verify", "--keys", keys, "--range", revisions, *more, env=env)
        assert not home.exists()
        return result

    return run


@pytest.fixture
def verify(run):
    """Says of each commit, newest first, why it is not approved, or else its status."""

    def verify(*more, **options):
        result = run("--json", *more, **options)
        found = json.loads(result.out or pytest.fail(result.err))
        assert result.status == (not found["ok"]) == any(each["reason"] for each in found["commits"])
        return [each["reason"] or each["status"] for each in found["commits"]]

    return verify


@pytest.fixture
def landed(norns, repo, base, apply):
    apply()
    land(norns, finish(norns, CHANGE))
    return git(repo, "rev-parse", "HEAD")


def note_of(repo, commit="HEAD"):
    return git(repo, "notes", "--ref=norns", "show", commit)


def set_note(repo, text):
    (file := repo.parent / "note").write_text(text)
    git(repo, "notes", "--ref=norns", "add", "-f", "-C", git(repo, "hash-object", "-w", file))


def clone_of(source, folder, *options):
    git(folder.parent, "clone", "--quiet", *options, source.as_uri(), folder)
    git(folder, "fetch", "origin", f"{NOTES}:{NOTES}")
    return folder


@pytest.mark.both_databases
def test_a_clone_says_who_approved_each_commit_and_the_note_has_no_free_text(
    norns, repo, apply, run, tmp_path
):
    apply({"name": "code", "checks": [python("print('PRIVATE')")]}, {"name": "review", "edits": []})
    edit(norns.claim(norns.card("PRIVATE", board="b")), {"PRIVATE.txt": "x", "f.py": "PRIVATE"}).submit(
        "PRIVATE"
    )
    assert cli(norns, "approve", request(norns)["id"], "-m", "PRIVATE", password=True).status == 0
    land(norns, finish(norns, {}, "B-1"))
    assert "PRIVATE" not in git(repo, "log", "--patch", NOTES) and audit(norns).ok
    note, passed = json.loads(note_of(repo)), [{"name": "unit", "status": "passed"}]
    assert (note["version"], note["checks"], note["approvals"][0]["statement"]["checks"]) == (
        1,
        passed,
        passed,
    )
    clone = clone_of(repo, tmp_path / "clone")
    result = run(clone=clone)
    assert (result.status, result.out.count("by admin for main")) == (
        0,
        2,
    ) and "B-1, 'review', R-2" in result.out
    (found,) = run("--json", "--stage", "review", "--target", "main", clone=clone).json["commits"]
    assert [each["request"] for each in found["approvals"]] == ["R-2"]
    assert "not at 'plan'" in run("--stage", "plan").out and "not for v2" in run("--target", "v2").out
    repos.commit(clone, {"a.txt": "mine"}, "Mine \x1b[2J")
    result = run(clone=clone)
    assert result.status == 1 and "1 of 2" in result.err
    assert "is not approved. It has no note.\n    Mine \\x1b[2J" in result.out


@pytest.mark.parametrize("how", [[], ["--amend"]])
def test_it_holds_when_the_base_changed_other_lines_of_the_file(norns, repo, apply, verify, tmp_path, how):
    apply()
    repos.commit(repo, {"f.py": f"secret\n{TWICE}"})
    card = finish(norns, {**CHANGE, "f.py": f"secret\n{FIRST}"})
    repos.write(repo, {"f.py": "new\ntop\n" + TWICE.replace("    f\n", "    F\n", 1)})
    git(repo, "commit", "--all", "-m", "Moved", *how)
    assert land(norns, card).endswith(f"as {git(repo, 'rev-parse', 'HEAD')[:12]}.")
    assert verify(revisions="HEAD~..", clone=clone_of(repo, tmp_path / "clone")) == ["approved"]


@pytest.mark.parametrize("moved", ["", "newer\n"])
def test_a_note_copied_to_another_change_fails(repo, base, landed, verify, moved):
    note = note_of(repo)
    git(repo, "checkout", "--detach", base)
    start = repos.commit(repo, {"f.py": moved + TWICE})

    def copied(files, executable=None):
        git(repo, "reset", "--hard", start)
        repos.write(repo, {**CHANGE, **files, "f.py": moved + files.get("f.py", FIRST)})
        git(repo, "add", "--all")
        if executable:
            git(repo, "update-index", "--chmod=+x", executable)
        git(repo, "commit", "-m", "Copy")
        set_note(repo, note)
        return verify(revisions="HEAD~..HEAD")

    assert copied({}) == ["approved"]
    others = [
        {"f.py": SECOND},
        {"f.py": FIRST.replace("    new", "\tnew")},
        {"f.py": FIRST.replace("new\n", "new\r\n")},
        {"f.py": FIRST.rstrip()},
        {"logo.png": b"\0six"},
        {"added.txt": "x \n"},
        {"z.txt": ""},
        {"src/b.txt": "b\n"},
    ]
    found = [*map(copied, others), *(copied({}, name) for name in ("f.py", "logo.png", "added.txt"))]
    assert found == [["Its note approves another change."]] * 11


def test_a_rebased_commit_finds_its_note_by_its_change(repo, base, landed, verify):
    git(repo, "checkout", "--detach", base)
    git(repo, "rebase", repos.commit(repo, {"f.py": f"newer\n{TWICE}"}), "main")
    assert verify() == ["approved", "It has no note."]


def test_an_approval_cannot_be_replayed_after_a_revert_but_can_be_given_again(
    norns, repo, base, landed, verify
):
    note = note_of(repo)
    git(repo, "notes", "--ref=norns", "remove")
    git(repo, "revert", "--no-edit", "HEAD")
    reverted, replay = (
        git(repo, "rev-parse", "HEAD"),
        f"It repeats {landed[:12]}, and an approval counts only once.",
    )
    repos.commit(repo, CHANGE)
    set_note(repo, note)
    assert verify(revisions=f"{reverted}..HEAD") == [replay]
    git(repo, "reset", "--hard", base)
    side = repos.commit(repo, CHANGE, "From the old base")
    git(repo, "reset", "--hard", reverted)
    git(repo, "merge", "--no-edit", side)
    assert verify(revisions=f"{reverted}..HEAD") == ["clean_merge", replay]
    git(repo, "reset", "--hard", reverted)
    land(norns, finish(norns, CHANGE))
    assert verify(revisions=f"{reverted}..HEAD") == ["approved"]


def test_only_a_clean_merge_needs_no_approval(repo, base, landed, verify):
    def merged(files, *options):
        git(repo, "checkout", "--force", "--detach", base)
        ours = repos.commit(repo, files)
        git(repo, "merge", "--no-edit", *options, landed)
        return f"{ours}..HEAD"

    evil = ["It is a merge that resolves a conflict, or has changes of its own.", "approved"]
    revisions = merged({"a.txt": "ours"})
    assert verify(revisions=revisions) == ["clean_merge", "approved"]
    git(repo, "update-index", "--chmod=+x", "a.txt")
    git(repo, "commit", "--amend", "--no-edit")
    assert verify(revisions=revisions) == evil
    assert verify(revisions=merged({"a.txt": "ours"}, "--strategy=ours")) == evil
    repos.write(repo, {".git/info/attributes": "* merge=union\n"})
    conflicting = {"f.py": FIRST.replace("new", "ours"), ".gitattributes": "* merge=union\n"}
    assert verify(revisions=merged(conflicting)) == evil


def test_empty_root_and_octopus_commits_are_not_approved(repo, base, landed, verify):
    repos.commit(repo, {})
    set_note(repo, note_of(repo, landed))
    root = git(repo, "commit-tree", "-m", "Root", "HEAD^{tree}")
    octopus = git(repo, "commit-tree", "-m", "All", "-p", "HEAD", "-p", root, "-p", base, "HEAD^{tree}")
    assert sorted(verify(revisions=f"{landed}..{octopus}")) == [
        "It is a root commit, and no card makes one.",
        "It is an empty commit, and no card makes one.",
        "It merges more than two commits.",
    ]


def test_settings_attributes_and_replacements_steer_nothing(repo, base, landed, verify):
    repos.write(repo, {".git/info/attributes": "* -diff\n*.png diff\n", ".git/order": "logo.png\n"})
    settings = "diff.algorithm=patience diff.noprefix=true core.abbrev=5 color.ui=always"
    for each in (*settings.split(), "core.compression=0", "diff.external=false", "diff.ignoreSubmodules=all"):
        git(repo, "config", *each.split("="))
    git(repo, "config", "diff.orderFile", repo / ".git/order")
    assert verify() == ["approved"]
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{base},module")
    git(repo, "commit", "--amend", "--no-edit")
    set_note(repo, note_of(repo, landed))
    git(repo, "replace", "HEAD", landed)
    repos.write(repo, {".git/info/grafts": f"{git(repo, 'rev-parse', 'HEAD')} {landed}\n"})
    assert verify() == ["Its note approves another change."]


def test_only_an_intact_approval_by_a_listed_approver_counts(norns, repo, landed, verify, tmp_path):
    viewer, note = people.add(norns, "vic", "viewer"), json.loads(note_of(repo))
    (approval,) = note["approvals"]

    def changed(signer=None, **fields):
        statement, signature = approval["statement"] | fields, approval["signature"]
        if signer:
            signature = b64encode(signer.sign(canonical(signed_value(statement)))).decode()
        set_note(repo, json.dumps(note | {"approvals": [{"statement": statement, "signature": signature}]}))
        return verify()[0]

    assert changed() == "approved"
    assert "forged or edited" in changed(card="B-2")
    assert "not an approval" in changed(norns.human, verdict="reject")
    assert "as an approver" in changed(viewer, by="vic", key=viewer.key)
    assert "does not list for 'admin'" in changed(viewer, key=viewer.key)
    later = people.add(norns, "lee", "approver")
    assert "does not list for 'lee'" in changed(later, by="lee", key=later.key)
    note["fingerprint"]["files"].pop()
    assert "not the one that was signed" in changed()


def test_a_rejection_signs_nothing_that_a_note_could_hold(norns, start):
    norns.reject(edit(start(), {"a.txt": "x"}).submit()["request"])
    (decided,) = (each["data"] for each in norns.events("B-1") if each["kind"] == "decided")
    assert "signature" in decided and "approval" not in decided


def test_a_malformed_or_huge_note_is_a_reason(repo, landed, verify):
    good = note_of(repo)
    odd = [{"approvals": [each]} for each in (1, None, {}, {"statement": {"key": "é"}, "signature": 1})]
    broken = (json.dumps(json.loads(good) | each) for each in (*odd, {"approvals": 1}))
    for text in ("\0é", "[" * 100_000, "[]", '{"version": 1e999}', good[:-9], *broken):
        set_note(repo, text)
        assert verify() == ["Its note is malformed."]
    for text, found in (
        ("x" * (9 << 20), "8 MiB"),
        ('{"version": 2}', "version 2"),
        (f"x\n{good}", "approved"),
    ):
        set_note(repo, text)
        assert found in verify()[0]


def test_what_a_clone_lacks_is_named(norns, repo, landed, run, tmp_path):
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), clone := tmp_path / "shallow")
    assert "git fetch --unshallow" in run(clone=clone).err
    git(clone, "fetch", "--unshallow")
    assert f"git fetch origin {NOTES}:{NOTES}" in run(clone=clone).out
    assert all("A range is A..B" in run(revisions=each).err for each in ("HEAD", "..HEAD", "HEAD~...HEAD"))
    assert all("has no commit" in run(revisions=each).err for each in ("nothing..HEAD", "HEAD..--all"))
    assert "not in a repository" in run(clone=tmp_path).err
    assert "needs --keys" in cli(norns, "audit", "verify", "--range", "a..b").err


def test_a_long_range_takes_few_git_processes(repo, landed, verify, monkeypatch):
    commit = "commit refs/heads/long\ncommitter T <t@example.com> 1 +0000\ndata 0\n{}M 644 inline f.py\ndata 4\n{:04}\n"
    script = "".join(commit.format("" if n else f"from {landed}\n", n) for n in range(2000))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo, input=script.encode(), check=True)
    started, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda *args, **more: started.append(args) or start(*args, **more))
    assert verify(revisions=f"{landed}~..long") == ["It has no note."] * 2000 + ["approved"]
    assert len(started) < 15


def test_a_landing_that_was_killed_writes_its_note_once(norns, repo, base, start, verify):
    edit(start(land="merge"), CHANGE).submit()
    approve(norns)
    for verb in ("merge", "fast-import"):
        assert crashing.is_killed(norns, verb, 1)
        norns.advance(10)
    norns.drain()
    assert (verify(), git(repo, "rev-list", "--count", NOTES)) == (["approved"], "1")


def test_a_note_that_is_written_during_a_landing_is_kept(norns, repo, base, apply, verify, monkeypatch):
    attempt = Git.attempt

    def lose_a_race(self, *args, **options):
        if "fast-import" in args:
            monkeypatch.setattr(Git, "attempt", attempt)
            git(repo, "notes", "--ref=norns", "add", "-m", "Meanwhile", base)
        return attempt(self, *args, **options)

    apply()
    monkeypatch.setattr(Git, "attempt", lose_a_race)
    assert "Landed B-1" in land(norns, finish(norns, CHANGE))
    assert (note_of(repo, base), verify()) == ("Meanwhile", ["approved"])


def test_a_change_that_a_person_has_squashed_is_approved_once_its_card_lands(
    norns, repo, base, apply, verify
):
    apply()
    card = finish(norns, CHANGE)
    repos.commit(repo, CHANGE)
    assert "already holds" in land(norns, card) and verify() == ["approved"]


def test_a_landing_at_a_url_keeps_the_notes_that_others_push(
    norns, repo, base, origin, apply, verify, tmp_path, monkeypatch
):
    apply(workspace=origin.as_uri())
    git(origin, "notes", "--ref=norns", "add", "-m", "Earlier", f"{base}~")
    push = remote.push_ref

    def lose_a_race(*args):
        monkeypatch.setattr(remote, "push_ref", push)
        git(origin, "notes", "--ref=norns", "add", "-m", "Meanwhile", base)
        push(*args)

    monkeypatch.setattr(remote, "push_ref", lose_a_race)
    assert "not pushed" not in land(norns, finish(norns, CHANGE))
    assert [note_of(origin, each) for each in (f"{base}~", base)] == ["Earlier", "Meanwhile"]
    assert verify(clone=clone_of(origin, tmp_path / "clone")) == ["approved"]


def test_notes_that_the_remote_refuses_go_with_the_next_push(norns, base, origin, apply, verify):
    apply(workspace=origin.as_uri())
    git(origin, "config", "receive.hideRefs", "refs/notes")
    said = land(norns, finish(norns, CHANGE))
    assert "Landed B-1" in said and f"{NOTES} was not pushed" in said
    git(origin, "config", "--unset", "receive.hideRefs")
    land(norns, finish(norns, {"a.txt": "x"}))
    assert verify(clone=origin) == ["approved"] * 2


def test_git_push_takes_the_notes_along_with_one_for_an_approved_commit(
    norns, repo, base, origin, apply, verify
):
    apply("code", {"name": "publish", "edits": []})
    lease = norns.claim(finish(norns, CHANGE))
    norns.approve(lease.call("git_push")["request"])
    assert verify(revisions="main..norns/B-1", clone=origin) == ["approved"]
