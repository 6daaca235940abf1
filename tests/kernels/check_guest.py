"""These tests run only in the virtual machine, beside the end-to-end tests."""

import os
import platform
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from kernels.guest import ENGINES
from rig.apilb import Apilb
from rig.namespace import Namespace
from rig.tcp import Peer, TcpBackend, converse

KIB = 1024


def window_offered_to(peer: Peer) -> int:
    """The field tcpi_snd_wnd of TCP_INFO."""
    info = peer.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 232)
    return int(struct.unpack_from("I", info, 228)[0])


def test_apilb_chooses_the_engine_that_this_kernel_has(start_apilb: Callable[[], Apilb]) -> None:
    assert platform.release().startswith(os.environ["APILB_KERNEL"] + ".")
    assert start_apilb().status()["engine"] == ENGINES[0]


def test_the_window_offered_to_a_near_backend_grows(
        namespace: Namespace, start_apilb: Callable[..., Apilb], tcp_backend: TcpBackend,
        own: Callable[[Any], Any]) -> None:
    """On Linux 6.1, it stays at 64 KiB if apilb sets the size of the socket's receive buffer."""
    namespace.run("ip", "link", "set", "lo", "mtu", "1500")
    address = start_apilb("--check=none", backends=[tcp_backend]).address
    # One quick handshake shows apilb that the backend is near. The emulator's first ones are slow.
    for _ in range(20):
        client, server = map(own, converse(address, tcp_backend))
    # With a delay, the window limits the rate, and so the kernel has a reason to widen it.
    namespace.run("tc", "qdisc", "add", "dev", "lo", "root", "netem", "delay", "10ms")
    reply = bytes(900 * KIB)  # Less than it takes for apilb to lift its limits.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.send, reply)
        widest = 0
        for _ in range(len(reply) // (10 * KIB)):
            assert len(client.read(10 * KIB)) == 10 * KIB
            widest = max(widest, window_offered_to(server))
    assert widest > 64 * KIB
