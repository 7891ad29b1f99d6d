"""The pytest kit for plugin authors. Installing Norns provides the `norns` fixture, which is a `Kit`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from norns_mcp.testing.kit import Kit as Kit
    from norns_mcp.testing.kit import Lease as Lease
else:

    def __getattr__(name):
        # Every pytest run on the machine imports this package, so the hub loads only when it is wanted.
        if name not in ("Kit", "Lease"):
            raise AttributeError(name)
        from norns_mcp.testing import kit

        return getattr(kit, name)
