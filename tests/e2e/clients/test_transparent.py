"""--transparent and its routes, with a client on another machine."""

import socket

import pytest

from rig import needs
from rig.address import join
from rig.apilb import APILB
from rig.lan import Lan, hosts_of
from rig.process import run
from rig.proxy import version_2
from rig.tcp import Peer, TcpBackend, connect
from rig.wait import PATIENCE, wait_until

HERE, HERE_V6 = hosts_of(1)
CLIENT, CLIENT_V6 = hosts_of(2)
FLAGS = ("--listen=:443", "--check=none", "--transparent")
# The rule that a kubelet makes.
KUBELET = ("add table ip kubelet; add chain ip kubelet in { type filter hook input priority 0; }; "
           "add rule ip kubelet in ip daddr 127.0.0.0/8 ip saddr != 127.0.0.0/8 ct state new drop")
# flannel's masquerade rules, for a pods' network and this node's part of it.
FLANNEL = """
table {ip} nat {{
    chain POSTROUTING {{ type nat hook postrouting priority 100; jump FLANNEL-POSTRTG; }}
    chain FLANNEL-POSTRTG {{
        meta mark & 0x4000 == 0x4000 return
        {ip} saddr {node} {ip} daddr {pods} return
        {ip} saddr {pods} {ip} daddr {node} return
        {ip} saddr != {pods} {ip} daddr {node} return
        {ip} saddr {pods} {ip} daddr != {multicast} masquerade fully-random
        {ip} saddr != {pods} {ip} daddr {pods} masquerade fully-random
    }}
}}
"""


