"""The administrator's requests and quiet watches, from a node to the cluster's endpoint."""

import base64
import contextlib
import dataclasses
import http.client
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Optional

import yaml

from kubeadm.node import Node
from rig.address import split
from rig.load import TIMEOUT
from rig.stalls import StallMeter
from rig.wait import wait_until
from rig.watch import QUIET

RATE = 10
FROM_ETCD = "/api/v1/namespaces/default"
FROM_CACHE = f"{FROM_ETCD}?resourceVersion=0"


@dataclasses.dataclass
class Request:
    """One GET on a new connection. Times are time.monotonic()."""

    began: float
    ended: Optional[float] = None
    server: Optional[str] = None  # The control plane whose handshake reached the client.
    error: Optional[str] = None


def administrator(node: Node) -> ssl.SSLContext:
    """From the node's kubeconfig."""
    config = yaml.safe_load(node.path("/root/.kube/config").read_text())
    user = config["users"][0]["user"]
    node.write("/root/admin.pem", "".join(
        base64.b64decode(user[f"client-{part}-data"]).decode() for part in ("certificate", "key")))
    context = ssl.create_default_context(cafile=node.path("/root/ca.crt"))
    context.load_cert_chain(node.path("/root/admin.pem"))
    return context


class Traffic:
    """While its `with` block lasts, it holds quiet `watches`, and makes RATE `requests` a second.

    The block begins and ends with a second's worth of requests that succeed.
    """

    def __init__(self, node: Node, address: str, path: str = FROM_CACHE) -> None:
        self.requests: list[Request] = []
        self.watches: list[Request] = []
        self._node, self._address, self._path = node, split(address), path
        self._context = administrator(node)
        self._stop = threading.Event()
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> "Traffic":
        with contextlib.ExitStack() as stack:
            self.stalls = stack.enter_context(contextlib.closing(StallMeter()))
            self._threads = stack.enter_context(ThreadPoolExecutor(int(2 * RATE * TIMEOUT)))
            stack.callback(self._end)
            for _ in range(6):
                self.watches.append(watch := Request(time.monotonic()))
                self._threads.submit(self._get, watch, QUIET)
            wait_until(lambda: len(self._sockets) == len(self.watches), self.watches)
            self._threads.submit(self._pace)
            self.wait_served()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._cleanup:
            if not failure:
                self.wait_served()

    def wait_served(self) -> None:
        """Returns when RATE requests in a row, all begun from now on, have succeeded."""
        first = len(self.requests)
        wait_until(lambda: "+" * RATE in "".join("+" if each.ended and not each.error else "-"
                                                 for each in self.requests[first:]),
                   lambda: f"answers; the last were {self.requests[-RATE:]}", 120)

    def failed(self) -> list[Request]:
        return [each for each in self.requests if each.error]

    def served_after(self, moment: float) -> float:
        """The seconds until the first answer to a request that began after that moment."""
        return self.stalls.elapsed(moment, min(
            each.ended for each in self.requests
            if each.began > moment and each.ended and not each.error))

    def freed_after(self, moment: float) -> float:
        """Waits for every watch to end, and returns how long after that moment the last did."""
        wait_until(lambda: all(each.ended for each in self.watches), self.watches)
        return self.stalls.elapsed(moment, max(each.ended or 0 for each in self.watches))

    def _pace(self) -> None:
        while not self._stop.wait(1 / RATE):
            self.requests.append(request := Request(time.monotonic()))
            self._threads.submit(self._get, request, self._path)

    def _get(self, request: Request, path: str) -> None:
        try:
            with self._node.network.entered():
                plain = socket.create_connection(self._address, TIMEOUT)
            # The name is the address, as it is for a client with kubeadm's kubeconfig.
            with self._context.wrap_socket(plain, server_hostname=self._address[0]) as secure:
                certificate: Any = secure.getpeercert()
                request.server, = (name for _, name in certificate["subjectAltName"]
                                   if name.startswith("cp-"))
                secure.sendall(f"GET {path} HTTP/1.1\r\nHost: kubernetes\r\n\r\n".encode())
                with http.client.HTTPResponse(secure) as response:
                    response.begin()
                    if response.status != 200:
                        request.error = f"status {response.status}"
                    elif path == QUIET:
                        secure.settimeout(None)
                        self._sockets.append(secure)
                    response.read()
        except (OSError, http.client.HTTPException) as error:
            request.error = repr(error)
        request.ended = time.monotonic()

    def _end(self) -> None:
        self._stop.set()
        for each in self._sockets:
            with contextlib.suppress(OSError):  # It may have ended.
                socket.socket.shutdown(each, socket.SHUT_RDWR)
