"""A hog, and silent connections, leave room for others."""

import contextlib
import socket
import time

import pytest

from e2e.pooling import RESET, Call, Greeter, greeting, pool, reached, wait_closes
from rig.proxy import version_2
from rig.tcp import Peer, client_hello, connect
from rig.wait import wait_until

HOG, OTHER = "127.0.1.5", "127.0.2.5"


def served(calls):
    return [call for call in calls if call.server != RESET]


def test_a_hog_stops_at_its_limit_through_a_reload_and_others_get_in(engine, start, own):
    apilb = start("--workers=3", max_connections=30, max_connections_per_client=10)
    address = apilb.address
    held = served([own(Call(address, source=HOG)) for _ in range(60)])
    assert len(held) == 10
    assert len(served([own(Call(address, source=OTHER)) for _ in range(10)])) == 10
    wait_closes(apilb, "client_limit", 50)
    assert "--max-connections-per-client" in apilb.ctl("status").stdout

    apilb.ctl("reload")
    assert reached(address, source=HOG) == RESET
    assert all(call.works() for call in held)
    for call in held[:4]:
        call.close()
    wait_until(lambda: apilb.connections() == 16)
    assert len(served([own(Call(address, source=HOG)) for _ in range(10)])) == 4


@pytest.mark.parametrize("burst", [False, True], ids=["in_turn", "burst"])
@pytest.mark.parametrize("full", ["frontend", "pool", "routed_pool"])
def test_one_address_never_gets_the_last_places(engine, start, a, own, full, burst):
    settings = {
        "frontend": {"max_connections": 80},
        "pool": {"pools": {"a": pool(a, listen="a=127.0.0.1:0", max_connections=80)}},
        "routed_pool": {"pools": {"a": pool(a, server_names=["a.test"], max_connections=80)}}}
    apilb = start("--workers=2", **{"max_connections": 1000, **settings[full]})
    address, hello = apilb.frontend("a" if full == "pool" else None), client_hello("a.test")

    def take(source, count):
        """How many of that many new connections are served."""
        taken = 0
        for size in [count] if burst else [1] * count:
            peers = []
            for _ in range(size):
                with contextlib.suppress(ConnectionResetError):
                    peers.append(own(connect(address, source=source)))
            for peer in list(peers):
                try:
                    peer.send(hello)
                except ConnectionError:
                    peers.remove(peer)
            taken += sum(greeting(peer, hello) != RESET for peer in peers)
        return taken

    held = take(HOG, 80) + take(HOG, 3) + take(HOG, 3)
    assert 70 <= held <= 76
    for _ in range(3):
        apilb.ctl("reload")
        held += take(HOG, 2)
    assert held <= 76
    wait_until(lambda: apilb.connections() == held)
    assert [take(f"127.0.3.{number}", 1) for number in range(1, 81 - held)] == [1] * (80 - held)
    assert apilb.connections() == 80


def test_one_address_waits_for_the_last_places_of_the_backends(engine, start_apilb, own):
    backends = [own(Greeter(name)) for name in "ab"]
    apilb = start_apilb("--check=none", "--workers=2", "--backend-max-connections=40",
                        "--connect-timeout=1s", backends=backends)
    held = served([own(Call(apilb.address, source=HOG)) for _ in range(75)])
    assert len(held) == 75
    apilb.ctl("reload")
    waiting = [own(connect(apilb.address, source=HOG)) for _ in range(10)]
    for peer in waiting:
        peer.send(b"plain")
    assert [greeting(peer, b"plain") for peer in waiting] == [RESET] * 10
    wait_closes(apilb, "connect_timeout", 10)

    # Waiting is not in vain: a place that the address gives back goes to its next client.
    late = own(connect(apilb.address, source=HOG))
    late.send(b"plain")
    held[-1].close()
    assert greeting(late, b"plain") != RESET
    assert len(served([own(Call(apilb.address, source=f"127.0.3.{n}")) for n in range(1, 6)])) == 5


