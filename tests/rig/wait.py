"""Waiting for conditions, in place of sleeping."""

import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# Seconds. It only bounds a failing test, so it leaves room for a sanitizer on a loaded machine.
PATIENCE = 30.0


def wait_until(condition: Callable[[], Optional[T]], what: object = "the condition",
               timeout: float = PATIENCE) -> T:
    """Returns the first true result. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        late = time.monotonic() > deadline
        result = condition()
        if result:
            return result
        if late:
            raise AssertionError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def holds_for(seconds: float, condition: Callable[[], object], what: str = "the condition") -> None:
    """Fails as soon as the condition is false."""
    start = time.monotonic()
    while True:
        elapsed = time.monotonic() - start
        assert condition(), f"{what} stopped holding after {elapsed:.1f} s"
        if elapsed >= seconds:
            return
        time.sleep(0.1)
