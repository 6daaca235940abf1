"""Addresses are passed around as apilb writes them: "127.0.0.1:443" or "[::1]:443"."""

import itertools
import socket

_clients = itertools.count()


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def another_client() -> str:
    """A new loopback address to connect from, since one address cannot fill a frontend."""
    number = next(_clients)
    return f"127.9.{number // 250 % 250}.{number % 250 + 1}"


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class ReservedPort:
    """A free port that refuses connections and that the kernel hands to nobody else.

    A server that sets SO_REUSEADDR can still listen on it, stop, and listen on it again.
    """

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self._socket = socket.socket(family(host))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((host, port))
        self.port: int = self._socket.getsockname()[1]
        self.address = join(host, self.port)

    def close(self) -> None:
        self._socket.close()
