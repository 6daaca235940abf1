"""Readiness, the watchdog and socket activation, with the test in systemd's place."""

import contextlib
import ctypes
import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from e2e.control import Conversations
from rig import needs
from rig.tcp import TcpBackend, accept_any, connect, readable
from rig.wait import PATIENCE, wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


@pytest.fixture
def notifications():
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"{folder}/notify")
        receiver.settimeout(PATIENCE)
        yield receiver


@contextlib.contextmanager
def one_worker_stopped(pid):
    """A signal would stop the whole process. A debugger can stop one thread."""
    thread = next(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
                  if (task / "comm").read_text().startswith("apilb-worker"))
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        needs.unavailable(f"cannot trace a child: {os.strerror(ctypes.get_errno())}")
    ptrace(PTRACE_INTERRUPT, thread, None, None)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def test_ready_means_serving_and_stopping_is_announced(notifications, start_apilb, tcp_backend,
                                                       own):
    apilb = start_apilb("--check=none", backends=[tcp_backend], wait=False,
                        env={"NOTIFY_SOCKET": notifications.getsockname()})
    assert notifications.recv(99) == b"READY=1"
    assert own(Conversations(apilb.address, 1, tcp_backend)).working() == 1
    apilb.signal(signal.SIGHUP)
    assert [notifications.recv(99), notifications.recv(99)] == [b"RELOADING=1", b"READY=1"]
    apilb.stop()
    assert notifications.recv(99) == b"STOPPING=1"


def test_watchdog_is_fed_only_while_every_worker_turns(notifications, start_apilb):
    apilb = start_apilb("--workers=2", env={"NOTIFY_SOCKET": notifications.getsockname(),
                                            "WATCHDOG_USEC": "400000"})
    assert [notifications.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]

    def starved():
        fed = readable([notifications], 0.6)
        while readable([notifications], 0):
            notifications.recv(99)
        return not fed

    with one_worker_stopped(apilb.pid):
        wait_until(lambda: starved() and apilb.request("GET", "/livez").status == 503)
        assert starved()
    assert notifications.recv(99) == b"WATCHDOG=1"
    assert apilb.request("GET", "/livez").status == 200


def test_abstract_socket_is_told_and_anothers_watchdog_is_not_fed(start_apilb, own):
    receiver = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    receiver.bind("")
    receiver.settimeout(PATIENCE)
    start_apilb(env={"NOTIFY_SOCKET": "@" + receiver.getsockname()[1:].decode(),
                     "WATCHDOG_USEC": "40000", "WATCHDOG_PID": "1"})
    assert receiver.recv(99) == b"READY=1"
    assert not readable([receiver], 0.3)


def activated(**sockets):
    """Options for start_apilb that pass listening sockets as systemd does."""
    numbers = [each.fileno() for each in sockets.values()]
    moves = " ".join([f"{900 + i}<&{number}" for i, number in enumerate(numbers)]
                     + [f"{3 + i}<&{900 + i}-" for i in range(len(numbers))])
    return {"prefix": ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "bash"],
            "pass_fds": numbers,
            "env": {"LISTEN_FDS": str(len(numbers)), "LISTEN_FDNAMES": ":".join(sockets)}}


@pytest.mark.usefixtures("engine")
def test_activated_sockets_serve_clients_that_came_first(start_apilb, tcp_backend, own):
    internal, public = own(TcpBackend()), own(TcpBackend())
    early = own(connect(public.address))
    early.send(b"early")
    apilb = start_apilb("--check=none", listen="public=systemd,internal=systemd",
                        backends=[tcp_backend],
                        **activated(internal=internal.socket, public=public.socket))
    assert own(accept_any([tcp_backend])[1]).read(5) == b"early"
    assert (apilb.frontend("internal"), apilb.frontend("public")) == (internal.address,
                                                                      public.address)
    assert own(Conversations(internal.address, 1, tcp_backend)).working() == 1

    # systemd keeps its copy, which must go on listening for the next start.
    apilb.stop()
    own(connect(public.address))
    own(public.accept())


def test_missing_or_wrong_socket_is_explained(start_apilb, tcp_backend, own):
    for sockets, hint in [({"other": tcp_backend.socket}, "FileDescriptorName=api"),
                          ({"api": own(socket.socket(type=socket.SOCK_DGRAM))}, "TCP")]:
        apilb = start_apilb(listen="api=systemd", wait=False, **activated(**sockets))
        assert apilb.wait() == 1 and hint in apilb.log


def test_activated_socket_is_refused_as_a_backend(start_apilb, tcp_backend):
    apilb = start_apilb(listen="api=systemd", backends=[tcp_backend], wait=False,
                        **activated(api=tcp_backend.socket))
    assert apilb.wait() == 1 and "own frontend" in apilb.log


def test_sockets_announced_to_another_process_are_left_alone(start_apilb):
    assert start_apilb(env={"LISTEN_PID": "1", "LISTEN_FDS": "9"}).status()["frontends"]


@pytest.mark.parametrize("count, names", [("x", "api"), ("2", "api"), ("3", "api:b:c")])
def test_a_false_announcement_is_refused(start_apilb, tcp_backend, count, names):
    options = activated(api=tcp_backend.socket)
    options |= {"env": {"LISTEN_FDS": count, "LISTEN_FDNAMES": names}}
    # So that nothing inherited can pass for the missing sockets.
    options["prefix"][2] += " 4<&- 5<&-"
    apilb = start_apilb(listen="api=systemd", wait=False, **options)
    assert apilb.wait() == 1 and "LISTEN_FDS" in apilb.log
