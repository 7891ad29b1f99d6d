"""A shared hub behind a round-robin proxy, a git remote, and people's laptops with homes and clones of their own."""

import http.client
import itertools
import os
import threading
from contextlib import ExitStack, chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from norns_mcp import attachment, engine
from norns_mcp.engine.users import NewKey
from norns_mcp.testing.kit import PASSWORD, Kit
from tests.support import repos
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.hooks import Chat
from tests.support.programs import NORNS
from tests.support.terminal import Terminal
from tests.support.waiting import eventually
from tests.support.wire import Wire
from tests.teams import people
from tests.teams.replicas import replicas


class Proxy(ThreadingHTTPServer):
    """Gives each request to the next replica, and answers 502 if that one is dead."""

    daemon_threads = True

    def __init__(self, ports):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url, self.ports = f"http://127.0.0.1:{self.server_port}", itertools.cycle(ports)
        self.to_lose = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def lose_answer(self, *words):
        """The next request that holds all these words takes effect, but its answer never arrives."""
        self.to_lose.append([each.encode() for each in words])

    def handle_error(self, request, address):
        """A client that has gone is no fault."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        replica = http.client.HTTPConnection("127.0.0.1", next(self.server.ports))
        try:
            replica.request(self.command, self.path, body, dict(self.headers))
            answer = replica.getresponse()
        except (OSError, http.client.HTTPException):
            return self.send_error(502)
        for words in self.server.to_lose:
            if all(each in body for each in words):
                self.server.to_lose.remove(words)
                answer.read()
                return self.send_error(502)
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in itertools.chain(iter(answer.read1, b""), [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        replica.close()

    do_GET = do_POST

    def log_message(self, *_):
        """Quiet."""


class Laptop:
    """It has `home`, `env` and `password` as a kit does, so `cli` and `Chat` take it for one."""

    password, human = PASSWORD, True
    prefix = ()
    """What goes before the command of each process."""

    def __init__(self, team, name, origin):
        self.team, self.name, folder = team, name, team.folder / f"{name}-{origin.stem}"
        self.home, self.clone = folder / ".norns", folder / "clone"
        folder.mkdir()
        repos.git(folder, "clone", "--quiet", origin.as_uri(), "clone")
        repos.git(self.clone, "config", "user.name", name.title())
        repos.git(self.clone, "config", "user.email", f"{name}@example.com")
        others = {key: value for key, value in os.environ.items() if not key.startswith(("NORNS_", "GIT_"))}
        self.env = {**others, "HOME": str(folder), "NORNS_HOME": str(self.home)}

    def norns(self, *arguments, **options):
        with chdir(self.clone):
            return cli(self, *arguments, **options)

    def terminal(self, *arguments):
        return Terminal([*self.prefix, *NORNS, *arguments], self.env, self.clone)

    def attach(self, board_name):
        """As `norns setup --url` leaves it, without the password's slow hash and without a client's files."""
        token = self.team.kit.hub.write(engine.tokens.add_personal, self.team.person(self.name), "laptop")
        attachment.attach(self.clone, record := attachment.Attachment(self.team.url, board_name, self.name))
        record.keep_token(self.home, token["token"])
        return self

    def server(self, *flags):
        return Wire([*self.prefix, *NORNS, "mcp", *flags], self.env, cwd=self.clone)

    @contextmanager
    def chat(self, name="chat-1"):
        """Needs the hooks that `norns setup claude` installs."""
        with self.server() as server:
            yield Chat(self, self.clone, server, name)


class Team(ExitStack):
    """`kit` sees the hub's database. With `database`, a PostgreSQL URL, there can be several replicas."""

    def __init__(self, folder, database="", count=1):
        super().__init__()
        self.folder, self._people = folder, {}
        self.kit = self.enter_context(Kit(folder / "replica-0", database))
        assert self.kit.human
        self.replicas = self.enter_context(replicas(self.kit.env, folder, count=count))
        self.proxy = self.enter_context(Proxy([each.port for each in self.replicas]))
        self.url = self.proxy.url

    def person(self, name, can_log_in=False):
        """An approver of every board. With `can_log_in`, their password is `PASSWORD`."""
        if name not in self._people and can_log_in:
            key = NewKey.under(PASSWORD)
            self.kit.hub.write(engine.user_admin.add, self.kit.human, name, key, "approver", ())
            self._people[name] = engine.users.human(self.kit.hub.read(engine.users.find, name), key.seed)
        elif name not in self._people:
            self._people[name] = people.add(self.kit, name, "approver")
        return self._people[name]

    def project(self, name, *stages, files=None, **keys):
        """A bare repository, and a board of that name whose workspace is its URL."""
        source = repos.make(self.folder / f"{name}-source", files or {"app.py": "x = 1\n"})
        repos.git(self.folder, "clone", "--quiet", "--bare", source, origin := self.folder / f"{name}.git")
        self.kit.board(board(*stages, name=name, prefix=name.upper(), workspace=origin.as_uri(), **keys))
        return origin

    def laptop(self, name, origin):
        return Laptop(self, name, origin)


def tool(server, lease, name, /, **arguments):
    return server.call("stage_call", lease=lease, tool=name, args=arguments)


def gate(team, card):
    return eventually(lambda: team.kit.call("card_get", card=card).get("request"))