class Witness:
    """A backend on port 6443 that tells whom it sees."""

    def __init__(self, host):
        self._socket = socket.create_server(
            (host, 6443), family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::")
        self._socket.settimeout(PATIENCE)

    def sees(self, client):
        """Passes over apilb's own trials, which say nothing."""
        client.send(b"?")
        while True:
            accepted, (host, *_) = self._socket.accept()
            with Peer(accepted) as server:
                try:
                    if server.read(1) != b"?":
                        continue
                except ConnectionResetError:
                    continue
                server.send(b"x" * 100_000)
                assert len(client.read(100_000)) == 100_000
                return host.removeprefix("::ffff:")

    def close(self):
        self._socket.close()


@pytest.fixture
def call(namespace, own):
    """call(host) connects from the other machine."""
    machine = own(Lan(namespace)).add_machine(2)

    def call(host=HERE, port=443):
        with machine.entered():
            return own(connect(join(host, port)))
    return call


def add_routes(backend):
    run(APILB, *FLAGS, f"--backends={backend}", "--add-routes")


def refusal(backend, prefix=()):
    result = run(*prefix, APILB, *FLAGS, f"--backends={backend}", "--control-socket=", check=False)
    assert result.returncode == 1, result.stderr
    return result.stderr


def warnings(apilb):
    return [each["message"] for each in apilb.status()["warnings"]
            if each["kind"] == "not_transparent"]


@pytest.mark.parametrize("backend", [HERE, "127.0.0.1", HERE_V6])
def test_a_backend_on_all_addresses_sees_both_families(namespace, call, engine, start_apilb, own,
                                                       backend):
    namespace.run("nft", KUBELET)
    witness = own(Witness("::"))
    for _ in range(2):
        add_routes(backend)
    apilb = start_apilb(*FLAGS, backends=[backend])
    assert [witness.sees(call(host)) for host in (HERE, HERE_V6)] == [CLIENT, CLIENT_V6]
    apilb.ctl("reload")
    assert witness.sees(call()) == CLIENT
    assert [witness.sees(call(host, 6443)) for host in (HERE, HERE_V6)] == [CLIENT, CLIENT_V6]
    assert witness.sees(own(connect("127.0.0.1:443"))) == "127.0.0.1"
    assert warnings(apilb) == []


@pytest.mark.parametrize("listens_on, backend, seen", [
    ("0.0.0.0", HERE, [CLIENT, HERE]), ("127.0.0.1", "127.0.0.1", [CLIENT, "127.0.0.1"]),
    ("::1", "::1", ["::1", CLIENT_V6])])
def test_a_client_of_the_other_family_has_apilbs_address(call, start_apilb, own, listens_on,
                                                         backend, seen):
    witness = own(Witness(listens_on))
    add_routes(backend)
    start_apilb(*FLAGS, backends=[backend])
    assert [witness.sees(call(host)) for host in (HERE, HERE_V6)] == seen


def test_another_program_on_the_port_of_the_other_family_gets_nobody(call, start_apilb, own):
    witness, stranger = own(Witness("0.0.0.0")), own(TcpBackend("::", 6443))
    add_routes(HERE)
    start_apilb(*FLAGS, backends=[HERE])
    assert witness.sees(call(HERE_V6)) == HERE
    assert stranger.silent_for(0)


def test_the_address_of_a_proxy_header_is_the_one_that_is_seen(call, engine, start_apilb, own):
    witness = own(Witness("::"))
    add_routes(HERE)
    start_apilb(*FLAGS, f"--accept-proxy={CLIENT}", backends=[HERE])
    for named, seen in [("203.0.113.9", "203.0.113.9"), ("2001:db8::9", "2001:db8::9"),
                        ("fe80::9", HERE)]:
        client = call()
        client.send(version_2(join(named, 1), join(named, 2)))
        assert witness.sees(client) == seen


@pytest.mark.parametrize("backend, listens_on", [(HERE, "0.0.0.0"), ("127.0.0.1", "127.0.0.1")])
def test_a_backend_may_start_later(call, start_apilb, own, backend, listens_on):
    add_routes(backend)
    apilb = start_apilb(*FLAGS, backends=[backend])
    assert own(Witness(listens_on)).sees(call()) == CLIENT
    assert warnings(apilb) == []


def test_the_start_says_what_is_missing(namespace, call, own):
    needs.require("setpriv")
    assert "routes that bring back the replies" in refusal(HERE)
    without_rights = ["setpriv", "--bounding-set=-net_raw,-net_admin"]
    denied = run(*without_rights, APILB, "--add-routes", check=False)
    assert denied.returncode == 1 and "CAP_NET_ADMIN" in denied.stderr
    add_routes(HERE)
    assert "needs CAP_NET_RAW" in refusal(HERE, without_rights)

    own(Witness(HERE))
    assert "listens on that address alone" in refusal(HERE)
    own(Witness("127.0.0.1"))
    assert "'from 127.0.0.1 iif lo ipproto tcp sport 6443 lookup 6443'" in refusal("127.0.0.1")
    namespace.run("ip", "rule", "delete", "table", "6443")
    assert "'from 169.254.64.43 iif lo lookup 6443' is missing" in refusal(HERE)


def test_lost_routes_are_a_warning_and_fail_no_later_client(namespace, call, start_apilb, own):
    witness = own(Witness("0.0.0.0"))
    add_routes(HERE)
    apilb = start_apilb(*FLAGS, backends=[HERE])
    namespace.run("ip", "rule", "delete", "table", "6443")
    assert "do not come back" in wait_until(lambda: warnings(apilb))[0]
    assert witness.sees(call()) == HERE
    assert "do not come back" in apilb.ctl("reload", check=False).stderr

    add_routes(HERE)
    wait_until(lambda: not warnings(apilb))
    assert witness.sees(call()) == CLIENT


def test_with_no_backend_on_this_host_it_warns(call, start_apilb):
    assert "no backend is on this host" in warnings(start_apilb(*FLAGS, backends=[CLIENT]))[0]


@pytest.mark.parametrize("pod, rules", [
    ("10.244.1.7", FLANNEL.format(ip="ip", pods="10.244.0.0/16", node="10.244.0.0/24",
                                  multicast="224.0.0.0/4")),
    ("fd00:10:1::7", FLANNEL.format(ip="ip6", pods="fd00:10::/32", node="fd00:10::/64",
                                    multicast="ff00::/8"))], ids=["ipv4", "ipv6"])
def test_a_pod_keeps_its_address_under_flannel_or_apilb_warns(namespace, call, start_apilb, own,
                                                              tmp_path, pod, rules):
    def from_pod():
        client = call()
        client.send(version_2(join(pod, 1), join(pod, 2)))
        return client

    (tmp_path / "rules").write_text(rules)
    namespace.run("nft", "-f", tmp_path / "rules")
    witness = own(Witness("::"))
    add_routes(HERE)
    apilb = start_apilb(*FLAGS, f"--accept-proxy={CLIENT}", backends=[HERE])
    assert witness.sees(from_pod()) == pod
    assert warnings(apilb) == []

    namespace.run("nft", "delete table ip apilb; delete table ip6 apilb")
    assert witness.sees(from_pod()) != pod
    lasting = from_pod()
    lasting.send(b"!")
    assert f"a NAT rule rewrites {pod}" in wait_until(lambda: warnings(apilb))[0]
    add_routes(HERE)
    assert witness.sees(from_pod()) == pod
