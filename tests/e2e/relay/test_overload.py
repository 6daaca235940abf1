"""Clients that never read, too many clients, and too few descriptors."""

import contextlib
import resource
import socket
import time

import pytest

from rig.address import another_client
from rig.apilb import NO_QUARANTINE
from rig.client import Client, get
from rig.stand_in import STOPPING
from rig.tcp import converse, is_reset
from rig.wait import holds_for, wait_until

PATTERN = bytes(range(251)) * 1024


def assert_does_not_spin(apilb):
    before = apilb.cpu_seconds()
    time.sleep(1.5)
    assert apilb.cpu_seconds() - before < 0.15


def send_until_blocked(servers):
    """Returns how much of the endless PATTERN each one got rid of."""
    sent = [0] * len(servers)
    for server in servers:
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        server.socket.setblocking(False)
    last_progress = time.monotonic()
    while time.monotonic() - last_progress < 0.5:
        for index, server in enumerate(servers):
            with contextlib.suppress(BlockingIOError):
                sent[index] += server.socket.send(memoryview(PATTERN)[sent[index] % 251:])
                last_progress = time.monotonic()
        assert max(sent) < 64 << 20, "apilb takes bytes without limit"
        time.sleep(0.01)
    return sent


def test_clients_that_never_read_hold_little_and_block_nobody(engine, start_apilb, tcp_backend,
                                                              own):
    apilb = start_apilb("--check=none", "--workers=1", backends=[tcp_backend], env=NO_QUARANTINE)
    address, before = apilb.address, apilb.memory()
    stalled = [list(map(own, converse(address, tcp_backend, window=4096))) for _ in range(200)]
    sent = send_until_blocked([server for _, server in stalled])
    assert apilb.memory() - before < 200 * 256 * 1024
    assert_does_not_spin(apilb)

    client, server = map(own, converse(address, tcp_backend))
    for size in [100, 50_000] * 100:
        client.send(b"?")
        assert server.read(1) == b"?"
        server.send(PATTERN[:size])
        assert client.read(size) == PATTERN[:size]

    for (client, _), size in list(zip(stalled, sent))[::50]:
        exact = client.read(size) == (PATTERN * (size // len(PATTERN) + 1))[:size]
        assert exact


def fill(address, own):
    """Opens connections until one is shed."""
    clients = []
    with pytest.raises((ConnectionResetError, BrokenPipeError)):
        for _ in range(500):
            clients.append(own(Client(address, source=another_client())))
    return clients


def assert_sheds_and_recovers(apilb, address, stand_in, clients):
    assert all(is_reset(address) for _ in range(50))
    assert_does_not_spin(apilb)
    assert all(client.get().status == 200 for client in clients)

    assert "ready" in apilb.ctl("status").stdout
    stand_in.set(keep_alive=False)  # From now on each probe needs a new descriptor.
    holds_for(1.5, lambda: apilb.backend(stand_in)["health"] == "ready", "the backend's health")
    stand_in.set(failing=STOPPING)
    apilb.wait_backend(stand_in, health="stopping")

    for client in clients:
        client.close()
    wait_until(lambda: apilb.connections() == 0)
    assert get(address).status == 200


def test_at_max_connections(engine, start_apilb, start_stand_in, own):
    stand_in = start_stand_in()
    apilb = start_apilb("--max-connections=10", "--workers=2", backends=[stand_in])
    clients = fill(apilb.address, own)
    assert len(clients) == 10
    assert_sheds_and_recovers(apilb, apilb.address, stand_in, clients)


def test_a_low_descriptor_limit_lowers_max_connections(engine, start_apilb, start_stand_in, own):
    stand_in = start_stand_in()
    apilb = start_apilb("--workers=2", backends=[stand_in], prefix=["prlimit", "--nofile=256"])
    clients = fill(apilb.address, own)
    assert 0 < len(clients) == apilb.status()["max_connections"] < 128
    assert_sheds_and_recovers(apilb, apilb.address, stand_in, clients)


# With an even number left, accept fails. With an odd one, the socket for the backend does.
@pytest.mark.parametrize("left", [20, 21])
def test_a_descriptor_limit_that_is_lowered_while_it_runs(engine, start_apilb, start_stand_in, own,
                                                          left):
    stand_in = start_stand_in()
    apilb = start_apilb("--workers=2", backends=[stand_in])
    apilb.wait_ready()
    address = apilb.address
    resource.prlimit(apilb.pid, resource.RLIMIT_NOFILE, (apilb.descriptors() + left,) * 2)
    clients = fill(address, own)
    assert clients

    newcomer = start_stand_in()
    apilb.ctl("add", newcomer.address)
    apilb.wait_ready(newcomer)
    assert_sheds_and_recovers(apilb, address, stand_in, clients)
