"""Loads plugins and calls their hooks. A broken plugin does not affect the others."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from norns_mcp import hookspecs, paths
from norns_mcp.errors import Refusal, Way, near_miss, quoted
from norns_mcp.files import parse_toml
from norns_mcp.hub import manifests
from norns_mcp.hub.threads import Threads, shared_property
from norns_mcp.machine.definition import MANUAL, Board
from norns_mcp.plugin.contracts import Keys, LandingMode
from norns_mcp.plugin.coroutines import synchronous
from norns_mcp.plugin.kinds import ConnectorKind
from norns_mcp.plugin.tool import Tool
from norns_mcp.values import storable

if TYPE_CHECKING:
    from importlib.metadata import Distribution, EntryPoint

T = TypeVar("T")
log = logging.getLogger(__name__)

GROUP = "norns.plugins"
LOAD_SECONDS = 5
TOOL_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
WORD = re.compile(r"[a-z][a-z0-9_-]{0,39}")
RESERVED = ("norns", "stage")


class PluginFault(Refusal):
    """A hook raised something other than a refusal, or did not answer."""

    def __init__(self, plugin: str, what: str, way: Way | None = None) -> None:
        look = "A human can look with `norns plugins`."
        usual = Way(
            f"{look} Tell the user.", "See `norns plugins`.", "Ask an admin to look at the hub's plugins."
        )
        super().__init__("unavailable", f"Plugin '{plugin}' {what}.", way or usual)


@dataclass
class Plugin:
    name: str
    entry: EntryPoint | None
    load: Callable[[], object]
    error: str | None = None
    tried: bool = False
    shipped: bool = False
    loaded: threading.Event = field(default_factory=threading.Event)
    hooks: dict[str, pluggy.HookImpl] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    kinds: dict[str, ConnectorKind] = field(default_factory=dict)
    keys: Keys = field(default_factory=Keys)
    templates: dict[str, str] = field(default_factory=dict)
    modes: dict[str, LandingMode] = field(default_factory=dict)
    manifest: manifests.Manifest = field(default_factory=manifests.Manifest)

    def leave_out(self, why: str) -> None:
        """Marks it as broken without importing it."""
        self.error, self.tried = why, True
        self.loaded.set()

    @property
    def source(self) -> str:
        dist = self.entry and self.entry.dist
        return f"{dist.name} {dist.version}" if dist else "given in code"

    @property
    def has_rules(self) -> bool:
        return any(hook in self.hooks for hook in hookspecs.RULES)


def describe_error(error: BaseException) -> str:
    return storable(f"{type(error).__name__}: {' '.join(str(error)[:100_000].split())}")


class Plugins:
    def __init__(self, threads: Threads, given: Mapping[str, object], redact: Callable[[str], str]) -> None:
        self._threads = threads
        self._given = given
        self._redact = redact
        self._lock = threading.RLock()
        self._registering = threading.Lock()
        self._manager = pluggy.PluginManager("norns")
        self._manager.add_hookspecs(hookspecs)
        self.generation = 0
        """Rises with each plugin that finishes loading."""

    @shared_property
    def found(self) -> dict[str, Plugin]:
        from importlib.metadata import entry_points

        found: dict[str, Plugin] = {}
        # Shipped plugins come first, so that in a name clash it is the other plugin that fails.
        entries = entry_points(group=GROUP)
        ours = next(filter(_is_norns, dict.fromkeys(each.dist for each in entries)), None)
        for entry in sorted(entries, key=lambda each: (each.dist is not ours, each.name)):
            plugin = Plugin(entry.name, entry, entry.load)
            if first := found.get(entry.name):
                plugin.leave_out(f"{first.source} already has a plugin named '{entry.name}'")
                found[f"{entry.name} ({entry.value})"] = plugin
                continue
            found[entry.name], plugin.shipped = plugin, entry.dist is ours
            try:
                plugin.manifest = manifests.read(entry.value.partition(":")[0].strip())
            except Refusal as refusal:
                plugin.leave_out(refusal.message)
        for name, given in self._given.items():
            found[name] = Plugin(name, None, _constant(given))
            if spec := getattr(given, "__spec__", None):
                found[name].manifest = manifests.read(spec.name)
        return found

    @property
    def listed(self) -> list[str]:
        """The plugins whose lobby tools are in the default tool list."""
        return [name for name, plugin in self.found.items() if plugin.manifest.listed]

    def expand(self, words: Iterable[str]) -> frozenset[str]:
        """Replaces each group's name with its plugins' names. Any other word stays."""
        names: set[str] = set()
        for word in words:
            owned = {name for name, each in self.found.items() if word in (name, *each.manifest.groups)}
            names |= owned or {word}
        return frozenset(names)

    def load(self, names: Iterable[str] | None = None) -> list[Plugin]:
        """Imports each plugin once. A slow one counts as failed until its import finishes in the background."""
        with self._lock:
            chosen = (
                list(self.found.values())
                if names is None
                else [self.found[n] for n in names if n in self.found]
            )
            for plugin in chosen:
                if not plugin.tried:
                    plugin.tried, plugin.error = True, f"it has not finished loading after {LOAD_SECONDS} s"
                    self._threads.submit(partial(self._import, plugin))
                    plugin.loaded.wait(LOAD_SECONDS)
            return chosen

    def _import(self, plugin: Plugin) -> None:
        try:
            self._register(plugin, plugin.load())
        except BaseException as error:
            plugin.error = self.explain(error)
            log.warning("Plugin %s failed to load: %s", plugin.name, plugin.error)
        self.generation += 1
        plugin.loaded.set()

    def explain(self, error: BaseException) -> str:
        # Cut after redacting, or half a secret could remain.
        return self._redact(describe_error(error))[:500]

    def _register(self, plugin: Plugin, module: object) -> None:
        if not TOOL_NAME.fullmatch(plugin.name) or plugin.name in RESERVED:
            raise ValueError(f"a plugin's name is made of a-z, 0-9 and _, and is not {' or '.join(RESERVED)}")
        with self._registering:
            self._manager.register(module, plugin.name)
            callers = self._manager.get_hookcallers(module) or ()
        hooks = {
            each.name: impl for each in callers for impl in each.get_hookimpls() if impl.plugin is module
        }
        for name in hooks.keys() - vars(hookspecs).keys():
            raise ValueError(f"there is no hook {name}.{near_miss(name, vars(hookspecs))}")
        for name in vars(hookspecs).keys() - hooks.keys():
            if name.startswith("norns_") and callable(getattr(module, name, None)):
                raise ValueError(f"{name} lacks @hookimpl")
        tools, kinds, keys, templates, modes = (
            synchronous(hooks[name].function)() if name in hooks else None
            for name in (
                "norns_tools",
                "norns_connector_kinds",
                "norns_keys",
                "norns_templates",
                "norns_landing_modes",
            )
        )
        if not isinstance(keys, Keys | None):
            raise TypeError(f"norns_keys returned {quoted(keys)}, not a Keys")
        with self._registering:
            offered = (
                self._named(plugin, tools or ()),
                self._kinds(kinds or ()),
                self._templates(templates or {}),
            )
            plugin.modes = self._modes(modes or ())
            plugin.tools, plugin.kinds, plugin.templates = offered
            plugin.hooks, plugin.keys, plugin.error = hooks, keys or Keys(), None

    def _named(self, plugin: Plugin, tools: Iterable[Tool]) -> dict[str, Tool]:
        named: dict[str, Tool] = {}
        for each in tools:
            if not isinstance(each, Tool):
                raise TypeError(f"norns_tools returned {quoted(each)}, which lacks @tool(effect=...)")
            name = f"{plugin.name}_{each.name}"
            if not TOOL_NAME.fullmatch(name) or name.startswith("stage_"):
                raise ValueError(f"the tool name {quoted(name)} is not 1 to 40 of a-z, 0-9 and _")
            if name in named or any(name in other.tools for other in self.found.values()):
                raise ValueError(f"there is already a tool named {name}")
            # Norns's own schemas are tested, and building them all would slow down every start.
            if not plugin.shipped and "lease" in each.input_schema["properties"]:
                raise ValueError(f"{name} has an argument named lease, which is Norns's own")
            named[name] = each
        return named

    def _kinds(self, kinds: Iterable[ConnectorKind]) -> dict[str, ConnectorKind]:
        named = {kind.name: kind for kind in kinds}
        self._require_free(named, "connector kind", lambda other: other.kinds)
        return named

    def _templates(self, templates: Mapping[str, str]) -> dict[str, str]:
        for name, text in templates.items():
            if not WORD.fullmatch(name):
                raise ValueError(f"the template name {quoted(name)} is not 1 to 40 of a-z, 0-9, _ and -")
            if paths.shipped("boards", f"{name}.toml").exists():
                raise ValueError(f"Norns already has the template '{name}'")
            parse_toml(text, f"the template '{name}'")
        self._require_free(templates, "template", lambda other: other.templates)
        return dict(templates)

    def _modes(self, modes: Iterable[LandingMode]) -> dict[str, LandingMode]:
        named: dict[str, LandingMode] = {}
        for each in modes:
            if not isinstance(each, LandingMode):
                raise TypeError(f"norns_landing_modes returned {quoted(each)}, not a LandingMode")
            if not WORD.fullmatch(each.name):
                raise ValueError(f"the landing mode {quoted(each.name)} is not 1 to 40 of a-z, 0-9, _ and -")
            if each.name in (MANUAL, *named):
                raise ValueError(f"there is already a landing mode '{each.name}'")
            named[each.name] = each
        self._require_free(named, "landing mode", lambda other: other.modes)
        return named

    def _require_free(self, names: Iterable[str], what: str, of: Callable[[Plugin], Iterable[str]]) -> None:
        for other in self.found.values():
            for name in set(names).intersection(of(other)):
                raise ValueError(f"plugin '{other.name}' already has the {what} '{name}'")

    def working(self) -> list[Plugin]:
        return [plugin for plugin in self.load() if plugin.error is None]

    def kinds(self) -> dict[str, ConnectorKind]:
        """The connector kinds of the plugins that have loaded, by name."""
        return {name: kind for plugin in self.working() for name, kind in plugin.kinds.items()}

    def kind(self, name: str) -> tuple[str, ConnectorKind]:
        """A connector kind, and the plugin that owns it."""
        for plugin in self.working():
            if name in plugin.kinds:
                return plugin.name, plugin.kinds[name]
        hint = near_miss(name, kinds := self.kinds()) or f" The kinds: {', '.join(kinds)}."
        raise Refusal("not_found", f"No plugin has the connector kind {quoted(name)}.{hint}")

    def landing_modes(self) -> dict[str, tuple[str, LandingMode]]:
        """Each mode, with the plugin that owns it."""
        return {name: (plugin.name, each) for plugin in self.working() for name, each in plugin.modes.items()}

    def weakened(self, before: Board, after: Board) -> list[str]:
        """The humans' steps that a change of the landing mode or of the plugins' keys removes."""
        from norns_mcp.machine import gates

        def said(ask: Callable[[Board, Board], Iterable[str]]) -> list[str]:
            return list(map(str, ask(before, after)))

        immediate = [name for name, (_, mode) in self.landing_modes().items() if mode.immediate]
        by_keys = [
            sentence
            for plugin in self.working()
            if (ask := plugin.keys.weakened)
            for sentence in self.guard(plugin.name, "its keys' `weakened`", 10, partial(said, ask))
        ]
        return [*gates.of_landing(before, after, immediate), *by_keys]

    def implementing(self, hook: str) -> list[Plugin]:
        return [plugin for plugin in self.load() if hook in plugin.hooks]

    def call(self, plugin: Plugin, hook: str, seconds: float | None, /, **arguments: Any) -> Any:
        implementation = plugin.hooks[hook]
        given = map(arguments.get, implementation.argnames)
        return self.guard(plugin.name, hook, seconds, partial(implementation.function, *given))

    def collect(
        self, plugin: Plugin, hook: str, kind: type[T], seconds: float, /, **arguments: Any
    ) -> list[T]:
        """Calls a hook that returns a list of `kind`."""
        found = self.call(plugin, hook, seconds, **arguments) or []
        if not isinstance(found, list | tuple) or not all(isinstance(each, kind) for each in found):
            raise PluginFault(
                plugin.name, f"returned something other than a list of {kind.__name__} from {hook}"
            )
        return list(found)

    def declines(self, plugin: Plugin, call: object) -> bool:
        if (concerns := plugin.hooks.get("norns_concerns")) is None:
            return False
        try:
            return concerns.function(*[call] * len(concerns.argnames)) is False
        except Exception as error:
            raise PluginFault(plugin.name, f"failed in norns_concerns: {self.explain(error)}") from None

    def guard(self, plugin: str, what: str, seconds: float | None, function: Callable[[], Any]) -> Any:
        """Runs a plugin's code, sync or async, under a time limit. Whatever goes wrong comes back as a refusal."""
        future = self._threads.submit(synchronous(function))
        try:
            return future.result(seconds)
        except Refusal:
            raise
        except Exception as error:
            if not future.done():
                raise PluginFault(plugin, f"did not answer in {what} within {seconds:g} s") from None
            log.exception("Plugin %s failed in %s", plugin, what)
            raise PluginFault(plugin, f"failed in {what}: {self.explain(error)}") from None


def _is_norns(dist: Distribution | None) -> bool:
    """Goes by the `norns` command, because reading a distribution's name means parsing its whole README."""
    commands = dist.entry_points.select(group="console_scripts", name="norns") if dist else ()
    return any(each.module.startswith("norns_mcp.") for each in commands)


def _constant(value: object) -> Callable[[], object]:
    return lambda: value
