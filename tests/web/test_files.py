import base64
import re
import zlib
from pathlib import Path

import pytest

from tests.standins.http import Response, StandIn, route
from tests.support import repos
from tests.web.room import serving

DIAGRAM = "@startuml\nBob -> Alice : hello\n@enduml\n"
ALPHABET = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_"


class Drawer(StandIn):
    """Unpacks an address as PlantUML's server or Kroki does, and draws the source as text."""

    def drawn(self, source):
        return Response(200, b"<svg><text>%s</text></svg>" % source, {"Content-Type": "image/svg+xml"})

    @route("GET", "/svg/(.*)")
    def plantuml(self, request, packed):
        bits = "".join(f"{ALPHABET.index(char):06b}" for char in packed)
        return self.drawn(zlib.decompressobj(-15).decompress(int(bits, 2).to_bytes(len(bits) // 8)))

    @route("GET", "/plantuml/svg/(.*)")
    def kroki(self, request, packed):
        return self.drawn(zlib.decompress(base64.urlsafe_b64decode(packed)))


def pictures(client, norns, source):
    request = norns.claim(norns.card()).submit(f"The flow:\n```plantuml\n{source}```")["request"]
    page = client.get(f"/requests/{request}").text
    assert "Bob -&gt; Alice" in page
    return re.findall(r'<img src="(/api/[^"]+)"', page)


def test_plantuml_stays_code_without_a_server(norns, client):
    assert pictures(client, norns, DIAGRAM) == []


@pytest.mark.parametrize("setting", ["plantuml_server", "kroki_server"])
def test_plantuml_is_drawn_by_the_configured_server(norns, setting):
    with Drawer() as drawer:
        (norns.home / "hub.toml").write_text(f'{setting} = "{drawer.url}"')
        norns.restart()
        with serving(norns) as room, room.client() as client:
            (url,) = pictures(client, norns, DIAGRAM)
            drawer.fail("GET", "", 200, b"<html>Sign in</html>")
            assert client.get(url).status_code == 503
            picture = client.get(url)
            assert DIAGRAM in picture.text and "sandbox" in picture.headers["content-security-policy"]
            for reaching in ("!include secrets.puml", 'note: %getenv("X")', "note: <img:a.png>"):
                assert pictures(client, norns, f"{reaching}\n{DIAGRAM}") == []
            assert client.get(url.replace("CARD-1", "CARD-2")).status_code == 404
            assert len(drawer.requests) == 2


def test_evidence_is_a_picture_plain_text_or_a_download(norns, client):
    norns.board(evidence=True)
    lease = norns.claim(norns.card(board="test"))
    kinds = {
        "a.PNG": "image/png",
        "b.svg": "image/svg+xml",
        "c.html": "text/plain",
        'é;"d.js': "application/octet-stream",
    }
    repos.write(Path(lease.workspace["evidence"]), {name: f"<script>{name}" for name in kinds})
    for file in norns.review(lease.submit()["request"])["handoff"]["observed"]["evidence"]:
        answer = client.get(f"/api/cards/{lease.card}/evidence/{file['digest']}")
        assert answer.content == f"<script>{file['name']}".encode()
        assert answer.headers["content-type"].startswith(kinds.pop(file["name"]))
        assert answer.headers["content-security-policy"].startswith("sandbox;")
    assert kinds == {}
