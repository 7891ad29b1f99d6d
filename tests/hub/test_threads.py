import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from norns_mcp.hub.threads import shared_property


def test_two_threads_that_ask_for_a_shared_property_at_once_make_it_once():
    both_inside, made = threading.Barrier(2), []

    class Holder:
        @shared_property
        def value(self):
            with suppress(threading.BrokenBarrierError):
                both_inside.wait(0.2)
            made.append(value := object())
            return value

    holder = Holder()
    with ThreadPoolExecutor(2) as pool:
        # `func` leaves out the lock that `cached_property` itself has in Python 3.11.
        one, other = pool.map(Holder.value.func, [holder, holder])
    assert made == [one] and one is other is holder.value
