"""`python clocked.py SECONDS ARGUMENTS...` is the `norns` command, with its clock that far ahead."""

import sys
import time
from functools import partialmethod

from norns_mcp.cli.main import main
from norns_mcp.hub.hub import Hub

if __name__ == "__main__":
    ahead = float(sys.argv.pop(1))
    Hub.__init__ = partialmethod(Hub.__init__, clock=lambda: time.time() + ahead)
    main()
