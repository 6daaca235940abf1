"""The contenders, and how each is configured."""

import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Optional, Sequence

from bench.cost import machine
from rig.address import ReservedPort
from rig.apilb import APILB, Apilb
from rig.peers import children, start_haproxy, start_nginx
from rig.process import Process

APILB_ROLES = ("io_uring", "epoll")
PEER_ROLES = ("tuned", "default")
# The second copy of this peer must score 1.0 against the first.
TWIN_OF = "nginx"
LOCALHOST = "127.0.0.1"


class Relay:
    """A running contender, which clients reach at `addresses`. The direct one has no process."""

    def __init__(self, addresses: Sequence[str], process: Optional[Process] = None) -> None:
        self.addresses = addresses
        self.pids = [process.pid, *children(process.pid)] if process else []
        self._process = process

    @property
    def apilb(self) -> Apilb:
        assert isinstance(self._process, Apilb)
        return self._process

    def close(self) -> None:
        if self._process:
            self._process.close()


@dataclass(frozen=True)
class Contender:
    name: str
    role: str  # One of APILB_ROLES or PEER_ROLES, "twin" or "direct".
    # Takes the backends, any more flags for an apilb, and the `host` to listen on.
    start: Callable[..., Relay]


def _apilb(binary: Path, flags: Sequence[str], backends: Sequence[str], *more: str,
           host: str = LOCALHOST) -> Relay:
    apilb = Apilb(*flags, *more, backends=backends, binary=binary, listen=f"{host}:0")
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(apilb.close)
        apilb.wait_ready()
        relay = Relay([apilb.address], apilb)
        on_failure.pop_all()
    return relay


def _peer_connections() -> int:
    return machine.most_connections() + 200


def _haproxy(backends: Sequence[str], *_: str, host: str = LOCALHOST, tuned: bool = False,
             splice: bool = False) -> Relay:
    with contextlib.closing(ReservedPort(host)) as frontend:
        lines = [
            "global", "nbthread 1", f"maxconn {_peer_connections()}",
            *(["maxpipes 128", "tune.pipesize 262144"] if splice else []),
            "listen relay", "mode tcp",
            "timeout connect 9s", "timeout client 1h", "timeout server 1h",
            f"bind {frontend.address} {'defer-accept' if tuned else ''}",
            *(["option tcp-smart-accept", "option tcp-smart-connect"] if tuned else []),
            *(["option splice-response"] if splice else []),
            *(f"server s{number} {backend}" for number, backend in enumerate(backends)), ""]
        return Relay([frontend.address], start_haproxy("\n".join(lines), frontend.port))


def _nginx(backends: Sequence[str], *_: str, host: str = LOCALHOST, tuned: bool = False) -> Relay:
    sockets = 2 * _peer_connections()
    with contextlib.closing(ReservedPort(host)) as frontend:
        stream = f"""
            upstream backends {{ {" ".join(f"server {backend};" for backend in backends)} }}
            server {{
                listen {frontend.address} {"backlog=4096" if tuned else ""};
                proxy_pass backends;
                {"proxy_buffer_size 64k;" if tuned else ""}
            }}
        """
        events = f"worker_connections {sockets}; {'multi_accept on;' if tuned else ''}"
        return Relay([frontend.address], start_nginx(stream, frontend.port, events=events))


def apilb_contender(name: str, flags: Sequence[str], binary: Path = APILB) -> Contender:
    """It names its engine, so that a machine without io_uring fails and does not fall back."""
    if "--engine=epoll" in flags:
        return Contender(name, "epoll", partial(_apilb, binary, flags))
    return Contender(name, "io_uring", partial(_apilb, binary, ["--engine=io_uring", *flags]))


def usual_contenders(apilb_flags: Sequence[str]) -> list[Contender]:
    return [
        apilb_contender("apilb", apilb_flags),
        apilb_contender("apilb-epoll", ["--engine=epoll", *apilb_flags]),
        Contender("haproxy", "tuned", partial(_haproxy, tuned=True)),
        Contender("haproxy-splice", "tuned", partial(_haproxy, tuned=True, splice=True)),
        Contender("nginx", "tuned", partial(_nginx, tuned=True)),
        Contender("haproxy-default", "default", _haproxy),
        Contender("nginx-default", "default", _nginx),
        Contender(f"{TWIN_OF}-twin", "twin", partial(_nginx, tuned=True)),
        Contender("direct", "direct", lambda backends, **_: Relay(backends)),
    ]
