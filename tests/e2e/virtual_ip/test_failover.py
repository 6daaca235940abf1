"""What befalls the holder of a virtual IP, and how soon its clients are served and freed."""

import contextlib
import signal
import time

import pytest

from e2e.control import warnings
from e2e.virtual_ip.group import BACKEND_PORT, VIRTUAL
from rig.certificates import Authority, authority
from rig.client import Client, get
from rig.lan import hosts_of
from rig.load import Load
from rig.stand_in import NO_ETCD
from rig.wait import holds_for, wait_until
from rig.watch import Watch, watch_each

slow = pytest.mark.slow
VRRP = "meta l4proto 112"
HELLOS = "udp dport 9644-9652"


def open_watches(group, own):
    watches = [own(Watch(group.address)) for _ in range(3)]
    time.sleep(0.2)  # The holder tells its peers of new clients within this time.
    return watches


def freed_at(watches):
    wait_until(lambda: all(watch.ended for watch in watches), lambda: f"the end of {watches}")
    return max(watch.ended for watch in watches)


@pytest.mark.parametrize("fault, served, freed", [
    pytest.param(lambda holder: holder.power_off(), 1, 2, id="power_off"),
    pytest.param(lambda holder: holder.set_carrier(False), 1, 2, id="link", marks=slow),
    pytest.param(lambda holder: holder.apilb.kill(), 4, 5, id="kill", marks=slow),
    pytest.param(lambda holder: holder.apilb.freeze(), 4, 5, id="freeze", marks=slow)])
def test_a_peer_replaces_a_lost_holder(group, own, fault, served, freed):
    holder, *others = group.start()
    watches = open_watches(group, own)
    fault(holder)
    began = time.monotonic()
    wait_until(lambda: group.holders[-1] in others, "a peer to take the address")
    assert group.served_at() - began < served
    assert freed_at(watches) - began < freed
    assert group.holders == [holder, group.settle(others)[0]]


def release(holder):
    holder.apilb.api("POST", "/v1/virtual-ip/release")


def replace_image(holder):
    holder.apilb.stop()
    holder.start_apilb()


@pytest.mark.parametrize("order", [
    pytest.param(lambda holder: holder.apilb.stop(), id="sigterm"),
    pytest.param(replace_image, id="new_image", marks=slow),
    pytest.param(release, id="release", marks=slow)])
def test_no_new_client_fails_in_a_planned_move(group, own, order):
    group.flags.append("--shutdown-grace=10s")
    holder, *others = group.start()
    watches = open_watches(group, own)
    with contextlib.closing(Load(group.address)) as load:
        wait_until(lambda: len(load.visits) > 10)
        began = time.monotonic()
        order(holder)
        assert freed_at(watches) - began < 1
        wait_until(lambda: sum(visit.began > began + 1.2 for visit in load.visits) > 10)
    assert load.failed() == []
    assert group.holders == [holder, group.settle(others)[0]]


@slow
@pytest.mark.parametrize("verdict", ["drop", "reject"])
def test_a_holder_that_alone_reaches_no_apiserver_hands_over(group, own, verdict):
    holder, *others, replaced = group.start([11, 12, 13, 14])
    # A machine that has left the cluster must not count as an apiserver that might be reached.
    replaced.power_off()
    wait_until(lambda: replaced.backend not in holder.apilb.backends(), "it to be dropped")
    watches = open_watches(group, own)
    wait_until(lambda: all(peer["can_serve"] for peer in holder.status()["peers"]))
    holder.namespace.run("nft", "add table inet out; add chain inet out output "
                         "{ type filter hook output priority 0; }; "
                         f"add rule inet out output tcp dport {BACKEND_PORT} {verdict}")
    began = time.monotonic()
    wait_until(lambda: group.holders[-1] in others, "a peer to take the address")
    assert group.served_at() - began < 8
    assert freed_at(watches) - began < 9
    holder.wait_status(state="standby", holder=group.holders[-1].ip)
    holder.namespace.run("nft", "delete table inet out")
    holds_for(5, lambda: len(group.holders) == 2, "the address staying with the peer")


def kill_its_apiserver(group, holder, others):
    holder.apiserver.kill()
    time.sleep(7)


def stall_etcd(group, holder, others):
    for failing in (NO_ETCD, []):
        for machine in (holder, *others):
            machine.apiserver.set(failing=failing, readyz_delay=2 if failing else 0)
        time.sleep(8 if failing else 4)


def stale_ca(group, holder, others):
    group.ca_file.write_bytes(Authority("another").cert.read_bytes())
    wait_until(lambda: "ca_mismatch" in warnings(holder.apilb), "the warning")
    time.sleep(5)
    assert len(holder.admitted()) == 2


def reload(group, holder, others):
    before = holder.status()
    for machine in (holder, others[0], holder):
        machine.apilb.ctl("reload")
    assert holder.status() | {"reason": ""} == before | {"reason": ""}
    time.sleep(3.5)  # Longer than the address lasts unless it is renewed.


def stall(group, holder, others):
    for _ in range(2):
        holder.apilb.freeze()
        time.sleep(2)
        holder.apilb.thaw()
        time.sleep(0.7)


def filter_vrrp(group, holder, others):
    for machine in group.machines:
        machine.filter(VRRP)
    for machine in others:
        message = wait_until(lambda: warnings(machine.apilb).get("virtual_ip_degraded"))
        assert "protocol 112" in message and holder.ip in message
        assert machine.status()["state"] == "standby"


def filter_hellos(group, holder, others):
    for machine in group.machines:
        machine.filter(HELLOS)
    for machine in others:
        assert "UDP ports" in wait_until(lambda: warnings(machine.apilb).get("virtual_ip_degraded"))


