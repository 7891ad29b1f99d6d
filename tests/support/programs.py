"""The programs that tests run."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NORNS = [sys.executable, "-m", "norns_mcp"]


def unavailable(why):
    """Skips on a machine that lacks something; fails under .ci/run, which installs it all."""
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(why)
    pytest.skip(why)
