"""The GitHub stand-in's git objects, branches and contents."""

import base64
import hashlib

from tests.standins.http import Response, route

REPO = r"/repos/([^/]+/[^/]+)"


def _store(repo, value):
    sha = hashlib.sha1(repr(value).encode()).hexdigest()
    repo.objects[sha] = value
    return sha


def _put(repo, tree, path, entry):
    """The id of `tree` with `entry`, which is (mode, id) or None, at `path`."""
    entries = dict(repo.objects.get(tree, {}))
    name, _, rest = path.partition("/")
    if rest:
        entry = ("040000", _put(repo, entries.get(name, (None, None))[1], rest, entry))
    entries[name] = entry
    return _store(repo, {key: value for key, value in sorted(entries.items()) if value})


class GitRoutes:
    def push(self, branch, files, *, repo=None, mode="100644", message="Change files"):
        """Commits `files` (text or bytes by path) on `branch`, which starts from main. Returns the id."""
        repo = self.repo(repo)
        parent = repo.branches.get(branch) or repo.branches.get("main")
        tree = parent and repo.objects[parent]["tree"]
        for path, content in files.items():
            tree = _put(
                repo,
                tree,
                path,
                (mode, _store(repo, content.encode() if isinstance(content, str) else content)),
            )
        commit = {"message": message, "tree": tree, "parents": [parent] if parent else []}
        repo.branches[branch] = _store(repo, commit)
        return repo.branches[branch]

    def files(self, ref, repo=None):
        """Each file's (mode, bytes) by path."""
        repo = self.repo(repo)

        def below(tree, prefix):
            for name, (mode, sha) in repo.objects[tree].items():
                if mode == "040000":
                    yield from below(sha, f"{prefix}{name}/")
                else:
                    yield prefix + name, (mode, repo.objects[sha])

        return dict(below(repo.objects[self.commit_of(repo, ref)]["tree"], ""))

    def commit_of(self, repo, ref):
        if (sha := repo.branches.get(ref or "main", ref)) not in repo.objects:
            raise self.not_found()
        return sha

    def history(self, repo, sha):
        while sha:
            yield sha
            sha = next(iter(repo.objects[sha]["parents"]), None)

    def _commit(self, repo, sha):
        return {"message": repo.objects[sha]["message"], "tree": {"sha": repo.objects[sha]["tree"]}}

    def _ref(self, repo, branch):
        if branch not in repo.branches:
            raise self.not_found()
        return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": repo.branches[branch]}}

    @route("GET", REPO + r"/contents/(.*)")
    def contents(self, request, name, path):
        repo = self.repo(name)
        sha = repo.objects[self.commit_of(repo, request.query.get("ref"))]["tree"]
        for part in filter(None, path.split("/")):
            if isinstance(repo.objects[sha], bytes) or part not in repo.objects[sha]:
                raise self.not_found()
            sha = repo.objects[sha][part][1]
        found = repo.objects[sha]
        if isinstance(found, dict):
            return [{"name": key, **self._content(repo, each)} for key, (_, each) in found.items()][:1000]
        large = {"encoding": "none", "content": ""} if len(found) > 1 << 20 else {}
        return {"path": path, **self._content(repo, sha), **self.blob(request, name, sha), **large}

    def _content(self, repo, sha):
        file = isinstance(repo.objects[sha], bytes)
        return {"type": "file" if file else "dir", "size": len(repo.objects[sha]) if file else 0, "sha": sha}

    @route("GET", REPO + r"/git/blobs/(\w+)")
    def blob(self, request, name, sha):
        return {"encoding": "base64", "content": base64.encodebytes(self.repo(name).objects[sha]).decode()}

    @route("GET", REPO + r"/commits")
    def list_commits(self, request, name):
        repo = self.repo(name)
        history = list(self.history(repo, self.commit_of(repo, request.query.get("sha"))))
        return self.paged(request, history, lambda sha: {"sha": sha, "commit": self._commit(repo, sha)})

    @route("GET", REPO + r"/git/ref/heads/(.+)")
    def get_ref(self, request, name, branch):
        return self._ref(self.repo(name), branch)

    @route("POST", REPO + r"/git/refs")
    def create_ref(self, request, name):
        repo, branch = self.repo(name), request.body["ref"].removeprefix("refs/heads/")
        if branch in repo.branches:
            raise self.invalid("Reference already exists")
        repo.branches[branch] = self.commit_of(repo, request.body["sha"])
        return Response(201, self._ref(repo, branch))

    @route("PATCH", REPO + r"/git/refs/heads/(.+)")
    def move_ref(self, request, name, branch):
        repo = self.repo(name)
        if not request.body.get("force") and repo.branches[branch] not in self.history(
            repo, request.body["sha"]
        ):
            raise self.invalid("Update is not a fast forward")
        repo.branches[branch] = request.body["sha"]
        return self._ref(repo, branch)

    @route("GET", REPO + r"/git/trees/(\w+)")
    def get_tree(self, request, name, sha):
        entries = [
            {"path": path, "mode": mode, "type": "tree" if mode == "040000" else "blob", "sha": each}
            for path, (mode, each) in self.repo(name).objects[sha].items()
        ]
        return {"sha": sha, "tree": entries, "truncated": False}

    @route("POST", REPO + r"/git/trees")
    def create_tree(self, request, name):
        repo, tree = self.repo(name), request.body.get("base_tree")
        for each in request.body["tree"]:
            entry = (each["mode"], _store(repo, each["content"].encode())) if "content" in each else None
            tree = _put(repo, tree, each["path"], entry)
        return Response(201, self.get_tree(request, name, tree))

    @route("GET", REPO + r"/git/commits/(\w+)")
    def get_commit(self, request, name, sha):
        return {"sha": sha, **self._commit(repo := self.repo(name), self.commit_of(repo, sha))}

    @route("POST", REPO + r"/git/commits")
    def create_commit(self, request, name):
        return Response(201, self.get_commit(request, name, _store(self.repo(name), request.body)))
