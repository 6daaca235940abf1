"""The real apilb binary, run and driven as an operator would."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterable, NamedTuple, Optional, Protocol, Sequence, Union

from rig.address import join, split
from rig.process import Argument, Process, run
from rig.wait import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("APILB_BUILD_DIR", ROOT / "build")).resolve()
APILB = BUILD / "apilb"
APILBCTL = BUILD / "apilbctl"
ENGINES = ("io_uring", "epoll")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
# For measuring memory: AddressSanitizer would otherwise hold on to what was freed.
NO_QUARANTINE = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"}


class Addressed(Protocol):
    @property
    def address(self) -> str: ...


Backend = Union[str, Addressed]


def address_of(backend: Backend) -> str:
    return backend if isinstance(backend, str) else backend.address


class Response(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    def json(self) -> Any:
        return json.loads(self.body)


def http_request(where: Union[str, Path], method: str, path: str, body: Any = None) -> Response:
    """To an address, or to the Unix socket at a Path. A body that is not bytes goes as JSON."""
    host, port = ("apilb", 80) if isinstance(where, Path) else split(where)
    connection = http.client.HTTPConnection(host, port, timeout=2 * PATIENCE)
    try:
        if isinstance(where, Path):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(2 * PATIENCE)
            connection.sock.connect(str(where))
        connection.request(method, path,
                           body if body is None or isinstance(body, bytes) else json.dumps(body))
        response = connection.getresponse()
        return Response(response.status, response.read(), response.headers)
    finally:
        connection.close()


class Apilb(Process):
    """Answering on its control socket on return, unless `wait` is off.

    `flags` win over the keyword arguments, and None leaves a flag out, as a config file needs.
    `prefix` is a command that execs apilb, such as prlimit. `options` are Process's.
    """

    def __init__(self, *flags: str, backends: Iterable[Backend] = (), engine: Optional[str] = None,
                 listen: Optional[str] = "127.0.0.1:0", shutdown_grace: Optional[str] = "0",
                 binary: Path = APILB, prefix: Sequence[Argument] = (), wait: bool = True,
                 **options: Any) -> None:
        # Not pytest's tmp_path, which can be too long for a socket's name.
        self.directory = Path(tempfile.mkdtemp(prefix="apilb-"))
        given = {flag.partition("=")[0]: flag.partition("=")[2] for flag in flags}
        self.control_socket = Path(given.get("--control-socket", self.directory / "control.sock"))
        usual = {"--listen": listen, "--backends": ",".join(map(address_of, backends)) or None,
                 "--engine": engine, "--shutdown-grace": shutdown_grace,
                 "--control-socket": self.control_socket}
        added = [f"{name}={value}" for name, value in usual.items()
                 if value is not None and name not in given]
        super().__init__([*prefix, binary, *added, *flags], **options)
        self._exit_seen = False
        if wait:
            try:
                wait_until(self._answers, lambda: f"apilb to start:\n{self.log}")
            except BaseException:
                self._discard()
                raise

    def request(self, method: str, path: str, body: Any = None) -> Response:
        return http_request(self.control_socket, method, path, body)

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """The JSON of a request that must succeed."""
        response = self.request(method, path, body)
        assert response.status == 200, f"{method} {path}: {response.status} {response.body!r}"
        return response.json()

    def ctl(self, *arguments: str, check: bool = True) -> "subprocess.CompletedProcess[str]":
        return run(APILBCTL, f"--control-socket={self.control_socket}", *arguments, check=check)

    def status(self) -> Any:
        return self.api("GET", "/v1/status")

    def backends(self) -> dict[str, Any]:
        return {entry["address"]: entry for entry in self.status()["backends"]}

    def backend(self, backend: Backend) -> Any:
        """Its entry in the status, or {}."""
        return self.backends().get(address_of(backend), {})

    def frontend(self, name: Optional[str] = None) -> str:
        """Where to connect for the named frontend, or the first."""
        entry = next(each for each in self.status()["frontends"] if name in (None, each["name"]))
        host, port = split(entry["address"])
        return join("127.0.0.1" if host in ("", "::", "0.0.0.0") else host, port)

    @property
    def address(self) -> str:
        """Of the first frontend. It asks apilb, so read it before freezing the process."""
        return self.frontend()

    def connections(self) -> int:
        return sum(frontend["connections"] for frontend in self.status()["frontends"])

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels. There must be one."""
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        values = [float(line.rpartition(" ")[2]) for line in lines
                  if line.startswith((name + "{", name + " "))
                  and all(f'{key}="{value}"' in line for key, value in labels.items())]
        assert values, f"no series {name} with {labels}"
        return sum(values)

    def wait_backend(self, backend: Backend, timeout: float = PATIENCE, **fields: Any) -> Any:
        """Until its entry has these values, as in wait_backend(a, health="refused")."""
        def matching() -> Any:
            entry = self.backend(backend)
            return entry if fields.items() <= entry.items() else None
        return wait_until(matching, lambda: f"{fields}; got {self.backend(backend)}", timeout)

    def wait_ready(self, *backends: Backend) -> None:
        """Until these, or all that are listed, are ready."""
        for backend in backends or list(self.backends()):
            self.wait_backend(backend, health="ready")

    def wait(self, timeout: float = PATIENCE) -> int:
        """Returns the exit status, which is then the caller's to judge."""
        self._exit_seen = True
        return super().wait(timeout)

    def stop(self) -> None:
        """Sends SIGTERM and requires a clean exit."""
        self.assert_running()
        self.thaw()
        self.signal(signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"apilb exited {status}:\n{self.log[-8000:]}"

    def close(self) -> None:
        """Fails on a sanitizer's report, or on an unclean exit that nobody waited for."""
        try:
            if not self._exit_seen:
                self.stop()
            assert not SANITIZER_REPORT.search(self.log), self.log[-8000:]
        finally:
            self._discard()

    def _discard(self) -> None:
        super().close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _answers(self) -> bool:
        self.assert_running()
        try:
            return self.request("GET", "/v1/status").status == 200
        except (FileNotFoundError, ConnectionError):
            return False
