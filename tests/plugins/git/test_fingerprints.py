import os
import random
import subprocess

from norns_git import fingerprints
from norns_git.command import Git, own_env
from norns_git.objects import Objects
from tests.support import repos
from tests.support.repos import git


def test_a_fingerprint_matches_what_git_merges_and_nothing_else(repo):
    chance, reader, words = random.Random(18), Git(repo / ".git", None, own_env(os.environ)), "aabbcdefgh  "

    def edited(lines):
        lines = list(lines)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.randint(0, 2)] = chance.choices(words, k=chance.randint(0, 3))
        return lines

    def commit(versions):
        return repos.commit(
            repo, {f"r/{n:03}": "".join(f"{each}\n" for each in its) for n, its in enumerate(versions)}
        )

    old = [chance.choices(words, k=40) for _ in range(300)]
    base, card = commit(old), commit(map(edited, old))
    git(repo, "reset", "--hard", base)
    tip = commit(map(edited, old))
    merge = subprocess.run(
        ["git", "merge-tree", "--write-tree", "--name-only", "--no-messages", tip, card],
        cwd=repo,
        capture_output=True,
        text=True,
    )
    tree, *conflicts = merge.stdout.split()
    with Objects(reader) as objects:
        pairs = [(base, card), (tip, git(repo, "commit-tree", "-m", "Merged", tree))]
        approved, merged = objects.changes(pairs)
        signed = dict(
            zip((each.path for each in approved), fingerprints.take(reader, approved)["files"], strict=True)
        )
        same = fingerprints.matching(objects, [({"files": [signed[each.path]]}, [each]) for each in merged])
    assert [each.path.decode() for each, holds in zip(merged, same, strict=True) if not holds] == conflicts
    assert 20 < len(conflicts) < 150
