"""The closing rules, and --idle-timeout."""

import random
import time

import pytest

from rig import needs
from rig.tcp import converse
from rig.wait import wait_until

# More than a client with a small window can hold, and less than the sockets before it can.
OWED = random.Random(0).randbytes(100_000)


def owe(address, backend, own):
    """A connection on which apilb has taken OWED from the backend, and the client has not."""
    client, server = map(own, converse(address, backend, window=4096))
    server.send(OWED)
    wait_until(lambda: server.unacknowledged() == 0, "apilb to take the bytes")
    return client, server


def test_a_reset_of_the_backend_comes_after_its_bytes(engine, start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", backends=[tcp_backend])
    client, server = owe(apilb.address, tcp_backend, own)
    server.reset()
    time.sleep(0.5)  # Time for a wrong apilb to reset the client early.
    data, ending = client.read_to_end()
    assert (len(data), ending) == (len(OWED), "reset")
    assert data == OWED


@pytest.mark.parametrize("order", [1, -1], ids=["of_the_client", "of_the_backend"])
def test_a_reset_is_passed_on(engine, start_apilb, tcp_backend, own, order):
    apilb = start_apilb("--check=none", backends=[tcp_backend])
    resetting, other = map(own, converse(apilb.address, tcp_backend)[::order])
    resetting.reset()
    assert other.read_to_end() == (b"", "reset")
    wait_until(lambda: apilb.connections() == 0)


def test_only_a_client_that_has_everything_is_timed_out(start_apilb, tcp_backend, own):
    """Both engines in one test, since it takes the rule's 30 s."""
    cases = []
    for engine in needs.usable_engines():
        apilb = start_apilb("--check=none", backends=[tcp_backend], engine=engine)
        served, idle, asking = (list(map(own, converse(apilb.address, tcp_backend)))
                                for _ in range(3))
        owed = owe(apilb.address, tcp_backend, own)
        for peer in (owed[1], asking[0], served[1]):
            peer.send_fin()
        cases.append((apilb, idle, asking, owed))
    start = time.monotonic()

    time.sleep(25)
    for apilb, *_ in cases:
        wait_until(lambda: apilb.connections() < 4, "the served client to be closed")
        assert time.monotonic() - start > 29
    time.sleep(3)
    for apilb, idle, asking, owed in cases:
        assert apilb.connections() == 3
        assert owed[0].read_to_end() == (OWED, "fin")
        for client, server in (idle, asking):
            server.send(b"still here")
            assert client.read(10) == b"still here"


@pytest.mark.parametrize("order", [1, -1], ids=["client_talks", "backend_talks"])
def test_idle_timeout_cuts_only_the_idle(engine, start_apilb, tcp_backend, own, order):
    apilb = start_apilb("--check=none", "--idle-timeout=2s", backends=[tcp_backend])
    start = time.monotonic()
    talker, listener = map(own, converse(apilb.address, tcp_backend)[::order])
    idle_client, idle_server = map(own, converse(apilb.address, tcp_backend))

    def talk_and_see_the_idle_one_cut():
        talker.send(b".")
        assert listener.read(1) == b"."
        return not idle_client.silent_for(0)

    wait_until(talk_and_see_the_idle_one_cut)
    assert time.monotonic() - start >= 2
    assert idle_server.read_to_end()[0] == b""
    assert listener.silent_for(0.3)
    assert listener.read_to_end()[0] == b""  # Now it has fallen idle too.
