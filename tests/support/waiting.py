import time


def eventually(condition, seconds=40):
    """Waits for what another process does and offers no event for. Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
