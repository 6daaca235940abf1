"""What the tests of certificates and of bad clients share: faulty certificates, and clients."""

import functools
import http.client
import threading
import time
from typing import NamedTuple, Optional

from rig.certificates import CLIENT_DOMAIN, Authority, authority
from rig.client import get
from rig.promises import suspects
from rig.wait import wait_until

# The name that `rig.client` asks for.
NAME = f"client.{CLIENT_DOMAIN}"


@functools.cache
def other_authority():
    """Another cluster's CA. It has the same subject as ours, as every CA of kubeadm's does."""
    return Authority()


# The faults of a certificate that make its backend suspect, by what the reason says.
FAULTS = {
    "certificate has expired": lambda name: authority().expired(name),
    "not valid yet": lambda name: authority().not_yet_valid(name),
    "issuer differs": lambda name: other_authority().server(name),
}


def lacking_the_name(name):
    """A certificate that is valid for the name that probes ask for, but not for NAME."""
    return authority().server(name, ["DNS:kubernetes"])


def wait_suspect(apilb, backend, reason, **options):
    wait_until(lambda: reason in suspects(apilb).get(backend.address, ""),
               lambda: f"a suspect with {reason!r}; got {suspects(apilb)}", **options)
    assert list(suspects(apilb)) == [backend.address]


class Result(NamedTuple):
    began: float
    server: Optional[str]  # The backend that answered, or None if none did.
    error: Optional[str] = None


def visit(address, **options):
    """One client, which makes one request. `options` are those of `rig.client.get`."""
    began = time.monotonic()
    try:
        reply = get(address, **options)
    except (OSError, http.client.HTTPException) as error:
        return Result(began, None, repr(error))
    return Result(began, reply.server, None if reply.status == 200 else f"status {reply.status}")


def visits(address, count, gap=0.0, **options):
    """That many clients, one after another, with a pause of `gap` seconds before each."""
    results = []
    for _ in range(count):
        time.sleep(gap)
        results.append(visit(address, **options))
    return results


def errors(results):
    return [result.error for result in results if result.error]


class Repeater:
    """A client that comes back `rate` times a second until `close`, whatever becomes of it."""

    def __init__(self, address, rate, **options):
        self.results = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(address, rate, options))
        self._thread.start()

    def wait_for(self, count):
        """Until it has come that many more times."""
        wanted = len(self.results) + count
        wait_until(lambda: len(self.results) >= wanted, f"{count} more visits")

    def close(self):
        self._stopping.set()
        self._thread.join()

    def _run(self, address, rate, options):
        while not self._stopping.wait(1 / rate):
            self.results.append(visit(address, **options))
