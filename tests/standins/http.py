"""A loopback JSON server with routes, a record of its traffic, and faults to inject."""

import json
import re
import socket
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

LOGIN_PAGE = b"<!doctype html><title>Sign in</title><form>session=sso-page-content</form>"


@dataclass
class Response:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object
    response: Response | None = None


class Failure(Exception):
    def __init__(self, status, body, headers=None):
        self.response = Response(status, body, headers or {})


@dataclass
class Fault:
    method: str
    pattern: str
    response: Response | None
    commit: bool
    times: int
    after: int


def route(method, pattern):
    def mark(handler):
        handler.route = (method, re.compile(pattern))
        return handler

    return mark


class StandIn:
    """A context manager. Subclasses add `@route` methods, which get the request and the pattern's groups."""

    def __init__(self, prefix="", tls=None):
        self.prefix = prefix
        self.requests = []
        self.busy = 0.0
        """Seconds spent on answering, from a request's first line until its answer is ready to leave."""
        self._faults = []
        self._looked = 0
        self._lock = threading.RLock()
        members = [getattr(type(self), name) for name in dir(type(self))]
        self._routes = [(*each.route, each) for each in members if hasattr(each, "route")]
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, method, pattern, status, body=None, headers=None, *, commit=False, times=1, after=0):
        """Answers the next matching requests so; with `commit`, after carrying them out."""
        self._faults.append(
            Fault(method, pattern, Response(status, body, headers or {}), commit, times, after)
        )

    def drop(self, method, pattern, *, commit=True, times=1):
        """Carries out the next matching request, unless `commit` is false, and hangs up without a word."""
        self._faults.append(Fault(method, pattern, None, commit, times, 0))

    def stalled(self):
        """A context in which requests are taken but not answered."""
        return self._lock

    def seen(self):
        """The requests since the last look, as "VERB path"."""
        taken = self.requests[self._looked :]
        self._looked = len(self.requests)
        return [f"{each.method} {each.path}" for each in taken]

    def sent(self, method, pattern=""):
        return [each for each in self.requests if each.method == method and re.search(pattern, each.path)]

    def parse(self, raw):
        return json.loads(raw)

    def authenticate(self, request):
        """Raises `Failure` for a stranger."""

    def not_found(self):
        return Failure(404, {"message": "Not Found"})

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            fault = self._fault_for(request)
            if fault is None or fault.commit:
                request.response = self._carry_out(request)
            return fault.response if fault else request.response

    def _fault_for(self, request):
        for fault in self._faults:
            if fault.times and fault.method == request.method and re.search(fault.pattern, request.path):
                if fault.after:
                    fault.after -= 1
                    continue
                fault.times -= 1
                return fault
        return None

    def _carry_out(self, request):
        try:
            self.authenticate(request)
            for method, pattern, handler in self._routes:
                if method == request.method and (found := pattern.fullmatch(request.path)):
                    result = handler(self, request, *(each and unquote(each) for each in found.groups()))
                    return result if isinstance(result, Response) else Response(200, result)
            raise self.not_found()
        except Failure as failure:
            return failure.response


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def parse_request(self):
        self.began = time.perf_counter()
        return super().parse_request()

    def handle_any(self):
        standin, url = self.server.standin, urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = (
            url.path.removeprefix(standin.prefix) if url.path.startswith(standin.prefix) else f"!{url.path}"
        )
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        response = standin.answer(
            Request(self.command, path, query, headers, standin.parse(raw) if raw else None)
        )
        if response is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def send(self, response):
        body, kind = response.body, "text/html"
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body, ensure_ascii=False).encode()
            kind = "application/json; charset=utf-8"
        self.send_response(response.status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.server.standin.busy += time.perf_counter() - self.began
        self.wfile.write(body)

    def log_message(self, *_):
        pass
