"""A laptop's way to a hub behind the real Caddy, with the shipped Caddyfile and Caddy's own certificate authority."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

from norns_mcp.errors import Refusal, Way
from norns_mcp.hub.remote.link import HubLink
from tests.clients import sealed
from tests.laptop.team import Team
from tests.support.programs import ROOT, needs, unavailable
from tests.support.waiting import eventually
from tests.worker.support import agent, configure

URL = "https://localhost:8443"
"""Always free, in a network of its own."""
CADDYFILE = f"""{{
	admin off
	skip_install_trust
	auto_https disable_redirects
}}
import {ROOT / "config/deploy/Caddyfile"}
"""


def test_a_laptop_signs_in_works_and_decides_over_tls_once_it_trusts_the_certificate(tmp_path):
    needs("caddy", "unshare")
    if subprocess.run([*sealed.UNSHARE, "true"], capture_output=True).returncode:
        unavailable("A network namespace cannot be made")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8", "NORNS_PUBLIC_URL": URL}
    sealed.call(behind_caddy, env, tmp_path)


def _has_certificate():
    with closing(HubLink(URL, str, Way())) as link:
        try:
            link.post("/mcp", b"")
        except Refusal as refusal:
            return not refusal.is_outage


def behind_caddy(folder):
    (file := Path(folder, "Caddyfile")).write_text(CADDYFILE)
    with Team(Path(folder)) as team:
        env = {**os.environ, "NORNS_HOST": URL, "NORNS_REPLICAS": f"127.0.0.1:{team.replicas[0].port}"}
        team.callback(subprocess.Popen(["caddy", "run", "--config", file], env=env, cwd=folder).kill)
        team.person("ann", can_log_in=True)
        ann = team.laptop("ann", team.project("shop", "plan", "code"))
        eventually(_has_certificate)
        setup = "setup", "cursor", "--url", URL, "--user", "ann"
        refused = ann.norns(*setup, password=True)
        assert "is not trusted" in refused.err and "SSL_CERT_FILE" in refused.err, refused

        ann.env["SSL_CERT_FILE"] = str(next(Path(folder).rglob("authorities/local/root.crt")))
        assert (done := ann.norns(*setup, password=True)).status == 0, done
        del ann.env["SSL_CERT_FILE"]  # As in an IDE that no shell has started.
        card = ann.norns("card", "add", "Greet people", "--body", "Long. " * 50_000).out.strip()
        assert len(ann.norns("card", "show", card, "--json").json["body"]) > 299_000
        with ann.server() as server:
            lease = server.call("stage_claim")["lease"]
            request = server.call("stage_submit", lease=lease, summary="A plan.")["request"]
        assert (done := ann.norns("approve", request, password=True)).status == 0, done
        assert team.kit.tracks(card) == {"code": "ready"}
        configure(ann.home, agent("Path('new.py').touch(); submit()"))
        assert (done := ann.norns("work", "--once")).status == 0, done
        assert team.kit.tracks(card) == {"code": "waiting_approval"}
