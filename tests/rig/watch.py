"""Watches that are left open, and that note when they end."""

import contextlib
import http.client
import socket
import threading
import time
from collections import Counter
from typing import Collection, Optional

from rig.client import Client
from rig.wait import PATIENCE

# Silent until a config map is written in this namespace.
QUIET = "/api/v1/namespaces/kube-node-lease/configmaps?watch=true&resourceVersion=0"


class Watch:
    """`ended` is the time.monotonic() at which a FIN, a reset or the reply's end arrived."""

    def __init__(self, address: str, path: str = QUIET) -> None:
        self._client = Client(address)
        self.server = self._client.server
        self.received = b""
        self.ended: Optional[float] = None
        self._response = self._client.open(path)
        assert self._response.status == 200, self._response.read()
        self._client.socket.settimeout(None)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __repr__(self) -> str:
        return f"Watch({self.server}, ended={self.ended})"

    def close(self) -> None:
        with contextlib.suppress(OSError):  # It may have been reset.
            # The base class's, which wakes the reader without taking its TLS state away.
            socket.socket.shutdown(self._client.socket, socket.SHUT_RDWR)
        self._reader.join()
        self._response.close()
        self._client.close()

    def _read(self) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            while part := self._response.read1():
                self.received += part
        self.ended = time.monotonic()


def watch_each(address: str, servers: Collection[str], count: int) -> list[Watch]:
    """Opens watches through a balancer until there are exactly `count` on each of the servers."""
    kept: list[Watch] = []
    deadline = time.monotonic() + PATIENCE
    # The surplus stays open meanwhile, so that least-connections turns to the others.
    with contextlib.ExitStack() as surplus:
        while len(kept) < count * len(servers):
            spread = Counter(watch.server for watch in kept)
            assert time.monotonic() < deadline, f"watches went only to {spread}"
            watch = Watch(address)
            if spread[watch.server] < count:
                kept.append(watch)
            else:
                surplus.callback(watch.close)
    return kept
