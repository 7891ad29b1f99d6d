"""What a commit says about how to install and check its project."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from norns_git.repository import Repository
from norns_mcp.api import Json

MANIFEST = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|.*requirements.*\.txt|package(-lock)?\.json|npm-shrinkwrap\.json"
    r"|pnpm-(lock|workspace)\.yaml|Cargo\.toml|go\.(mod|sum)|Gemfile|Makefile|.*\.lockb?)"
)
_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_SCRIPTS = {"test": ["test"], "lint": ["lint"], "types": ["typecheck", "type-check", "check-types", "types"]}
# Runners that succeed when they find no test: a word in the command, what a test holds, and where it is.
_TESTS = (
    ("unittest", "def test", ["*.py"]),
    ("cargo test", r"#\[.*test", ["*.rs"]),
    ("go test", "func Test", ["*_test.go"]),
    (
        "(npm|pnpm|yarn|bun)( run)? test|node --test",
        ".",
        ["*.test.*", "*.spec.*", "*test/*", "*tests/*", "*__tests__/*", "test.*js"],
    ),
)


class Spec(NamedTuple):
    name: str
    argv: list[str]
    timeout: float = 600


def _table(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


class Project:
    def __init__(self, repo: Repository, commit: str) -> None:
        self._repo, self._commit = repo, commit

    @cached_property
    def _files(self) -> set[str]:
        return set(self._repo.git.items("ls-tree", "-r", "-z", "--name-only", self._commit))

    def _text(self, path: str) -> str:
        return (
            self._repo.read(self._commit, path).decode("utf-8-sig", "replace") if path in self._files else ""
        )

    @cached_property
    def _pyproject(self) -> Json:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(self._text("pyproject.toml"))
        return {}

    @cached_property
    def _package(self) -> Json:
        with suppress(orjson.JSONDecodeError):
            return _table(orjson.loads(self._text("package.json")))
        return {}

    @property
    def _node(self) -> str:
        return next((manager for lock, manager in _NODE.items() if lock in self._files), "npm")

    def holds(self, pattern: str, globs: list[str]) -> bool:
        git = self._repo.git.using(GIT_LITERAL_PATHSPECS="0")
        return git.maybe("grep", "-q", "-E", "-e", pattern, self._commit, "--", *globs) is not None

    def has_tests_for(self, argv: list[str]) -> bool:
        command = " ".join(argv)
        return any(
            self.holds(pattern, globs)
            for words, pattern, globs in _TESTS
            if re.search(rf"\b({words})\b", command)
        )

    def setup(self) -> list[list[str]]:
        found = []
        if "poetry.lock" in self._files:
            found.append(["poetry", "install", "--no-interaction"])
        elif (
            "uv.lock" in self._files
            or "uv" in _table(self._pyproject, "tool")
            or "dependency-groups" in self._pyproject
        ):
            offered = {"--extra": ("project", "optional-dependencies"), "--group": ("dependency-groups",)}
            wanted = ("dev", "test", "tests", "lint", "typing")
            more = [
                f"{flag}={name}"
                for flag, at in offered.items()
                for name in wanted
                if name in _table(self._pyproject, *at)
            ]
            found.append(["uv", "sync", *(each for each in more if each != "--group=dev")])
        if any(self._package.get(key) for key in ("dependencies", "devDependencies", "workspaces")):
            locked = self._node == "npm" and self._files & {"package-lock.json", "npm-shrinkwrap.json"}
            quiet = ["--no-audit", "--no-fund"] if self._node == "npm" else []
            found.append([self._node, "ci" if locked else "install", *quiet])
        return found

    def checks(self) -> list[Spec]:
        return [*self._python(), *self._javascript(), *self._rust(), *self._go()]

    def _python(self) -> Iterator[Spec]:
        tools, files = _table(self._pyproject, "tool"), self._files
        python = ["poetry", "run", "python"] if "poetry.lock" in files else ["python"]
        settings = self._text("setup.cfg") + self._text("tox.ini")
        tests = sorted(path for path in files if re.fullmatch(r"(.*/)?(test_[^/]*|[^/]*_test)\.py", path))
        named = "pytest.ini" in files or "pytest" in tools
        if tests and not named and self._uses_only_unittest():
            folder = tests[0].partition("/")[0] if "/" in tests[0] else ""
            start = ["-s", folder] if folder and f"{folder}/__init__.py" not in files else []
            yield Spec("unittest", [*python, "-m", "unittest", "discover", *start])
        elif tests or named:
            yield Spec("pytest", [*python, "-m", "pytest", "-q"])
        if "ruff" in tools or files & {"ruff.toml", ".ruff.toml"}:
            yield Spec("ruff", [*python[:-1], "ruff", "check", "."])
        if ".flake8" in files or "[flake8]" in settings:
            yield Spec("flake8", [*python, "-m", "flake8", "--extend-exclude=.venv"])
        if "mypy" in tools or files & {"mypy.ini", ".mypy.ini"} or "[mypy]" in settings:
            ini = settings + self._text("mypy.ini") + self._text(".mypy.ini")
            aimed = {"files", "packages", "modules"} & {
                *_table(tools, "mypy"),
                *re.findall(r"(?m)^(\w+) *=", ini),
            }
            yield Spec("mypy", [*python, "-m", "mypy", *([] if aimed else ["."])])
        if "pyright" in tools or "pyrightconfig.json" in files:
            yield Spec("pyright", [*python[:-1], "pyright"])

    def _uses_only_unittest(self) -> bool:
        tests = ["*test_*.py", "*_test.py"]
        anywhere = [*tests, "*.toml", "*.txt", "*.cfg", "*.ini", "*conftest.py"]
        return self.holds("TestCase", tests) and not self.holds("pytest|^(async )?def test_", anywhere)

    def _javascript(self) -> Iterator[Spec]:
        scripts = _table(self._package, "scripts")
        for kind, names in _SCRIPTS.items():
            name = next((name for name in names if scripts.get(name)), None)
            if name and "no test specified" not in str(scripts[name]):
                yield Spec(f"{self._node} {name}", [self._node, "run", name])
            elif (
                kind == "types"
                and "tsconfig.json" in self._files
                and "typescript" in _table(self._package, "devDependencies")
            ):
                yield Spec("tsc", ["tsc", "--noEmit"])

    def _rust(self) -> Iterator[Spec]:
        if "Cargo.toml" in self._files:
            yield Spec("cargo test", ["cargo", "test", "--workspace"], 1800)
            if self._files & {"clippy.toml", ".clippy.toml"} or self.holds(
                "clippy", ["*.toml", "*.yml", "*.yaml", "*.rs"]
            ):
                yield Spec("cargo clippy", ["cargo", "clippy", "--workspace", "--all-targets"], 1800)

    def _go(self) -> Iterator[Spec]:
        if "go.mod" in self._files:
            yield Spec("go test", ["go", "test", "./..."])
            yield Spec("go vet", ["go", "vet", "./..."])
