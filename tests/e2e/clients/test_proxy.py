"""The PROXY protocol, in and out, by its specification and beside HAProxy and nginx."""

import time

import pytest

from e2e.pooling import RESET, Call, greeting, pool, reached, wait_closes
from rig import needs
from rig.address import join
from rig.client import Client, get
from rig.peers import start_haproxy, start_nginx
from rig.proxy import LOCAL, SIGNATURE, read_version_2, version_1, version_2
from rig.stand_in import STOPPING
from rig.tcp import TcpBackend, accept_any, client_hello, connect
from rig.wait import wait_until

PROXY, DIRECT = "127.0.0.1", "127.0.2.5"
V4 = ("203.0.113.9:40000", "192.0.2.1:443")
V6 = ("[2001:db8::9]:40000", "[2001:db8::1]:443")
HAPROXY_DEFAULTS = "defaults\n mode tcp\n retries 0\n"


def clients(apilb):
    return [each["client"] for each in apilb.api("GET", "/v1/connections")["connections"]]


def own_address(peer):
    return join(*peer.socket.getsockname()[:2])


@pytest.mark.parametrize("header, client", [
    (version_1(*V4), V4[0]), (version_1(*V6), V6[0]), (version_2(*V4), V4[0]),
    (version_2(*V6), V6[0]), (version_2(*V4, b"\x04\x0f\xe1" + bytes(4065)), V4[0]),
    (b"PROXY UNKNOWN\r\n", None), (LOCAL, None)],
    ids=["v1", "v1_ipv6", "v2", "v2_ipv6", "longest", "unknown", "local"])
def test_the_header_names_the_client_and_goes_no_further(engine, start, own, header, client):
    apilb = start("--log-connections", accept_proxy=[PROXY])
    call = own(Call(apilb.address, header=header))
    client = client or own_address(call.peer)
    assert (call.server, clients(apilb)) == ("default", [client])
    apilb.ctl("reload")
    assert call.works() and clients(apilb) == [client]
    call.close()
    wait_until(lambda: f"client={client} " in apilb.log)


def test_the_named_client_is_the_one_for_lists_limits_and_close(engine, start, a, own):
    apilb = start(accept_proxy=[PROXY], allow=["203.0.113.0/24"], max_connections_per_client=1,
                  pools={"a": pool(a, server_names=["a.test"], allow=["203.0.113.10"])})
    address, neighbour = apilb.address, version_2("203.0.113.10:1", V4[1])
    assert reached(address, "a.test", header=version_2(*V4)) == RESET
    call = own(Call(address, header=version_2(*V4)))
    assert call.server == "default"
    assert own(Call(address, "a.test", header=neighbour)).server == "a"
    apilb.ctl("reload")
    for refused in (version_1(*V4), version_2(*V6), b"PROXY UNKNOWN\r\n"):
        assert reached(address, header=refused) == RESET
    assert [own(Call(address, "a.test", header=LOCAL)).server for _ in range(2)] == ["a", "a"]
    wait_closes(apilb, "client_limit", 1)
    wait_closes(apilb, "not_allowed", 3)
    apilb.ctl("close", "203.0.113.9")
    call.wait_reset()


def test_nobody_else_is_believed(start, own):
    apilb = start(accept_proxy=[PROXY], allow=[DIRECT, "203.0.113.9"])
    call = own(Call(apilb.address, source=DIRECT, first=version_1(*V4)))
    assert (call.server, clients(apilb)) == ("default", [own_address(call.peer)])
    assert reached(apilb.address, source="127.0.3.5", header=version_1(*V4)) == RESET


@pytest.mark.parametrize("sent, reason", [
    (client_hello(), "proxy_invalid"), (b"PROXY TCP4 1.2.3.4 5.6.7.8 1\r\n", "proxy_invalid"),
    (SIGNATURE + b"\x31\x11\x00\x0c", "proxy_invalid"), (b"PROXY " + b"1" * 101, "proxy_too_long"),
    (SIGNATURE + b"\x21\x11\x0f\xf1", "proxy_too_long"), (b"", "proxy_timeout"),
    (version_2(*V4)[:-1], "proxy_timeout")],
    ids=["none", "v1", "version_3", "long_v1", "long_v2", "silent", "slow"])
def test_a_bad_header_closes_that_connection_alone(engine, start, default, own, sent, reason):
    apilb = start(accept_proxy=[PROXY], hello_timeout="1s")
    call = own(Call(apilb.address, header=version_2(*V4)))
    bad = own(connect(apilb.address))
    bad.send(sent)
    assert bad.read_to_end() == (b"", "reset")
    wait_closes(apilb, reason, 1)
    assert call.works() and default.accepted == 1
    assert [each["kind"] for each in apilb.status()["warnings"]] == ["proxy_headers_failing"]
    wait_until(lambda: f"reason={reason} first_client={PROXY}" in apilb.log)


def test_a_check_that_only_connects_is_no_fault(engine, start):
    apilb = start(accept_proxy=[PROXY])
    connect(apilb.address).close()
    wait_closes(apilb, "finished", 1)
    assert apilb.status()["warnings"] == []


