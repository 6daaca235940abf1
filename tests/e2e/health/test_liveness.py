"""Dead peers are let go, live ones are kept, and clients wait for room at a full backend."""

import contextlib
import ctypes
import errno
import os
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e.control import Conversations
from rig import faults, needs
from rig.address import join
from rig.client import Client
from rig.promises import assert_freed, assert_unnoticed
from rig.stalls import StallMeter
from rig.tcp import TcpBackend, accept_any, client_hello, connect, converse, readable
from rig.wait import holds_for, wait_until

PIDFD_GETFD = 438  # On every architecture.
TCP_THIN_LINEAR_TIMEOUTS = 16


class SlowReader:
    """Reads an endless reply of one stand-in at 500 KB/s, far behind what that has sent."""

    def __init__(self, address, server):
        with contextlib.ExitStack() as others:
            while (client := Client(address)).server != server:
                others.enter_context(client)
        self._client = client
        self._response = client.open(f"/large?bytes={1 << 40}")
        for _ in range(32):  # A fast start makes the kernel grow the buffers on the way.
            self._response.read(1 << 20)
        self.reads = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def close(self):
        self._closing.set()
        self._thread.join()
        self._response.close()
        self._client.close()

    def _read(self):
        with contextlib.suppress(OSError):
            while not self._closing.wait(0.05) and self._response.read(25_000):
                self.reads += 1


@pytest.mark.parametrize("fault", ["vanishes", "freezes"])
def test_old_bytes_that_one_client_reads_hold_no_other(namespace, stand_ins, start_trial, own,
                                                       fault):
    victim = stand_ins[0]
    trial = start_trial(stand_ins)
    readers = [own(SlowReader(apilb.address, victim.name)) for apilb in trial.balancers.values()]
    wait_until(lambda: all(reader.reads >= 10 for reader in readers), "the buffers to fill")
    outcomes = (faults.freeze(trial, victim) if fault == "freezes" else
                faults.drop_packets(trial, victim, namespace))
    assert_freed(outcomes, within=6)
    assert_unnoticed(outcomes)
    assert all(reader.reads >= 30 for reader in readers), "there were no old bytes to read"


def test_a_new_client_waits_a_second_for_each_frozen_backend(stand_ins, start_trial):
    outcomes = faults.freeze(start_trial(stand_ins), *stand_ins[:2])
    assert_unnoticed(outcomes)
    assert_freed(outcomes, within=6)
    for name, outcome in outcomes.items():
        assert outcome.longest_wait <= 2 * 1.5, name