def filter_both(group, holder, others):
    for machine in group.machines:
        machine.filter(VRRP, HELLOS)
    for machine in others:
        machine.wait_status(state="blocked")
        assert holder.mac in warnings(machine.apilb)["virtual_ip_blocked"]


def return_a_peer(group, holder, others):
    others[0].apilb.kill()
    others[0].start_apilb()
    others[1].set_carrier(False)
    others[1].wait_status(reason="wire has no carrier; look at its link")
    time.sleep(1)
    others[1].set_carrier(True)
    time.sleep(4)
    group.settle(group.machines)


def lose_packets(group, holder, others):
    for _ in range(5):
        holder.cut_off()
        time.sleep(0.3)
        holder.reconnect()
        time.sleep(0.73)


@slow
@pytest.mark.parametrize("fault", [kill_its_apiserver, stall_etcd, stale_ca, reload, stall,
                                   filter_vrrp, filter_hellos, filter_both, return_a_peer,
                                   lose_packets])
def test_the_address_stays(group, own, tmp_path, fault):
    group.ca_file = tmp_path / "ca.crt"
    group.ca_file.write_bytes(authority().cert.read_bytes())
    group.flags[-1] = f"--check-ca={group.ca_file}"
    holder, *others = group.start()
    # The other machines' apiservers get the connections that must last.
    watches = [own(watch) for watch in watch_each(group.address, ["cp11", "cp12", "cp13"], 1)]
    kept = [watch for watch in watches if watch.server != holder.apiserver.name]
    fault(group, holder, others)
    assert get(group.address).status == 200
    assert group.holders == [holder] and holder.status()["takeovers"] == 1
    assert [watch.ended for watch in kept] == [None, None]


def test_a_deleted_address_comes_back_and_a_reload_keeps_it(group, own):
    holder, standby = group.start([11, 12])
    client = own(Client(group.address))
    holder.change_address("delete")
    began = time.monotonic()
    assert group.served_at() - began < 1
    assert client.get().status == 200

    before = holder.status()
    holder.apilb.ctl("reload")
    assert holder.status() | {"reason": ""} == before | {"reason": ""}
    assert client.get().status == 200 and get(group.address).status == 200
    assert set(group.holders) == {holder} and standby.status()["takeovers"] == 0


@slow
def test_a_thawed_holder_leaves_the_address_to_its_successor(group, own):
    holder, standby = group.start([11, 12])
    open_watches(group, own)
    holder.apilb.freeze()
    standby.wait_status(state="holding")
    client = own(Client(group.address))
    holder.apilb.thaw()
    holder.wait_status(state="standby", holder=standby.ip)
    wait_until(lambda: holder.apilb.connections() == 0, "its dead connections to be closed")
    assert client.get().status == 200 and group.holders == [holder, standby]


@slow
def test_a_lone_instance_takes_the_address_again_after_a_long_freeze(group, own):
    holder, = group.start([11])
    client = own(Client(group.address))
    holder.apilb.freeze()
    wait_until(lambda: not holder.has(group.ip), "the address to expire", timeout=4)
    holder.apilb.thaw()
    group.served_at()
    assert client.get().status == 200


@slow
@pytest.mark.parametrize("filters", [[VRRP], [HELLOS], [VRRP, HELLOS]],
                         ids=["vrrp", "hellos", "both"])
def test_failover_needs_neither_vrrp_nor_hellos(group, filters):
    holder, *others = group.start()
    for machine in group.machines:
        machine.filter(*filters)
    time.sleep(1)
    holder.power_off()
    began = time.monotonic()
    assert group.served_at() - began < 1
    wait_until(lambda: len(group.holders) == 2, "the new holder to be seen")


@slow
def test_a_move_leaves_the_connections_to_other_addresses_alone(group, own):
    group.flags[0:1] = [f"--virtual-ip={group.ip}", "--listen=:7443"]
    holder, standby = group.start([11, 12])
    own_address = group.address.replace(group.ip, holder.ip)
    direct, moved = own(Watch(own_address)), own(Watch(group.address))
    with contextlib.closing(Load(own_address)) as load:
        assert standby.ip in holder.apilb.ctl("virtual-ip", "release").stdout
    freed_at([moved])
    assert direct.ended is None and load.failed() == []
    assert max(visit.ended - visit.began for visit in load.visits) < 1  # No SYN was dropped.
    assert holder.apilb.metric("apilb_frontend_closes_total", reason="address_moved") == 1
    # The former holder takes clients again when the address returns.
    standby.apilb.signal(signal.SIGTERM)
    assert standby.apilb.wait() == 0
    holder.wait_status(state="holding")
    assert get(group.address).status == 200


@slow
def test_addresses_of_both_families_move_together(make_group):
    group = make_group()
    v4, v6 = hosts_of(VIRTUAL)
    group.flags[0] = f"--virtual-ip=[{v6}]:7443,{v4}:7443"
    holder, standby = group.start([11, 12])
    assert holder.status()["addresses"] == [v4, v6]
    assert [(each["name"], each["address"]) for each in holder.apilb.status()["frontends"]] == [
        ("virtual", f"{v4}:7443,[{v6}]:7443")]
    for now_holds, other in [(holder, standby), (standby, holder)]:
        assert get(f"{v4}:7443").status == get(f"[{v6}]:7443").status == 200
        assert now_holds.has(v4) and now_holds.has(v6) and not other.has(v4) and not other.has(v6)
        now_holds.apilb.ctl("virtual-ip", "release")
