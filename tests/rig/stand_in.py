"""Starts and drives a stand-in apiserver. `rig.stand_in_server` lists its paths and switches."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple, Optional

from rig.address import ReservedPort
from rig.certificates import Authority, Identity, authority
from rig.process import Argument, Process

# Values for the `failing` switch.
STARTING = ["informer-sync", "poststarthook/rbac/bootstrap-roles"]
NO_ETCD = ["etcd", "etcd-readiness"]
STOPPING = ["shutdown"]


class Record(NamedTuple):
    """What a stand-in has been sent since it started."""

    accepted: int
    probes: int
    attempts: dict[str, int]  # ClientHellos of the rig's clients, by their label.
    requests: list[dict[str, Any]]  # The latest 200: path, user, token, headers.
    failed_handshakes: int  # Go's servers log each of these, even a connection that sent nothing.


class StandIn:
    """Listening on return. It keeps its address while it is dead, and can start again."""

    process: Process

    def __init__(self, name: str, host: str = "127.0.0.1", port: int = 0, tls: bool = True,
                 ca: Optional[Authority] = None, identity: Optional[Identity] = None,
                 **switches: Any) -> None:
        self._port = ReservedPort(host, port)
        self.name, self.host, self.port = name, host, self._port.port
        self.address = self._port.address
        self._argv: list[Argument] = [
            sys.executable, "-IS", Path(__file__).with_name("stand_in_server.py"),
            name, host, str(self.port)]
        if tls:
            ca = ca or authority()
            self._argv += ["--tls", *(identity or ca.server(name)), ca.cert]
        self.start(**switches)

    def start(self, **switches: Any) -> None:
        self.process = Process(self._argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.set(**switches)

    def set(self, **switches: Any) -> Record:
        """In force on return. Blocks while the process is frozen."""
        popen = self.process.popen
        assert popen.stdin and popen.stdout
        popen.stdin.write(json.dumps(switches).encode() + b"\n")
        popen.stdin.flush()
        reply = popen.stdout.readline()
        assert reply, f"stand-in {self.name} died:\n{self.process.log}"
        return Record(**json.loads(reply))

    def present(self, identity: Optional[Identity]) -> None:
        """Shows new connections this certificate, or with None its own again."""
        self.set(identity=[str(file) for file in identity or ()])

    def record(self) -> Record:
        return self.set()

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def kill(self) -> None:
        self.process.close()
        for pipe in (self.process.popen.stdin, self.process.popen.stdout):
            assert pipe
            pipe.close()

    def close(self) -> None:
        self.kill()
        self._port.close()
