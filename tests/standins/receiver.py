"""Takes any POST, as a chat's or a team's own webhook would."""

import json

from tests.standins.http import StandIn, route

SECRET = "whsec_c3RhbmQtaW4gc2lnbmluZyBrZXkgMDEyMw=="


class Receiver(StandIn):
    def __init__(self):
        super().__init__()
        self.settings = {"url": f"{self.url}/in/unguessable-path", "secret": SECRET}

    def parse(self, raw):
        return raw

    @route("POST", r"/.*")
    def take(self, request):
        return {}

    @property
    def taken(self):
        """The bodies of the deliveries that succeeded."""
        return [json.loads(each.body) for each in self.requests if each.response]
