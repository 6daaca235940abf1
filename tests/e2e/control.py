"""What the tests of the flags and the control API share."""

import contextlib
import json
from typing import Any, Iterator

from rig.address import ReservedPort, another_client
from rig.apilb import Apilb
from rig.tcp import Peer, TcpBackend, converse
from rig.wait import wait_until


def events(apilb: Apilb, name: str) -> list[dict[str, Any]]:
    """The whole lines of that event so far. Needs --log-format=json."""
    lines = [json.loads(line) for line in apilb.log.split("\n")[:-1]]
    return [line for line in lines if line["event"] == name]


def wait_event(apilb: Apilb, name: str, **fields: Any) -> dict[str, Any]:
    return wait_until(
        lambda: next((one for one in events(apilb, name) if fields.items() <= one.items()), None),
        lambda: f"{name} with {fields} in:\n{apilb.log}")


def intents(apilb: Apilb) -> dict[str, str]:
    return {address: entry["intent"] for address, entry in apilb.backends().items()}


def warnings(apilb: Apilb) -> dict[str, str]:
    return {each["kind"]: each["message"] for each in apilb.status()["warnings"]}


def members(*addresses: str) -> dict[str, Any]:
    """The body of PUT /v1/backends."""
    return {"backends": [{"address": address} for address in addresses]}


@contextlib.contextmanager
def unused_addresses(count: int) -> Iterator[list[str]]:
    """Loopback addresses that refuse connections, for backends that only need to be listed."""
    with contextlib.closing(ReservedPort("0.0.0.0")) as reserved:
        yield [f"127.1.{i // 250}.{i % 250 + 1}:{reserved.port}" for i in range(count)]


class Conversations:
    """Open connections through a frontend to TcpBackends."""

    def __init__(self, address: str, count: int, *backends: TcpBackend,
                 crowd: bool = False) -> None:
        """With `crowd`, each comes from an address of its own."""
        self.pairs = [converse(address, *backends, source=another_client() if crowd else None)
                      for _ in range(count)]

    def working(self) -> int:
        """How many still carry a byte each way."""
        return sum(self._works(*pair) for pair in self.pairs)

    def close(self) -> None:
        for client, server in self.pairs:
            client.close()
            server.close()

    @staticmethod
    def _works(client: Peer, server: Peer) -> bool:
        try:
            client.send(b"?")
            server.send(b"!")
            return server.read(1) + client.read(1) == b"?!"
        except ConnectionError:
            return False
