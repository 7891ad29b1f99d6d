import json
import logging

import pytest

from norns_mcp.cli import logs
from norns_mcp.cli.session import Session


@pytest.fixture(autouse=True)
def _own_logging():
    yield
    logging.getLogger("norns_mcp").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


@pytest.mark.parametrize("secret", ["a-secret-token", 'a "quoted" secret\\', "an 'ü' & <b> secret"])
def test_a_json_log_is_one_redacted_object_a_line(tmp_path, capsys, secret, monkeypatch):
    # Without pytest's own handlers, whose report could not carry the lone surrogate between workers.
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    logs.configure("json")
    session = Session(str(tmp_path), False)
    with session.closing:
        session.hub.connectors.redactor.add(secret)
        try:
            raise ValueError(secret)
        except ValueError:
            logging.getLogger("norns_mcp.hub").exception("Two\nlines \ud800 %s", secret)

    (line,) = map(json.loads, capsys.readouterr().err.splitlines())
    assert (line["level"], line["message"]) == ("error", "Two\nlines ? [redacted]")
    assert line["traceback"].endswith("ValueError: [redacted]")
