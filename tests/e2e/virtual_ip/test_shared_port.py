"""A virtual IP on the port on which the machines' apiservers listen for every address."""

import contextlib
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.control import warnings
from e2e.virtual_ip.group import BACKEND_PORT
from e2e.virtual_ip.shared_port import FEWEST, SharedPort
from rig.address import split
from rig.client import Client, get
from rig.load import Load
from rig.stand_in import StandIn
from rig.wait import PATIENCE, wait_until

slow = pytest.mark.slow
# The calls that open netlink sockets of these two protocols.
SOCK_DIAG, NETFILTER = "socket:0=16:2=4", "socket:0=16:2=12"


def accepted(machine):
    return machine.apilb.metric("apilb_frontend_connections_total", frontend="virtual")


def guards(machine):
    return machine.namespace.run("nft", "list", "tables").count("apilb_")


def test_the_apiserver_starts_later_and_reloads_send_it_no_client(group, own):
    port = SharedPort(group)
    holder, = group.add(11)
    port.start_apilb(holder)
    holder.wait_status(state="holding")
    port.start_apiserver(holder)
    group.settle([holder])
    assert holder.apilb.frontend("virtual") == group.address
    assert get(holder.backend).status == 200 and accepted(holder) == 0
    kept = own(Client(group.address))
    descriptors = holder.apilb.descriptors()
    dialled = 1
    with ThreadPoolExecutor(1) as operator:
        reloads = operator.submit(lambda: [holder.apilb.ctl("reload") for _ in range(4)])
        while not reloads.done():  # Often enough to fall into the moment of an exec.
            socket.create_connection(split(group.address), PATIENCE).close()
            dialled += 1
            time.sleep(0.002)
        reloads.result()
    wait_until(lambda: accepted(holder) == dialled, "apilb to accept every client")
    assert kept.get().status == 200
    wait_until(lambda: holder.apilb.descriptors() <= descriptors, "the old links to be closed")
    assert guards(holder) == 1 and "virtual_ip_degraded" not in warnings(holder.apilb)
    holder.apilb.stop()
    assert guards(holder) == 0 and not holder.has(group.ip)


@slow
def test_no_new_client_fails_or_bypasses_apilb_in_a_planned_move(group):
    holder, standby = SharedPort(group).start(11, 12)
    with contextlib.closing(Load(group.address, rate=30)) as load:
        for machine in (holder, standby):
            seen = len(load.visits)
            wait_until(lambda: len(load.visits) > seen + 45)
            machine.apilb.ctl("virtual-ip", "release")
    assert load.failed() == []
    assert accepted(holder) + accepted(standby) == len(load.visits)


@slow
def test_a_blocked_instance_takes_no_connection(group):
    port = SharedPort(group)
    machine, = group.add(11)
    machine.change_address("add")
    port.start_apiserver(machine)
    port.start_apilb(machine)
    machine.wait_status(state="blocked")
    assert get(group.address).status == 200 and accepted(machine) == 0

    machine.change_address("delete")
    machine.wait_status(state="holding")
    assert get(group.address).status == 200 and accepted(machine) == 1

    machine.change_address("add", "lo")
    machine.wait_status(state="blocked")
    wait_until(lambda: guards(machine) == 0)
    machine.change_address("add")
    assert get(group.address).status == 200 and accepted(machine) == 1


@slow
def test_a_restart_after_a_kill_takes_the_port_again(group):
    port = SharedPort(group)
    holder, = port.start(11)
    holder.apilb.kill()
    with pytest.raises(ConnectionRefusedError):
        get(group.address)
    port.start_apilb(holder)
    began = time.monotonic()
    assert group.served_at() - began < 1
    assert accepted(holder) > 0 and guards(holder) == 1 and group.holders == [holder]


@slow
def test_a_reload_may_begin_and_end_the_sharing(make_group):
    group = make_group()
    port = SharedPort(group)
    holder, = group.add(11)
    holder.start_apiserver()
    config = port.folder / "apilb.yaml"
    config.write_text(f"backends: ['{holder.backend}']")
    group.flags = [group.flags[0], f"--config={config}"]
    port.start_apilb(holder)
    holder.wait_status(state="holding")
    with holder.namespace.entered():
        other = group.enter_context(contextlib.closing(StandIn("other", holder.ip, 8443)))
    for backend, binds in ((other.address, True), (holder.backend, False)):
        config.write_text(f"backends: ['{backend}']")
        holder.apilb.ctl("reload")
        holder.apilb.wait_ready(backend)
        assert get(group.address).status == 200
        assert (group.address in holder.namespace.run("ss", "-ltn")) == binds


@pytest.mark.parametrize("missing", FEWEST)
def test_a_missing_capability_is_named(make_group, missing):
    port = SharedPort(make_group())
    machine, = port.group.add(11)
    port.start_apilb(machine, set(FEWEST) - {missing}, wait=False)
    assert machine.apilb.wait() != 0
    assert f"CAP_{missing.upper()}" in machine.apilb.log and "libbpf" not in machine.apilb.log


@pytest.mark.parametrize("lacking, remedy", [("bpf", "Linux 5.9"), (SOCK_DIAG, "tcp_diag")])
def test_a_missing_kernel_feature_is_named(make_group, lacking, remedy):
    port = SharedPort(make_group())
    machine, = port.group.add(11)
    port.start_apilb(machine, lacking=lacking, wait=False)
    assert machine.apilb.wait() != 0 and remedy in machine.apilb.log


@slow
def test_without_nftables_it_serves_and_warns(make_group):
    port = SharedPort(make_group())
    machine, = port.group.add(11)
    port.start_apiserver(machine)
    port.start_apilb(machine, lacking=NETFILTER)
    assert "nft_socket" in wait_until(lambda: warnings(machine.apilb).get("virtual_ip_degraded"))
    port.group.served_at()
    assert accepted(machine) > 0


@slow
def test_another_port_needs_no_bpf(make_group):
    group = make_group()
    port = SharedPort(group)
    group.address = group.address.replace(str(BACKEND_PORT), "7443")
    group.flags[0] = f"--virtual-ip={group.address}"
    machine, = group.add(11)
    port.start_apiserver(machine)
    port.start_apilb(machine, set(FEWEST) - {"bpf"})
    group.served_at()
    assert guards(machine) == 0
