"""All that a plugin imports. `API_VERSION` rises with each release that adds to it."""

from norns_mcp.engine.actors import Agent
from norns_mcp.errors import (
    TELL_USER,
    Refusal,
    Way,
    call_tool,
    counted,
    explain,
    near_miss,
    quoted,
    run_command,
)
from norns_mcp.files import sync
from norns_mcp.hookspecs import API_VERSION, hookimpl
from norns_mcp.installation import install_command
from norns_mcp.machine.definition import Board, Stage, inside_repository
from norns_mcp.model.planning import CardEntry
from norns_mcp.model.statuses import CaseOutcome
from norns_mcp.paths import CARD_FILE
from norns_mcp.plugin import results
from norns_mcp.plugin.call import Call
from norns_mcp.plugin.connector import Connector, KeptSecrets
from norns_mcp.plugin.context import Context
from norns_mcp.plugin.contracts import (
    Card,
    Case,
    Check,
    CheckResult,
    CommitProof,
    Comparison,
    Diagnosis,
    Event,
    Handoff,
    Item,
    Keys,
    Landing,
    LandingMode,
    Leftover,
    Notice,
    NotYet,
    Periodic,
    Preview,
    ShellCommand,
    Track,
    Write,
)
from norns_mcp.plugin.forge import CiCheck, Forge, PullRequest, RemoteWrite, ReviewComment, Reviews
from norns_mcp.plugin.helpers import remote
from norns_mcp.plugin.helpers.child import Child, NoAnswer
from norns_mcp.plugin.helpers.child_group import ProcessGroup
from norns_mcp.plugin.helpers.environments import program_folders, venv_in
from norns_mcp.plugin.helpers.sandbox import Sandbox
from norns_mcp.plugin.helpers.signing import webhook_headers, webhook_key
from norns_mcp.plugin.helpers.supplies import supplies
from norns_mcp.plugin.host import PluginSettings as Settings
from norns_mcp.plugin.image import Image
from norns_mcp.plugin.kinds import ConnectorKind
from norns_mcp.plugin.schemas import flatten
from norns_mcp.plugin.tool import Tool, tool
from norns_mcp.plugin.watching import Watching
from norns_mcp.values import MAX_RESULT, Json, digest, fenced, fill, fit, offset, printable, size

__all__ = [
    "API_VERSION",
    "CARD_FILE",
    "MAX_RESULT",
    "TELL_USER",
    "Agent",
    "Board",
    "Call",
    "Card",
    "CardEntry",
    "Case",
    "CaseOutcome",
    "Check",
    "CheckResult",
    "Child",
    "CiCheck",
    "CommitProof",
    "Comparison",
    "Connector",
    "ConnectorKind",
    "Context",
    "Diagnosis",
    "Event",
    "Forge",
    "Handoff",
    "Image",
    "Item",
    "Json",
    "KeptSecrets",
    "Keys",
    "Landing",
    "LandingMode",
    "Leftover",
    "NoAnswer",
    "NotYet",
    "Notice",
    "Periodic",
    "Preview",
    "ProcessGroup",
    "PullRequest",
    "Refusal",
    "RemoteWrite",
    "ReviewComment",
    "Reviews",
    "Sandbox",
    "Settings",
    "ShellCommand",
    "Stage",
    "Tool",
    "Track",
    "Watching",
    "Way",
    "Write",
    "call_tool",
    "counted",
    "digest",
    "explain",
    "fenced",
    "fill",
    "fit",
    "flatten",
    "hookimpl",
    "inside_repository",
    "install_command",
    "near_miss",
    "offset",
    "printable",
    "program_folders",
    "quoted",
    "remote",
    "results",
    "run_command",
    "size",
    "supplies",
    "sync",
    "tool",
    "venv_in",
    "webhook_headers",
    "webhook_key",
]