@pytest.mark.parametrize("header", [version_1(*V6), version_2(*V6)], ids=["v1", "v2"])
def test_a_header_and_a_hello_in_pieces_with_reloads_between_them(engine, start, a, own, header):
    apilb = start(accept_proxy=[PROXY], hello_timeout="1h",
                  pools={"a": pool(a, server_names=["a.test"])})
    client, hello = own(connect(apilb.address)), client_hello("a.test")
    for index, byte in enumerate(header + hello[:10]):
        client.send(bytes([byte]))
        time.sleep(0.001)
        if index in (3, len(header) - 2, len(header) + 5):
            apilb.ctl("reload")
    client.send(hello[10:])
    assert (greeting(client, hello), clients(apilb)) == ("a", [V6[0]])


def test_each_attempt_of_a_replayed_and_hedged_hello_has_the_header(engine, start_apilb, own):
    backends = [own(TcpBackend()) for _ in range(3)]
    apilb = start_apilb("--check=none", f"--accept-proxy={PROXY}", "--send-proxy",
                        backends=backends)
    client, hello = own(connect(apilb.address)), client_hello()
    client.send(version_1(*V4) + hello)

    def attempt():
        server = own(accept_any(backends)[1])
        assert (read_version_2(server), server.read(len(hello))) == (V4, hello)
        return server

    attempt().reset()
    attempt()
    apilb.ctl("reload")
    attempt().send(b"answer")
    assert client.read(6) == b"answer"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_header_goes_out_before_the_client_speaks(engine, start_apilb, tcp_backend, own, host):
    apilb = start_apilb("--check=none", "--send-proxy", listen="[::]:0", backends=[tcp_backend])
    address = join(host, int(apilb.address.rpartition(":")[2]))
    client, server = own(connect(address)), own(tcp_backend.accept())
    assert read_version_2(server) == (own_address(client), address)
    server.send(b"banner")
    assert client.read(6) == b"banner"
    client.send(b"reply")
    assert server.read(5) == b"reply"
    assert apilb.api("GET", "/v1/clients")["clients"][0]["bytes_to_client"] == 6


@pytest.mark.parametrize("mode, then", [("https", b"\x16\x03"), ("http", b"GET "), ("tcp", b"")])
def test_a_probe_says_local_first(start_apilb, tcp_backend, mode, then):
    start_apilb(f"--check={mode}", "--send-proxy", "--check-interval=50ms", backends=[tcp_backend])
    for _ in range(3):
        with tcp_backend.accept() as server:
            assert read_version_2(server) is None
            assert server.read(len(then)) in (then, b"OPTI")


def start_sender(kind, target):
    if kind == "nginx":
        return start_nginx(
            f"server {{ listen 8443; proxy_pass {target}; proxy_protocol on; }}", 8443)
    return start_haproxy(f"""{HAPROXY_DEFAULTS}
        listen api
          bind :8443
          option httpchk GET /readyz
          server one {target} {kind} check check-send-proxy check-ssl verify none inter 2s fall 1
        """, 8443)


@pytest.mark.parametrize("kind", ["send-proxy", "send-proxy-v2",
                                  "send-proxy-v2 proxy-v2-options crc32c,unique-id", "nginx"])
def test_behind_a_real_balancer(namespace, engine, start_apilb, start_stand_in, own, kind):
    needs.require("haproxy", "nginx")
    backend = start_stand_in()
    # Only a check in version 2 can say LOCAL.
    allow = DIRECT if "v2" in kind else f"{DIRECT},{PROXY}"
    apilb = start_apilb(f"--accept-proxy={PROXY}", f"--allow={allow}", "--check=none",
                        backends=[backend])
    own(start_sender(kind, apilb.address))
    if kind != "nginx":
        # HAProxy's interval is also its timeout, so a shorter one would fail on a busy machine.
        wait_until(lambda: backend.record().probes >= 2)
    client = own(Client("127.0.0.1:8443", source=DIRECT))
    assert client.get().status == 200 and own_address(client) in clients(apilb)
    with pytest.raises(OSError):
        get("127.0.0.1:8443", source="127.0.3.5")
    wait_closes(apilb, "not_allowed", 1)
    assert apilb.status()["warnings"] == []


def start_receiver(kind, target):
    """It admits the client DIRECT, and checks, which have the address of the connection."""
    if kind == "nginx":
        return start_nginx(f"""
            map $proxy_protocol_addr $target {{ {DIRECT} {target}; "" {target}; }}
            server {{ listen 8443 proxy_protocol; proxy_pass $target; }}""", 8443)
    return start_haproxy(f"""{HAPROXY_DEFAULTS}
        listen api
          bind :8443 accept-proxy
          tcp-request session reject unless {{ src {DIRECT} {PROXY} }}
          server one {target}
        """, 8443)


@pytest.mark.parametrize("kind", ["haproxy", "nginx"])
def test_in_front_of_a_real_balancer(namespace, engine, start_apilb, start_stand_in, own, kind):
    needs.require(kind)
    backend = start_stand_in()
    own(start_receiver(kind, backend.address))
    apilb = start_apilb("--send-proxy", "--check-interval=100ms", backends=["127.0.0.1:8443"])
    apilb.wait_ready()
    assert get(apilb.address, source=DIRECT).server == backend.name
    with pytest.raises(OSError):
        get(apilb.address, source="127.0.3.5")
    backend.set(failing=STOPPING)
    apilb.wait_backend("127.0.0.1:8443", health="stopping")
