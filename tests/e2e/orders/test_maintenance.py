"""Drains with deadlines, rebalancing, and the list of connections."""

import json
import os
import pty
import time

import pytest

from e2e.control import Conversations
from rig.address import join
from rig.apilb import APILBCTL
from rig.process import Process
from rig.tcp import TcpBackend, converse
from rig.wait import holds_for, wait_until


@pytest.fixture
def pair(own):
    return own(TcpBackend()), own(TcpBackend())


@pytest.fixture
def lopsided(start_apilb, own, pair):
    """An apilb with 12 connections on the first backend and none on the second."""
    apilb = start_apilb("--check=none", "--slow-start=0", backends=pair[:1])
    conversations = own(Conversations(apilb.address, 12, pair[0]))
    apilb.ctl("add", pair[1].address)
    return apilb, conversations


def start_ctl(own, apilb, *arguments, **options):
    return own(Process([APILBCTL, f"--control-socket={apilb.control_socket}", *arguments],
                       **options))


def test_deadline_closes_evenly_and_wait_returns_at_none(lopsided, pair, own):
    apilb, conversations = lopsided
    began = time.monotonic()
    ctl = start_ctl(own, apilb, "drain", pair[0].address, "--deadline=2s", "--wait")

    def finished():
        left = apilb.backend(pair[0])["connections"]
        assert left >= 12 * (1 - (time.monotonic() - began) / 2), "closed ahead of time"
        seen.add(left)
        return not ctl.running

    seen = set()
    wait_until(finished)
    assert ctl.wait() == 0 and "\r" not in ctl.log
    assert seen - {0, 12}, "closed all at once"
    assert conversations.working() == 0
    assert apilb.metric("apilb_frontend_closes_total", reason="drained") == 12


def test_timeout_gives_up_and_cuts_nothing(lopsided, pair):
    apilb, conversations = lopsided
    result = apilb.ctl("drain", pair[0].address, "--wait", "--timeout=200ms", check=False)
    assert result.returncode == 4 and "12 connections" in result.stderr
    assert conversations.working() == 12
    assert apilb.backend(pair[0])["intent"] == "draining"
    conversations.close()
    apilb.ctl("drain", pair[0].address, "--wait", "--timeout=30s")


def test_undrain_stops_the_closes_and_fails_the_waiter(lopsided, pair, own):
    apilb, conversations = lopsided
    ctl = start_ctl(own, apilb, "drain", pair[0].address, "--deadline=1h", "--wait")
    assert 3500 < apilb.wait_backend(pair[0], closing=12)["drain_seconds_left"] <= 3600
    assert "DEADLINE" in apilb.ctl("status").stdout
    apilb.ctl("undrain", pair[0].address)
    assert ctl.wait() == 1
    assert apilb.backend(pair[0])["closing"] == 0 and conversations.working() == 12


def test_progress_shows_on_a_terminal_and_is_wiped(lopsided, pair, own):
    apilb, conversations = lopsided
    screen, terminal = pty.openpty()
    own(open(screen, "rb"))
    own(open(terminal, "wb"))
    os.set_blocking(screen, False)
    ctl = start_ctl(own, apilb, "drain", pair[0].address, "--wait", "--timeout=1m",
                    stdout=terminal, stderr=terminal)
    shown = bytearray()

    def shows(text):
        try:
            shown.extend(os.read(screen, 65536))
        except BlockingIOError:
            pass
        return text.encode() in shown

    wait_until(lambda: shows("12 connections"))
    for peer in conversations.pairs[0]:
        peer.close()
    wait_until(lambda: shows("11 connections"))
    conversations.close()
    wait_until(lambda: shows(f"\r\x1b[Kdrained {pair[0].address}\r\n"))
    assert ctl.wait() == 0


@pytest.mark.parametrize("weight, closes", [(1, 6), (3, 9)])
def test_rebalance_closes_the_fewest_that_even_out(lopsided, pair, own, weight, closes):
    apilb, conversations = lopsided
    apilb.ctl("add", pair[1].address, f"--weight={weight}")
    assert f"closing {closes} " in apilb.ctl("rebalance", "--over=300ms", "--wait").stdout
    assert conversations.working() == 12 - closes
    own(Conversations(apilb.address, closes, *pair))
    assert [apilb.backend(each)["connections"] for each in pair] == [12 - closes, closes]
    assert apilb.api("POST", "/v1/rebalance?over=0") == {"closing": 0}
    holds_for(0.2, lambda: apilb.connections() == 12)


def test_change_of_backends_ends_a_rebalance_and_fails_the_waiter(lopsided, pair, own):
    apilb, conversations = lopsided
    screen, terminal = pty.openpty()
    progress = own(open(screen, "rb", buffering=0))
    own(open(terminal, "wb"))
    os.set_blocking(screen, False)
    ctl = start_ctl(own, apilb, "rebalance", "--over=1h", "--wait", stderr=terminal)
    wait_until(progress.read, "its first look")
    apilb.ctl("drain", pair[1].address)
    assert ctl.wait() == 1
    wait_until(lambda: "rebalance_stopped" in apilb.log)
    assert apilb.backend(pair[0])["closing"] == 0 and conversations.working() == 12


def test_rebalance_leaves_a_standby_empty(lopsided, pair):
    apilb, _ = lopsided
    apilb.ctl("add", pair[1].address, "--priority=1")
    assert "no connections" in apilb.ctl("rebalance").stdout


def test_rebalance_needs_least_connections(start_apilb):
    result = start_apilb("--balance=round-robin").ctl("rebalance", check=False)
    assert result.returncode == 5 and "least-conn" in result.stderr


def test_connections_lists_client_backend_and_bytes(start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", backends=[tcp_backend])
    assert apilb.ctl("connections").stdout == "no open connections\n"
    client, server = map(own, converse(apilb.address, tcp_backend))
    server.send(bytes(2048))
    client.read(2048)
    address = join(*client.socket.getsockname())
    (listed,) = json.loads(apilb.ctl("connections", "--json").stdout)["connections"]
    assert listed == {"frontend": "default", "client": address, "backend": tcp_backend.address,
                      "bytes_to_backend": 5, "bytes_to_client": 2048,
                      "age_seconds": pytest.approx(15, abs=15)}
    row = apilb.ctl("connections").stdout.splitlines()[1].split()
    assert row[:3] + row[4:] == [address, "default", tcp_backend.address, "5B", "2.0KiB"]
