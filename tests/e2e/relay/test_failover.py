"""What may be sent to a second backend, and what never is."""

import time

import pytest

from rig.tcp import TcpBackend, client_hello, connect, is_reset

HELLO = client_hello()
NOT_REPLAYABLE = {
    "http": b"DELETE /api/v1/nodes/one HTTP/1.1\r\n\r\n",
    "hello_and_early_data": HELLO + b"\x17\x03\x03\x00\x04data",
    "other_handshake_message": HELLO[:5] + b"\x02" + HELLO[6:],
}


@pytest.fixture
def prefer(engine, start_apilb):
    """prefer(first, second) gives the address of an apilb that tries them in this order."""
    def start(*backends, flags=()):
        apilb = start_apilb("--check=none", *flags)
        apilb.api("PUT", "/v1/backends", {"backends": [
            {"address": each.address, "priority": order} for order, each in enumerate(backends)]})
        return apilb.address
    return start


@pytest.fixture
def second(own):
    return own(TcpBackend())


@pytest.fixture
def deaf_backend(own):
    """Its queue is full, so the kernel drops every further SYN."""
    backend = own(TcpBackend(backlog=0))
    own(connect(backend.address))
    return backend


def send_through(address, data, backend, own):
    client = own(connect(address))
    client.send(data)
    server = own(backend.accept())
    assert server.read(len(data)) == data
    return client, server


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_hello_is_replayed_if_its_backend_closes_first(prefer, tcp_backend, second, own, ending):
    client, server = send_through(prefer(tcp_backend, second), HELLO, tcp_backend, own)
    getattr(server, ending)()
    with second.accept() as replacement:
        assert replacement.read(len(HELLO)) == HELLO
        replacement.send(b"answer")
        assert client.read(6) == b"answer"


@pytest.mark.parametrize("order", [1, -1], ids=["first_wins", "second_wins"])
def test_an_unanswered_hello_is_hedged_and_the_first_byte_wins(prefer, tcp_backend, second, own,
                                                               order):
    address = prefer(tcp_backend, second)
    start = time.monotonic()
    client, server = send_through(address, HELLO, tcp_backend, own)
    hedge = own(second.accept())
    assert time.monotonic() - start > 0.9
    assert hedge.read(len(HELLO)) == HELLO

    winner, loser = (server, hedge)[::order]
    winner.send(b"answer")
    assert client.read(6) == b"answer"
    client.send(b"request")
    assert winner.read(7) == b"request"
    assert loser.read_to_end()[0] == b""


def test_other_bytes_never_reach_a_second_backend(prefer, tcp_backend, second, own):
    address = prefer(tcp_backend, second)
    pairs = [send_through(address, data, tcp_backend, own) for data in NOT_REPLAYABLE.values()]
    assert second.silent_for(2)
    for client, server in pairs:
        server.reset()
        assert client.read_to_end() == (b"", "reset")
    assert second.silent_for(0.2)


def test_the_start_of_a_hello_is_replayed_only_once_it_is_whole(prefer, tcp_backend, second, own):
    client, server = send_through(prefer(tcp_backend, second), HELLO[:-1], tcp_backend, own)
    assert second.silent_for(1.5)
    server.reset()
    replacement = own(second.accept())
    assert replacement.silent_for(0.5)
    client.send(HELLO[-1:])
    assert replacement.read(len(HELLO)) == HELLO


def test_bytes_that_follow_a_hedged_hello_go_to_one_backend(prefer, tcp_backend, second, own):
    client, server = send_through(prefer(tcp_backend, second), HELLO, tcp_backend, own)
    hedge = own(second.accept())
    assert hedge.read(len(HELLO)) == HELLO
    client.send(b"more")
    client.send_fin()
    assert sorted(each.read_to_end()[0] for each in (server, hedge)) == [b"", b"more"]


def test_a_byte_from_the_backend_commits_the_connection(prefer, tcp_backend, second, own):
    client, server = send_through(prefer(tcp_backend, second), HELLO, tcp_backend, own)
    server.send(b"\x16")
    server.reset()
    assert client.read_to_end() == (b"\x16", "reset")
    assert second.silent_for(0.2)


def test_a_connect_that_hangs_is_raced_against_the_next(prefer, deaf_backend, second, own):
    address = prefer(deaf_backend, second, flags=["--connect-timeout=10m"])
    client, server = send_through(address, NOT_REPLAYABLE["http"], second, own)
    server.send(b"answer")
    assert client.read(6) == b"answer"


def test_connect_timeout_resets_a_client_with_no_connected_backend(prefer, deaf_backend):
    address = prefer(deaf_backend, flags=["--connect-timeout=1s"])
    start = time.monotonic()
    assert is_reset(address)
    assert time.monotonic() - start > 0.9


def test_connect_timeout_spares_the_last_connected_backend(prefer, tcp_backend, own):
    address = prefer(tcp_backend, flags=["--connect-timeout=1s"])
    client, server = send_through(address, HELLO, tcp_backend, own)
    assert client.silent_for(2)
    server.send(b"at last")
    assert client.read(7) == b"at last"