@pytest.mark.parametrize("flags, ports", [
    ([], 2 * 168), (["--source-addresses=127.0.0.8,127.0.0.9"], 4 * 168),
    (["--disable-fast-paths=port-range"], 2 * 200)], ids=["plain", "sources", "old_kernel"])
def test_one_address_never_gets_the_last_local_ports(namespace, start_apilb, own, flags, ports):
    backends = [own(Greeter(name, port=port)) for name, port in [("a", 6443), ("b", 6444)]]
    namespace.run("sysctl", "net.ipv4.ip_local_port_range=40000 40199")
    apilb = start_apilb("--check=none", *flags, backends=backends, listen="127.0.0.1:443")

    def call_from(host, port):
        """Whether a client is served. Its port is outside the range, which is too small for it."""
        peer = own(Peer(socket.socket()))
        peer.socket.bind((host, port))
        with contextlib.suppress(ConnectionError):
            peer.socket.connect(("127.0.0.1", 443))
            peer.send(b"plain")
            return greeting(peer, b"plain") != RESET
        return False

    held = sum(call_from(HOG, 10000 + number) for number in range(ports))
    assert ports * 3 // 4 <= held <= ports * 15 // 16 + 1
    wait_closes(apilb, "no_ports", ports - held)
    assert all(call_from(OTHER, 10000 + number) for number in range(5))


def test_an_address_that_is_refused_a_backends_last_places_goes_to_the_backup(start_apilb, a, b,
                                                                              own):
    apilb = start_apilb("--check=none", "--connect-timeout=1s",
                        backends=[f"{a.address}+max-connections=64",
                                  f"{b.address}+priority=1+max-connections=4"])
    servers = [own(Call(apilb.address, source=HOG)).server for _ in range(67)]
    assert servers == ["a"] * 62 + ["b"] * 4 + [RESET]
    assert reached(apilb.address, source=OTHER) == "a"


def test_a_new_limit_counts_the_connections_that_are_open(start, installed, own):
    apilb = start()
    held = [own(Call(apilb.address, source=HOG)) for _ in range(5)]
    installed.configure(max_connections_per_client=3)
    apilb.ctl("reload")
    assert all(call.works() for call in held)
    assert [reached(apilb.address, source=each) for each in (HOG, OTHER)] == [RESET, "default"]


def test_an_ipv6_client_is_its_64_bits(namespace, start, own):
    hosts = ["fd00:1::1", "fd00:1::2", "fd00:1::ffff:0:0:3", "fd00:1:0:1::1"]
    for host in hosts:
        namespace.add_address(host)
    apilb = start("--listen=:443", max_connections_per_client=2)
    assert [own(Call("[::1]:443", source=host)).server for host in hosts] == [
        "default", "default", RESET, "default"]
    for query, expected in [("", ["fd00:1::/64", hosts[3]]), ("?client=fd00:1::/64", hosts[:2])]:
        listed = apilb.api("GET", f"/v1/clients{query}")["clients"]
        assert [each["address"] for each in listed] == expected


def test_thousands_of_addresses_leave_no_count_behind_and_the_limit_still_holds(start_apilb,
                                                                                tcp_backend, own):
    apilb = start_apilb("--check=none", "--accept-proxy=127.0.0.1", "--max-connections=50",
                        "--max-connections-per-client=1", backends=[tcp_backend])
    address = apilb.address

    def come(number):
        client = connect(address)
        client.send(version_2(f"[2001:db8:{number:x}::1]:1", "[::1]:1") + b"hello")
        return client

    # More than the table of counts has places.
    for number in range(3000):
        with come(number) as client, tcp_backend.accept():
            client.reset()
    wait_until(lambda: apilb.connections() == 0)
    for number in (0, 3000):
        own(come(number))
        assert own(tcp_backend.accept()).read(5) == b"hello"
        assert own(come(number)).read_to_end() == (b"", "reset")
    wait_closes(apilb, "client_limit", 2)


