"""The flags of a virtual IP, its errors at the start, and what operators see and can order."""

import json
import re
import socket
import struct
import time
from pathlib import Path

import pytest

from e2e.control import warnings
from e2e.monitoring.test_metrics_page import PAGE, documented, served
from manual.test_openapi import Conformance
from rig import needs
from rig.apilb import APILB
from rig.certificates import authority
from rig.client import answers, get
from rig.process import run
from rig.wait import PATIENCE, wait_until

VIRTUAL = "--virtual-ip=192.0.2.10:7443"


@pytest.mark.parametrize("flags, remedy", [
    (["--virtual-ip=api.example.com"], "write 192.0.2.10:6443"),
    (["--virtual-ip=192.0.2.10/24"], "no prefix length"),
    (["--virtual-ip=192.0.2.10:0"], "is not IP[:PORT]"),
    (["--virtual-ip=2001:db8::10:6443"], "[2001:db8::10]:6443"),
    (["--virtual-ip=127.0.0.1"], "cannot be held"),
    (["--virtual-ip=224.0.0.18"], "cannot be held"),
    (["--virtual-ip=[fe80::1]"], "cannot be held"),
    (["--virtual-ip=192.0.2.10,192.0.2.11"], "at most one IPv4"),
    (["--discover-peers"], "needs --virtual-ip"),
    (["--virtual-ip-interface=eth0"], "needs --virtual-ip"),
    ([VIRTUAL, "--discover-peers"], "--discover-peers needs verified backends"),
    ([VIRTUAL, "--virtual-ip-interface=a/b"], "'ip link' lists them"),
    ([VIRTUAL, "--virtual-ip-peers=192.0.2.11:6443"], "without a port"),
    ([VIRTUAL, "--virtual-ip-peers=192.0.2.10"], "is the virtual IP"),
    ([VIRTUAL, "--virtual-ip-peers=2001:db8::11"], "in that family"),
    ([VIRTUAL, "--backends=192.0.2.10"], "is the virtual IP"),
    ([VIRTUAL, "--source-addresses=192.0.2.10"], "is the virtual IP"),
    ([VIRTUAL, "--listen=:7443"], "give --virtual-ip no port"),
    ([VIRTUAL, "--listen=virtual=:443"], "choose another name"),
    ([VIRTUAL, "--temporary"], "leave one out")])
def test_bad_flags_are_refused_with_the_remedy(flags, remedy):
    result = run(APILB, "--check-config", *flags, check=False)
    assert result.returncode == 2 and remedy in result.stderr


def test_what_the_machine_lacks_is_an_error_with_the_remedy(make_group):
    needs.require("setpriv")
    group = make_group()
    machine, = group.add(11)

    def error(*flags, without=None):
        prefix = ["setpriv", f"--bounding-set=-{without}"] if without else []
        apilb = machine.start_apilb(*group.flags[1:], *flags, prefix=prefix, wait=False)
        assert apilb.wait() == 1
        return apilb.log

    assert "CAP_NET_ADMIN" in error(group.flags[0], without="net_admin")
    assert "CAP_NET_RAW" in error(group.flags[0], without="net_raw")
    assert "no interface 'eth7'" in error(group.flags[0], "--virtual-ip-interface=eth7")
    assert "not an Ethernet link" in error(group.flags[0], "--virtual-ip-interface=lo")
    assert "name the interface with --virtual-ip-interface" in error(VIRTUAL)
    assert group.holders == []


@pytest.mark.slow
def test_a_second_apilb_for_the_address_on_one_machine_is_refused(make_group):
    group = make_group()
    machine, = group.start([11])
    machine.apilb.ctl("reload")
    second = machine.start_apilb(f"--virtual-ip={group.ip}:8443", wait=False)
    assert second.wait() == 1 and "another apilb on this machine" in second.log
    assert get(group.address).status == 200


def test_without_the_flag_nothing_is_started_or_shown(start_apilb):
    apilb = start_apilb()
    threads = [path.read_text() for path in Path(f"/proc/{apilb.pid}/task").glob("*/comm")]
    assert "apilb-control\n" in threads and "apilb-address\n" not in threads
    assert "virtual_ip" not in apilb.status()
    assert b"apilb_virtual_ip" not in apilb.request("GET", "/metrics").body
    result = apilb.ctl("virtual-ip", "release", check=False)
    assert result.returncode == 5 and "no --virtual-ip" in result.stderr


def test_status_metrics_and_release(make_group):
    group = make_group()
    holder, standby = group.start([11, 12])
    assert answers(group.address, 10).keys() == {"cp11", "cp12"}
    check = Conformance()
    status = check.expect(200, standby.apilb, "get", "/v1/status")
    assert [(each["name"], each["address"]) for each in status["frontends"]] == [
        ("virtual", group.address)]
    assert status["virtual_ip"] | {"since": ""} == {
        "addresses": [group.ip], "interface": "wire", "state": "standby", "holder": holder.ip,
        "peers": [{"address": holder.ip, "mac": holder.mac, "state": "holding", "admitted": True,
                   "can_serve": True}],
        "since": "", "reason": f"{holder.ip} holds the address", "takeovers": 0,
        "router_id": holder.status()["router_id"]}
    line = rf"virtual IP {group.ip} on wire: standby for \ds, held by {holder.ip}, 1 peer"
    table = standby.apilb.ctl("status").stdout
    assert table.startswith("OK") and re.search(line, table)
    assert re.search(line, standby.apilb.request("GET", "/").body.decode())
    assert standby.apilb.ctl("readyz").stdout == "ok\n"

    metrics = served(holder.apilb.request("GET", "/metrics").body.decode())
    assert {each for each in metrics if "virtual_ip" in each[0]} == documented(
        PAGE.split("\n## A virtual IP\n")[1])
    assert [holder.apilb.metric("apilb_virtual_ip_state", address=group.ip, state=state)
            for state in ("holding", "standby", "blocked")] == [1, 0, 0]
    assert holder.apilb.metric("apilb_virtual_ip_peers") == 1

    refusal = holder.apilb.request("PUT", f"/v1/backends/{group.ip}:6443")
    assert refusal.status == 400 and "own frontend" in refusal.json()["error"]
    assert check.expect(200, standby.apilb, "post", "/v1/virtual-ip/release") == {"changed": False}
    assert holder.apilb.ctl("virtual-ip", "release").stdout == (
        f"released: {standby.ip} holds the virtual IP\n")
    assert standby.apilb.metric("apilb_virtual_ip_takeovers_total") == 1
    assert not group.shared


