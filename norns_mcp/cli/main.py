"""The `norns` command."""

import gc
import io
import os
import sys

import click

from norns_mcp import __version__
from norns_mcp.cli.lazy import LazyGroup
from norns_mcp.errors import Refusal

# The help texts stand here so that `norns --help` imports no command.
COMMANDS = {
    "run": ("run", "Serve the Control Room and /mcp."),
    "setup": ("setup", "Give this repository a board, and attach an agent."),
    "mcp": ("mcp", "Serve MCP to an agent."),
    "work": ("work", "Give each ready stage to a fresh agent."),
    "inbox": ("inbox", "Review what waits for a human."),
    "approve": ("decide", "Approve requests."),
    "reject": ("decide", "Reject a request, with a comment."),
    "answer": ("decide", "Answer a question."),
    "refresh": ("decide", "Observe and check a stale submission again."),
    "card": ("card", "File, find and steer cards."),
    "board": ("board", "Apply, show and export boards."),
    "stats": ("stats", "Cycle time, time at gates, rework and cost."),
    "connector": ("connector", "Connect outside systems and MCP servers."),
    "plugins": ("plugins", "List the plugins, or start a new one."),
    "init": ("init", "Create the first human."),
    "user": ("user", "People and their roles."),
    "token": ("token", "Agents' tokens for HTTP."),
    "audit": ("audit", "Verify the history and its signatures."),
    "backup": ("data", "Save a copy of the home, also while it is in use."),
    "export": ("data", "Write all data to a portable file."),
    "import": ("data", "Fill an empty home from an export."),
    "doctor": ("doctor", "Check the installation, and say how to fix it."),
    "demo": ("demo", "Show a board in motion, in a throwaway home."),
    "completion": ("completion", "Print a shell's completion script."),
}


@click.group(
    cls=LazyGroup,
    elsewhere=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="norns")
@click.option(
    "--home", metavar="FOLDER", help="Where Norns keeps its data. Default: NORNS_HOME, else ~/.norns."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def norns(ctx: click.Context, home: str | None, as_json: bool) -> None:
    """A Kanban board for coding agents, with gates that only a human can open."""
    ctx.obj = {"home": home, "as_json": as_json}


def run(arguments: list[str] | None = None) -> int:
    """An expected failure is one line on stderr; a bug keeps its traceback."""
    try:
        status = norns.main(arguments, "norns", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "norns"
        message = error.format_message()
        stop = "" if message.rstrip(")").endswith((".", "?")) else "."
        return _fail(f"{message}{stop} See `{command} --help`.", 2)
    except (Refusal, click.ClickException) as error:
        return _fail(error.message, 1)
    except click.Abort:
        return _fail("Stopped.", 130)


def _fail(message: str, status: int) -> int:
    line = "".join(char if char.isprintable() else " " for char in message)
    click.echo(f"norns: {line}", err=True)
    return status


def main() -> None:
    # Imports make many objects and no garbage, so collect seldom until `Session.serving`.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = run()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except BrokenPipeError:
        # Whoever read the output has gone, as with `| head`.
        os._exit(status)
    finally:
        # The hub has closed. A plugin's stray thread must not keep the process alive.
        if "threading" in sys.modules and any(
            not each.daemon for each in sys.modules["threading"].enumerate()[1:]
        ):
            os._exit(status)
    gc.freeze()
    sys.exit(status)