@pytest.mark.parametrize("said", [b"", client_hello()[:40]], ids=["nothing", "half_a_hello"])
@pytest.mark.parametrize("workers", [1, 3])
def test_silent_connections_make_room_and_working_ones_stay(engine, start_apilb, tcp_backend, own,
                                                            said, workers):
    apilb = start_apilb("--check=none", "--max-connections=20", f"--workers={workers}",
                        backends=[tcp_backend])
    address, hello = apilb.address, client_hello()

    def open_one(first, source=HOG):
        client = own(connect(address, source=source))
        client.send(first)
        server = own(tcp_backend.accept())
        assert server.read(len(first)) == first
        return client, server

    # These have spoken, and their backend has yet to.
    working = [open_one(hello) for _ in range(5)]
    silent = [open_one(said)[0] for _ in range(15)]
    apilb.ctl("reload")
    working += [open_one(hello) for _ in range(14)] + [open_one(hello, OTHER)]
    assert [client.read_to_end() for client in silent] == [(b"", "reset")] * 15
    assert reached(address) == RESET
    for client, server in working:
        server.send(b"answer")
        assert client.read(6) == b"answer"
    wait_closes(apilb, "displaced", 15)
    assert apilb.connections() == 20
    assert apilb.status()["warnings"][0]["kind"] == "clients_shed"


def test_a_flood_of_silence_displaces_the_oldest_and_stays_within_the_limit(engine, start, own):
    apilb = start("--workers=1", max_connections=20)
    address = apilb.address
    flood = [own(connect(address)) for _ in range(100)]
    slow = own(connect(address))
    flood += [own(connect(address)) for _ in range(19)]
    wait_closes(apilb, "displaced", 100)
    slow.send(b"late")
    assert greeting(slow, b"late") == "default"
    assert [each.silent_for(0) for each in flood] == [False] * 100 + [True] * 19


@pytest.mark.parametrize("wait_for", ["a_name", "a_header"])
def test_they_also_make_room_while_they_wait_for(engine, start, a, own, wait_for):
    settings = {"a_name": {"pools": {"a": pool(a, server_names=["a.test"])}},
                "a_header": {"accept_proxy": [HOG]}}[wait_for]
    address = start(max_connections=10, **settings).address
    for _ in range(30):
        with contextlib.suppress(ConnectionResetError):
            own(connect(address, source=HOG))
    assert len(served([own(Call(address, "other.test", source=OTHER)) for _ in range(5)])) == 5


@pytest.mark.parametrize("scarce", ["max_connections", "backend_max_connections", "ports"])
def test_they_leave_half_of_what_is_scarce_and_are_served_once_they_speak(namespace, engine, start,
                                                                          a, own, scarce):
    limits = {} if scarce == "ports" else {scarce: 20}
    namespace.run("sysctl", "net.ipv4.ip_local_port_range=40000 40199")
    apilb = start(max_connections=1000, connect_timeout="500ms",
                  pools={"a": pool(a, listen="127.0.0.1:443", **limits)})
    silent = [own(connect("127.0.0.1:443")) for _ in range(180)]
    wait_until(lambda: apilb.connections() == 180)
    apilb.ctl("reload")
    time.sleep(0.6)
    assert [own(Call("127.0.0.1:443")).server for _ in range(8)] == ["a"] * 8
    silent[-1].send(b"late")
    assert greeting(silent[-1], b"late") == "a"
    assert apilb.status()["warnings"] == []


def test_clients_that_wait_for_a_banner_all_get_it_in_turn(engine, start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", "--backend-max-connections=6", backends=[tcp_backend])
    clients = [own(connect(apilb.address)) for _ in range(6)]
    for _ in clients:
        own(tcp_backend.accept()).send(b"banner")
    assert [client.read(6) for client in clients] == [b"banner"] * 6
