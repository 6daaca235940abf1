"""New connections at a steady rate, each a verified TLS handshake and one GET."""

import contextlib
import dataclasses
import itertools
import socket
import ssl
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, NamedTuple, Optional, TypeVar

from rig.address import split
from rig.certificates import CLIENT_DOMAIN, Authority, authority
from rig.client import common_name
from rig.stand_in_server import LOAD_TOKEN

RATE = 20
# What client-go gives a handshake. Here it covers the GET too.
TIMEOUT = 10.0
# In seconds' worth of connections. Past these it leaves some out, or a machine that has fallen
# behind would be buried in threads.
MOST_UNDER_WAY = 5
MOST_CATCHING_UP = 0.25
# A real apiserver answers this from its cache, so it works while etcd is frozen.
PATH = "/api/v1/namespaces/default?resourceVersion=0"
# It bounds the descriptors of clients that keep their connections.
MOST_KEPT = 100
# Protocols that no server knows. They bring a ClientHello to the 1.5 KB of Go's.
HELLO_PADDING = [letter * 240 for letter in "abcde"]

T = TypeVar("T")
_numbers = itertools.count()


class Habits(NamedTuple):
    """How the clients of a Load behave."""

    keep: bool = False  # A connection that worked stays open, until MOST_KEPT later ones have.
    large_hellos: bool = False  # Every second ClientHello fills more than a packet.
    large_requests: bool = False  # Every request does.
    source: Optional[str] = None  # Their IP address.
    verify: Optional[str] = None  # The name that they ask for, in place of their label's.
    ca: Optional[Authority] = None  # The one that they trust, in place of the rig's.


@dataclasses.dataclass
class Visit:
    """What became of one new connection. Times are time.monotonic()."""

    label: str  # Unique. A stand-in counts the attempts that it sees under it.
    began: float
    ended: float = 0.0
    server: Optional[str] = None  # The backend whose handshake reached the client.
    error: Optional[str] = None

    def fell_to(self, faulty: str) -> bool:
        """Whether the only faulty backend got it. A handshake that failed is put down to it."""
        return self.server in (faulty, None)


def _converse(visit: Visit, peer: socket.socket, context: ssl.SSLContext, habits: Habits) -> None:
    # TLS runs over memory, so that the backend is known even if it dies right after its first
    # flight. An SSLSocket would fail on its next write and keep the certificate to itself.
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    host = habits.verify or f"{visit.label}.{CLIENT_DOMAIN}"
    tls = context.wrap_bio(incoming, outgoing, server_hostname=host)

    def drive(step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                peer.settimeout(max(visit.began + TIMEOUT - time.monotonic(), 0.001))
                if outgoing.pending:
                    peer.sendall(outgoing.read())
                if not incoming.write(peer.recv(65536)):
                    raise ConnectionError("closed early") from None

    try:
        drive(tls.do_handshake)
    except ssl.SSLCertVerificationError:
        with contextlib.suppress(OSError):
            peer.sendall(outgoing.read())  # The alert that says why.
        raise
    visit.server = common_name(tls.getpeercert())
    padding = f"Padding: {'x' * 2000}\r\n" if habits.large_requests else ""
    tls.write(f"GET {PATH} HTTP/1.1\r\nHost: {host}\r\n{padding}"
              f"Authorization: Bearer {LOAD_TOKEN}\r\n\r\n".encode())
    reply = b""
    while not reply.rstrip().endswith(b"}"):  # Every body is a short JSON object.
        part = drive(lambda: tls.read(65536))
        if not part:
            raise ConnectionError("closed early")
        reply += part
    if not reply.startswith(b"HTTP/1.1 200"):
        visit.error = reply.splitlines()[0].decode()


class Load:
    """Runs from now until `close`. A slow connection does not hold back the next.

    `visits` has those that have ended.
    """

    def __init__(self, address: str, rate: float = RATE, habits: Habits = Habits()) -> None:
        self.visits: list[Visit] = []
        self._address, self._rate, self._habits = split(address), rate, habits
        ca = habits.ca or authority()
        contexts = [ca.context()]
        if habits.large_hellos:
            contexts.append(ca.context())
            contexts[-1].set_alpn_protocols(["http/1.1", *HELLO_PADDING])
        self._contexts = itertools.cycle(contexts)
        self._kept: deque[contextlib.ExitStack] = deque()
        self._stopping = threading.Event()
        self._visitors = ThreadPoolExecutor(int(rate * MOST_UNDER_WAY))
        self._room = threading.Semaphore(int(rate * MOST_UNDER_WAY))
        self._pacer = threading.Thread(target=self._pace, daemon=True)
        self._pacer.start()

    def failed(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.error]

    def stop(self) -> None:
        """Starts no more connections."""
        self._stopping.set()
        self._pacer.join()

    def close(self) -> None:
        """Stops, and waits for the connections under way."""
        self.stop()
        self._visitors.shutdown()
        while self._kept:
            self._kept.pop().close()

    def _pace(self) -> None:
        due = time.monotonic()
        while not self._stopping.wait(due - time.monotonic()):
            if self._room.acquire(blocking=False):
                self._visitors.submit(self._visit, next(self._contexts))
            due = max(due + 1 / self._rate, time.monotonic() - MOST_CATCHING_UP)

    def _visit(self, context: ssl.SSLContext) -> None:
        visit = Visit(f"n{next(_numbers)}", time.monotonic())
        source = (self._habits.source, 0) if self._habits.source else None
        try:
            with contextlib.ExitStack() as stack:
                peer = stack.enter_context(socket.create_connection(self._address, TIMEOUT, source))
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _converse(visit, peer, context, self._habits)
                if self._habits.keep:
                    self._kept.append(stack.pop_all())
                    if len(self._kept) > MOST_KEPT:
                        self._kept.popleft().close()
        except OSError as error:
            visit.error = repr(error)
        visit.ended = time.monotonic()
        self.visits.append(visit)
        self._room.release()