def sockets_of(process):
    """Copies of a child's sockets, since nothing else shows their options."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open(os.pidfd_open(process.pid), "rb", buffering=0) as handle:
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if not os.readlink(link).startswith("socket:"):
                    continue
                copy = libc.syscall(PIDFD_GETFD, handle.fileno(), int(link.name), 0)
                if copy >= 0:
                    yield socket.socket(fileno=copy)
                elif ctypes.get_errno() != errno.EBADF:
                    needs.unavailable(f"pidfd_getfd: {os.strerror(ctypes.get_errno())}")


def test_keepalive_tries_often_enough_to_outlast_packet_loss(engine, start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", backends=[tcp_backend])
    ends = {own(peer).socket.getsockname() for peer in converse(apilb.address, tcp_backend)}
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE), (socket.SOL_TCP, socket.TCP_KEEPIDLE),
               (socket.SOL_TCP, socket.TCP_KEEPINTVL), (socket.SOL_TCP, socket.TCP_KEEPCNT),
               (socket.SOL_TCP, TCP_THIN_LINEAR_TIMEOUTS)]

    def settings():
        for each in sockets_of(apilb):
            with each, contextlib.suppress(OSError):  # A listener has no peer.
                if each.getpeername() in ends:
                    yield [each.getsockopt(*option) for option in options]

    # The backend's side gets them only once the connection has lasted a second.
    wait_until(lambda: [on for on, *_ in settings()] == [1, 1], "keepalive on both sides")
    # At 20% loss each way a try fails with 0.36, and 15 in a row with 2e-7. Two sockets make
    # at most 240 rounds an hour, which cuts 0.005% of quiet connections.
    assert list(settings()) == [[1, 30, 5, 15, 1]] * 2


def fill(peer):
    """Sends until nothing more is taken. Returns the count of bytes."""
    sent = 0
    peer.socket.settimeout(0.5)
    with contextlib.suppress(TimeoutError):
        while True:
            sent += peer.socket.send(bytes(1 << 16))
    return sent


# These take two minutes each, and so they share them.
@pytest.mark.slow
def test_vanished_clients_are_let_go_and_live_ones_are_kept(namespace, start_apilb, own):
    vanished, stalled, lossy = {}, {}, {}
    for engine in needs.usable_engines():
        backend = own(TcpBackend())
        address = start_apilb("--check=none", backends=[backend], engine=engine).address
        client, server = map(own, converse(address, backend))
        stalled[engine] = client, server, fill(server)
        for kind in ("busy", "quiet"):
            vanished[engine, kind] = [own(peer) for peer in converse(address, backend)]

        backend = own(TcpBackend())
        address = start_apilb("--check=none", backends=[backend], engine=engine).address
        lossy[engine] = own(Conversations(address, 30, backend))
        namespace.drop_some(address, percent=20)
        namespace.drop_some(backend.address, percent=20)

    for client, _ in vanished.values():
        namespace.drop(join(*client.socket.getsockname()))
    start, let_go = time.monotonic(), {}
    while (elapsed := time.monotonic() - start) < 130:
        for (engine, kind), (_, server) in vanished.items():
            if not server.silent_for(0):
                let_go.setdefault((engine, kind), elapsed)
            elif kind == "busy":
                with contextlib.suppress(ConnectionError):
                    server.send(b"event")
        time.sleep(1)
    namespace.stop_dropping()

    def works(client, server, unread):
        with contextlib.suppress(ConnectionError):
            backlog = client.read(unread)
            server.send(b"more")
            return backlog + client.read(4) == bytes(unread) + b"more"
        return False

    assert {
        "held": [key for key in vanished if let_go.get(key, elapsed) >= 120],
        "cut for not reading": [key for key, each in stalled.items() if not works(*each)],
        "cut by loss": sum(len(each.pairs) - each.working() for each in lossy.values()),
    } == {"held": [], "cut for not reading": [], "cut by loss": 0}, let_go


def test_no_backend_exceeds_its_limit_and_room_is_used_at_once(engine, start_apilb, own):
    limit, count = 3, 40
    backends = [own(TcpBackend()) for _ in range(2)]
    address = start_apilb("--check=none", "--workers=4", f"--backend-max-connections={limit}",
                          "--connect-timeout=60s", backends=backends).address
    clients = [own(connect(address)) for _ in range(count)]
    for number, client in enumerate(clients):
        client.send(b"%5d" % number)

    held = [accept_any(backends) for _ in range(limit * len(backends))]
    assert not readable([backend.socket for backend in backends], 0.3)
    for served in range(1, count + 1):
        assert max(Counter(backend for backend, _ in held).values()) <= limit
        with held.pop(0)[1] as server, clients[int(server.read(5))] as client:
            server.send(b"served")
            assert client.read(6) == b"served"
        if served + len(held) < count:
            held.append(accept_any(backends))
        assert not readable([backend.socket for backend in backends], 0.01)


def test_a_client_that_finds_no_room_is_reset_at_its_timeout(engine, start_apilb, tcp_backend, own):
    address = start_apilb("--check=none", "--backend-max-connections=1", "--connect-timeout=1s",
                          backends=[tcp_backend]).address
    first = own(Conversations(address, 1, tcp_backend))
    stalls, began = own(StallMeter()), time.monotonic()
    with connect(address) as client:
        client.send(client_hello())
        assert client.read_to_end() == (b"", "reset")
    ended = time.monotonic()
    assert ended - began >= 0.95 and stalls.elapsed(began, ended) < 2
    assert tcp_backend.silent_for(0) and first.working() == 1

    first.close()  # The one that gave up has left no claim behind.
    assert own(Conversations(address, 1, tcp_backend)).working() == 1


def test_after_an_outage_the_first_one_back_takes_only_its_limit(engine, stand_ins, start_apilb,
                                                                 own):
    limit = 4
    apilb = start_apilb("--workers=4", f"--backend-max-connections={limit}",
                        "--connect-timeout=60s", backends=stand_ins)
    apilb.wait_ready()
    for each in stand_ins:
        each.kill()
    for each in stand_ins:
        apilb.wait_backend(each, health="refused")
    first, *others = stand_ins
    first.start()
    apilb.wait_ready(first)

    with ThreadPoolExecutor(limit * len(stand_ins)) as pool:
        clients = [pool.submit(Client, apilb.address) for _ in range(limit * len(stand_ins))]

        def spread():
            return Counter(client.result().server for client in clients if client.done())

        wait_until(lambda: spread()[first.name] >= limit, "the first to fill")
        holds_for(0.5, lambda: spread() == {first.name: limit}, "the limit")
        for each in others:
            each.start()
    assert {own(client.result()).get().status for client in clients} == {200}
    assert spread() == {each.name: limit for each in stand_ins}
