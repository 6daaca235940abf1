"""Time that a measuring process lost to a busy machine, which is not the balancer's doing."""

import threading
import time

TICK = 0.01
# Shorter delays are ordinary scheduling, and stay in the measurement.
LEAST_STALL = 0.05


class StallMeter:
    """A thread that sleeps in short steps and notes each time that it woke late.

    Only those spans are forgiven, so a balancer that is slow while this process runs is caught.
    """

    def __init__(self) -> None:
        self._stalls: list[tuple[float, float]] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def elapsed(self, start: float, end: float) -> float:
        """The seconds between two readings of time.monotonic(), without the stalls."""
        return end - start - sum(max(0.0, min(end, last) - max(start, first))
                                 for first, last in self._stalls)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        due = time.monotonic() + TICK
        while not self._closing.wait(TICK):
            now = time.monotonic()
            if now - due > LEAST_STALL:
                self._stalls.append((due, now))
            due = now + TICK