@pytest.mark.slow
def test_a_reload_adds_the_address_but_does_not_take_a_held_one_away(make_group, tmp_path):
    group = make_group()
    machine, = group.add(11)
    machine.start_apiserver()
    config = tmp_path / "apilb.yaml"

    def configure(**keys):
        config.write_text(json.dumps({"backends": [machine.backend], **keys}))

    configure(listen=[])
    apilb = machine.start_apilb(f"--config={config}")
    configure(virtual_ip=[group.address])
    apilb.ctl("reload")
    group.served_at()
    for keys in ({"listen": []}, {"virtual_ip": ["10.2.0.101:7443"]}):
        configure(**keys)
        assert "virtual-ip release" in apilb.ctl("reload", check=False).stderr
    assert get(group.address).status == 200 and machine.status()["takeovers"] == 1


@pytest.mark.slow
def test_it_holds_before_its_ca_and_apiserver_exist(make_group, tmp_path):
    group = make_group()
    ca = tmp_path / "ca.crt"
    group.flags[2:] = [f"--check-ca={ca}", "--late-credentials"]
    first, second = group.add(11, 12)
    first.start_apilb()
    first.wait_status(state="holding")
    second.start_apiserver()
    second.start_apilb()
    wait_until(lambda: first.status()["peers"])
    assert first.admitted() == []
    ca.write_bytes(authority().cert.read_bytes())
    first.apilb.wait_backend(second.backend, health="ready", timeout=10)
    assert get(group.address).server == "cp12"


@pytest.mark.slow
def test_an_interface_that_goes_and_comes_back_is_used_again(group):
    holder, standby = group.start([11, 12])
    holder.namespace.run("ip", "link", "delete", "wire")
    standby.wait_status(state="holding")
    assert "cannot hold" in wait_until(lambda: warnings(holder.apilb).get("virtual_ip_failing"))
    holder.apilb.ctl("reload")
    hub = group.lan.hub
    hub.run("ip", "link", "add", "again", "up", "master", "wire", "type", "veth", "peer", "name",
            "wire", "netns", holder.namespace.path)
    holder.namespace.run("ip", "link", "set", "wire", "up")
    holder.namespace.run("ip", "address", "add", "dev", "wire", *(
        [f"{holder.ip}/64", "nodad"] if group.version == 6 else [f"{holder.ip}/24"]))
    holder.wait_status(state="standby", holder=standby.ip)
    standby.apilb.stop()
    holder.wait_status(state="holding")
    group.served_at()


@pytest.mark.slow
def test_a_new_link_local_address_is_advertised_from_without_reopening_the_sockets(make_group, own):
    """A socket that is closed loses the news of clients that waits in it."""
    group = make_group(6)
    holder, = group.start([11])
    listener = own(socket.socket(socket.AF_INET6, socket.SOCK_RAW, 112))
    listener.settimeout(PATIENCE)
    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP,
                        socket.inet_pton(socket.AF_INET6, "ff02::12")
                        + struct.pack("I", socket.if_nametoindex("wire")))

    def inodes():
        return re.findall(r"ino:\d+", holder.namespace.run("ss", "-uane"))

    before = inodes()
    holder.namespace.run("ip", "-6", "address", "flush", "dev", "wire", "scope", "link")
    holder.namespace.run("ip", "address", "add", "fe80::77/64", "dev", "wire", "nodad")
    wait_until(lambda: listener.recvfrom(1500)[1][0].startswith("fe80::77"), "the new source")
    assert len(before) == 2 and inodes() == before


@pytest.mark.slow
def test_renewing_the_address_costs_nothing_for_each_pool(group, tmp_path):
    config = tmp_path / "apilb.yaml"
    # With prefer-local, a pool reviews its backends whenever this machine's addresses change.
    pool = {"check": "none", "prefer-local": True, "backends": [f"192.0.2.{i}" for i in range(9)]}
    config.write_text(json.dumps({"pools": {f"p{i}": pool for i in range(200)}}))
    group.flags.append(f"--config={config}")
    holder, standby = group.start([11, 12])

    def cpu_seconds():
        return [machine.apilb.cpu_seconds() for machine in (holder, standby)]

    time.sleep(1)  # Each reviews its pools once after the address has appeared.
    before = cpu_seconds()
    time.sleep(5)  # Each pool is due once in this time.
    of_holder, of_standby = (after - earlier for after, earlier in zip(cpu_seconds(), before))
    assert of_holder < 2 * of_standby + 0.1
