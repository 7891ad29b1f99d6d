"""The GitHub stand-in's pull requests."""

import difflib

from tests.standins.github_git import REPO
from tests.standins.http import Failure, Response, route

_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


class PullRoutes:
    def add_pull(self, head, title="A change", body=None, *, base="main", draft=False, repo=None):
        pull = {"head": head, "base": base, "draft": draft, "merged_at": None, "merge_commit_sha": None}
        return self.add_issue(title, body, repo=repo, pull={**pull, "reviews": [], "review_comments": []})

    def pulls(self, repo=None):
        return [each for each in self.repo(repo).issues.values() if each["pull"]]

    def _pull(self, name, number):
        if not (issue := self.issue(number, name))["pull"]:
            raise self.not_found()
        return issue, issue["pull"]

    def _pull_view(self, issue):
        pull, branches = issue["pull"], self.repo(issue["repo"]).branches
        ends = {end: {"ref": pull[end], "sha": branches[pull[end]]} for end in ("head", "base")}
        facts = {name: pull[name] for name in ("draft", "merged_at", "merge_commit_sha")}
        return {**self.common_view(issue), **ends, **facts}

    @route("GET", REPO + r"/pulls")
    def list_pulls(self, request, name):
        query = request.query
        _, owned, head = query.get("head", "").partition(":")
        found = [
            each
            for each in reversed(self.pulls(name))
            if query.get("state", "open") in ("all", each["state"])
            and (not owned or head == each["pull"]["head"])
            and query.get("base") in (None, each["pull"]["base"])
        ]
        return self.paged(request, found, self._pull_view)

    @route("POST", REPO + r"/pulls")
    def create_pull(self, request, name):
        for end in ("head", "base"):
            if request.body[end] not in self.repo(name).branches:
                raise self.invalid(resource="PullRequest", field=end, code="invalid")
        head = request.body["head"]
        if any(each["state"] == "open" and each["pull"]["head"] == head for each in self.pulls(name)):
            raise self.invalid(code="custom", message=f"A pull request already exists for acme:{head}.")
        return Response(201, self.get_pull(request, name, self.add_pull(repo=name, **request.body)["number"]))

    @route("GET", REPO + r"/pulls/(\d+)")
    def get_pull(self, request, name, number):
        issue, pull = self._pull(name, number)
        counts = {"comments": len(issue["comments"]), "review_comments": len(pull["review_comments"])}
        return {**self._pull_view(issue), **counts, "merged": bool(pull["merged_at"]), "mergeable": True}

    @route("GET", REPO + r"/pulls/(\d+)/files")
    def list_files(self, request, name, number):
        pull = self._pull(name, number)[1]
        old, new = self.files(pull["base"], name), self.files(pull["head"], name)
        changed = [path for path in new if old.get(path) != new[path]][:3000]
        return self.paged(request, changed, lambda path: _file(path, old.get(path), new[path]))

    @route("GET", REPO + r"/pulls/(\d+)/(reviews|comments)")
    def list_reviews(self, request, name, number, kind):
        return self.paged(request, self._pull(name, number)[1][kind.replace("comments", "review_comments")])

    @route("POST", REPO + r"/pulls/(\d+)/reviews")
    def create_review(self, request, name, number):
        (issue, pull), sent, id = self._pull(name, number), request.body, next(self._ids)
        review = {
            "id": id,
            "body": sent["body"],
            "state": _STATES[sent["event"]],
            "commit_id": sent["commit_id"],
        }
        pull["reviews"].append({**review, "html_url": f"{self.web(issue)}#pullrequestreview-{id}"})
        pull["review_comments"] += [{"id": next(self._ids), **each} for each in sent.get("comments", ())]
        return pull["reviews"][-1]

    @route("PUT", REPO + r"/pulls/(\d+)/merge")
    def merge(self, request, name, number):
        issue, pull = self._pull(name, number)
        if issue["state"] != "open" or pull["draft"]:
            raise Failure(405, {"message": "Pull Request is not mergeable"})
        if request.body.get("sha") not in (None, self.repo(name).branches[pull["head"]]):
            raise Failure(409, {"message": "Head branch was modified. Review and try the merge again."})
        merged = {path: content for path, (_, content) in self.files(pull["head"], name).items()}
        pull.update(merged_at=self.now(), merge_commit_sha=self.push(pull["base"], merged, repo=name))
        issue["state"] = "closed"
        return {
            "sha": pull["merge_commit_sha"],
            "merged": True,
            "message": "Pull Request successfully merged",
        }


def _file(path, old, new):
    about = {
        "filename": path,
        "status": "modified" if old else "added",
        "additions": 0,
        "deletions": 0,
        "changes": 0,
    }
    if b"\0" in new[1]:
        return about
    sides = [side[1].decode().splitlines() if side else [] for side in (old, new)]
    lines = list(difflib.unified_diff(*sides, lineterm=""))[2:]
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return {
        **about,
        "additions": added,
        "deletions": removed,
        "changes": added + removed,
        "patch": "\n".join(lines),
    }
