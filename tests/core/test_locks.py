"""A signal never leaves a lock held."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cl_core.extend import new_lock


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_an_interrupt_at_any_moment_releases_a_lock():
    lock, before = new_lock(), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(200):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 2e-5)
                while True:
                    with lock:
                        pass
    finally:
        signal.signal(signal.SIGALRM, before)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lock.acquire, False).result()
