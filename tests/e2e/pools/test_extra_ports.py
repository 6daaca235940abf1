"""More ports on the backends' machines, laid out as for RKE2, each test in its own namespace."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from e2e.control import warnings
from e2e.pooling import QUICK, RESET, Call, Greeter, pool, reached, spread, wait_closes, wait_in
from rig.certificates import authority
from rig.client import answers
from rig.installation import Installation
from rig.stand_in import STARTING, StandIn
from rig.wait import holds_for, wait_until
from rig.watch import Watch

pytestmark = pytest.mark.usefixtures("namespace")

API = "127.0.0.1:6443"
JOIN = "127.0.0.1:9345"
REMEDY = "19345:9345"
EVICTING = {"check_connect_timeout": "500ms", "evict_after": "500ms"}


class Machine(NamedTuple):
    """`apiserver` is a Greeter where the test needs no probes of it."""

    apiserver: StandIn | Greeter
    tunnel: Greeter

    @property
    def address(self):
        return self.apiserver.address


@pytest.fixture
def machine(namespace, start_stand_in, own):
    """machine(1) is m1 at 127.0.0.11, with a stand-in."""
    def start(number, **switches):
        name, host = f"m{number}", f"127.0.0.1{number}"
        return Machine(start_stand_in(name, host=host, port=6443, **switches),
                       own(Greeter(name, host, 9345)))
    return start


@pytest.fixture
def plain(namespace, own):
    """Three machines with Greeters on both ports."""
    return [Machine(*(own(Greeter(f"m{n}", f"127.0.0.1{n}", port)) for port in (6443, 9345)))
            for n in (1, 2, 3)]


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path, listen=API, extra_ports=[9345], **QUICK)


@pytest.fixture
def start(start_apilb, installed):
    """start(*machines, **settings) gives an apilb that has probed every port."""
    def start(*machines, **settings):
        installed.configure(backends=[each.address for each in machines], **settings)
        apilb = start_apilb(installed.flag, listen=None, binary=installed.binary)
        wait_until(lambda: all(
            port["health"] != "unknown"
            for each in apilb.backends().values() for port in [each, *each.get("extra_ports", [])]))
        return apilb
    return start


def tunnel_of(apilb, machine):
    [port] = apilb.backend(machine)["extra_ports"]
    return port


def wait_tunnel(apilb, machine, **fields):
    wait_until(lambda: fields.items() <= tunnel_of(apilb, machine).items(),
               lambda: f"{fields}; got {tunnel_of(apilb, machine)}")


def call_each(address, count, own):
    """An open Call to each of that many machines, by name."""
    calls = [own(Call(address)) for _ in range(count)]
    assert len({call.server for call in calls} - {RESET}) == count
    return {call.server: call for call in calls}


def test_each_port_leads_to_its_own_on_every_host(start_apilb, engine, own):
    for port in (6443, 9345, 8132):
        own(Greeter(str(port), "127.0.0.11", port))
    apilb = start_apilb("--check=none", "--extra-ports=9345,18132:8132", backends=["127.0.0.11"],
                        listen=f"{API},second=127.0.0.2:7443")
    expected = {"default": (API, "6443"), "second": ("127.0.0.2:7443", "6443"),
                "default+9345": (JOIN, "9345"), "second+9345": ("127.0.0.2:9345", "9345"),
                "default+18132": ("127.0.0.1:18132", "8132"),
                "second+18132": ("127.0.0.2:18132", "8132")}
    assert {each["name"]: (each["address"], reached(each["address"]))
            for each in apilb.status()["frontends"]} == expected


def test_a_joining_machine_gets_no_clients_while_another_is_ready(start, machine):
    first, joining = machine(1), machine(2, failing=STARTING)
    apilb = start(first, joining)
    apilb.wait_ready(first)
    apilb.wait_backend(joining, health="unready")
    wait_tunnel(apilb, joining, health="ready")
    assert spread(JOIN, 6) == {"m1": 6}

    joining.apiserver.set(failing=[])
    apilb.wait_ready()
    assert spread(JOIN, 6) == {"m1": 3, "m2": 3}


@pytest.mark.parametrize("anonymous", [True, False], ids=["ready", "unauthorized"])
@pytest.mark.parametrize("joiner_health", ["refused", "unready"])
def test_a_joining_machine_is_not_sent_to_itself_while_the_only_member_restarts(
        start, machine, own, anonymous, joiner_health):
    member, joiner = machine(1, anonymous=anonymous), machine(2, failing=STARTING)
    if joiner_health == "refused":
        joiner.apiserver.kill()
    apilb = start(member, joiner)
    apilb.wait_backend(member, health="ready" if anonymous else "unauthorized")
    apilb.wait_backend(joiner, health=joiner_health)

    member.apiserver.kill()
    apilb.wait_backend(member, health="refused")
    assert spread(JOIN, 2) == {"m1": 2}
    member.tunnel.close()
    assert reached(JOIN) == RESET  # Probes may not have seen it yet.
    wait_tunnel(apilb, member, health="refused")
    for _ in range(2):
        assert reached(JOIN) == RESET
        apilb.ctl("reload")
    apilb.ctl("drain", member.address, "--force")
    assert reached(JOIN) == RESET
    apilb.ctl("undrain", member.address)

    own(Greeter("back", member.apiserver.host, 9345))
    assert spread(JOIN, 2) == {"back": 2}
    # With the member gone for good, the other may found a cluster of its own.
    apilb.ctl("remove", member.address, "--force")
    assert reached(JOIN) == "m2"


def test_a_joining_machine_is_no_reason_to_evict_a_members_clients(namespace, start, machine, own):
    member, joiner = machine(1), machine(2, failing=STARTING)
    apilb = start(member, joiner, **EVICTING)
    apilb.wait_ready(member)
    tunnel = own(Call(JOIN))
    namespace.drop(member.tunnel.address)
    wait_tunnel(apilb, member, health="unreachable")
    holds_for(1.5, lambda: tunnel_of(apilb, member)["connections"] == 1)
    joiner.apiserver.set(failing=[])
    tunnel.wait_reset()


def test_the_first_of_several_machines_is_reached_before_any_has_an_apiserver(start, plain):
    for each in plain:
        each.apiserver.close()
    plain[0].tunnel.close()
    plain[2].tunnel.close()
    apilb = start(*plain, check="tcp")
    apilb.ctl("reload")
    assert spread(JOIN, 3) == {"m2": 3}


def test_the_first_machine_is_reached_before_it_has_an_apiserver(start, plain):
    plain[0].apiserver.close()
    apilb = start(plain[0], check="tcp")
    apilb.wait_backend(plain[0], health="refused")
    assert reached(JOIN) == "m1"


def test_clients_rotate_whatever_the_load_and_the_backends_limits(start, plain, own):
    apilb = start(*plain, check="none", backend_max_connections=1, connect_timeout="1s")
    calls = [own(Call(JOIN)) for _ in range(9)]
    assert [call.server for call in calls] == [call.server for call in calls[:3]] * 3
    for call in calls:
        if call.server == "m1":
            call.close()
    wait_tunnel(apilb, plain[0], connections=0)
    # Least connections would send them all to m1.
    call_each(JOIN, 3, own)
    # Nor do the tunnels use up the apiservers' room.
    call_each(API, 3, own)


def test_members_weights_and_priorities_are_the_pools(start, plain):
    apilb = start(plain[0], check="none")
    apilb.ctl("add", plain[1].address, "--weight=3")
    apilb.ctl("add", plain[2].address, "--priority=1")
    assert spread(JOIN, 8) == {"m1": 2, "m2": 6}
    apilb.ctl("set", plain[2].address)
    assert spread(JOIN, 3) == {"m3": 3}


def test_one_drain_covers_every_port_and_waits_for_them_all(start, plain, own):
    apilb = start(*plain[:2], check="none")
    tunnels = call_each(JOIN, 2, own)
    drained = plain[0].address
    # Its apiserver has no client, so only the tunnel can keep it waiting.
    assert apilb.ctl("drain", drained, "--wait", "--timeout=300ms", check=False).returncode == 4
    assert spread(JOIN, 4) == spread(API, 4) == {"m2": 4}
    assert tunnels["m1"].works()
    with ThreadPoolExecutor(1) as executor:
        waiting = executor.submit(apilb.ctl, "drain", drained, "--wait", "--timeout=20s")
        tunnels["m1"].close()
        waiting.result()
    apilb.ctl("undrain", drained)
    assert spread(JOIN, 4) == {"m1": 2, "m2": 2}


@pytest.mark.parametrize("command, reason", [(["drain", "--deadline=200ms", "--wait"], "drained"),
                                             (["remove", "--close"], "removed")],
                         ids=["drain", "remove"])
def test_one_order_closes_every_port(start, engine, plain, own, command, reason):
    apilb = start(*plain[:2], check="none")
    ports = [call_each(address, 2, own) for address in (API, JOIN)]
    apilb.ctl(*command, plain[0].address)
    for calls in ports:
        calls["m1"].wait_reset()
        assert calls["m2"].works()
    wait_closes(apilb, reason, 2)


def test_a_removed_machine_is_listed_while_its_tunnel_lasts(start, plain, own):
    apilb = start(*plain[:2], check="none")
    tunnel = call_each(JOIN, 2, own)["m1"]
    apilb.ctl("add", plain[2].address)
    added = next(call for call in call_each(JOIN, 3, own).values() if call.server == "m3")
    for gone in (plain[0], plain[2]):
        apilb.ctl("remove", gone.address)
        wait_tunnel(apilb, gone, intent="removed")
    assert tunnel.works() and added.works()
    assert spread(JOIN, 3) == {"m2": 3}

    apilb.ctl("remove", plain[2].address, "--close")
    added.wait_reset()
    wait_until(lambda: not apilb.backend(plain[2]), "the machine to be forgotten")
    assert tunnel.works()


def test_a_frozen_apiserver_is_evicted_and_the_tunnel_beside_it_lives(start, machine, own):
    machines = {"m1": machine(1), "m2": machine(2)}
    apilb = start(*machines.values(), **EVICTING)
    apilb.wait_ready()
    watch = own(Watch(API))
    tunnel = call_each(JOIN, 2, own)[watch.server]
    idle = call_each(JOIN, 2, own)[watch.server]
    machines[watch.server].apiserver.freeze()
    # The tunnel's bytes must not pass for signs of life of the apiserver.
    wait_until(lambda: tunnel.works() and watch.ended, "the watch to end beside a live tunnel")
    holds_for(0.3, tunnel.works)
    assert idle.works()
    wait_closes(apilb, "evicted", 1)
    assert watch.server not in spread(JOIN, 4)


@pytest.mark.parametrize("whole", [True, False], ids=["machine", "port alone"])
def test_what_vanishes_is_freed(namespace, start, plain, own, whole):
    apilb = start(*plain[:2], check="tcp", **EVICTING)
    clients, tunnels = (call_each(address, 2, own) for address in (API, JOIN))
    for server in plain[0] if whole else [plain[0].tunnel]:
        namespace.drop(server.address)
    tunnels["m1"].wait_reset()
    if whole:
        clients["m1"].wait_reset()
    else:
        assert clients["m1"].works()
    assert clients["m2"].works() and tunnels["m2"].works()
    wait_closes(apilb, "evicted", 1 + whole)


def test_a_client_moves_on_from_a_port_that_refuses(start, engine, plain):
    plain[0].tunnel.close()
    apilb = start(*plain[:2], check="none")
    assert spread(JOIN, 4) == {"m2": 4}
    assert apilb.metric("apilb_backend_failovers_total", backend=plain[0].tunnel.address) > 0


def test_a_port_that_refuses_comes_after_a_member_that_is_unready(start, machine, own):
    first, second = machine(1), machine(2)
    first.tunnel.close()
    apilb = start(first, second)
    apilb.wait_ready()
    second.apiserver.set(failing=STARTING)
    apilb.wait_backend(second, health="unready")
    wait_tunnel(apilb, first, address=first.tunnel.address, health="refused")
    assert spread(JOIN, 4) == {"m2": 4}
    assert apilb.metric("apilb_backend_attempts_total", backend=first.tunnel.address) == 0
    assert answers(API, 2) == {"m1": 2}

    own(Greeter("back", first.apiserver.host, 9345))
    wait_tunnel(apilb, first, health="ready")
    assert spread(JOIN, 4) == {"back": 4}


def test_the_status_shows_the_ports_and_readyz_ignores_them(start, plain):
    only = plain[0]
    apilb = start(only, check="tcp", max_connections=100)
    assert apilb.ctl("status").stdout.startswith("OK")
    only.apiserver.close()
    apilb.wait_backend(only, health="refused")
    assert tunnel_of(apilb, only)["health"] == "ready"
    assert apilb.request("GET", "/readyz").status == 503

    apilb.ctl("set", plain[1].address)
    plain[1].tunnel.close()
    apilb.wait_ready(plain[1])
    wait_tunnel(apilb, plain[1], health="refused")
    assert apilb.request("GET", "/readyz").status == 200
    lines = apilb.ctl("status").stdout.splitlines()
    assert lines[0].startswith("DEGRADED")
    assert any(line.startswith(plain[1].tunnel.address) and "refused" in line for line in lines)


@pytest.mark.parametrize("backend", ["127.0.0.1", "localhost"])
def test_it_does_not_start_on_the_port_of_a_backend_on_this_host(start_apilb, own, backend):
    flags = ("--check=none", "--listen=127.0.0.1:7443", f"--backends={backend}")
    refused = start_apilb(*flags, "--extra-ports=9345", wait=False)
    assert refused.wait() != 0 and REMEDY in refused.log, refused.log

    own(Greeter("local", port=9345))
    start_apilb(*flags, f"--extra-ports={REMEDY}")
    assert reached("127.0.0.1:19345") == "local"


@pytest.mark.parametrize("backend", ["127.0.0.1:6444", "localhost:6444"])
def test_no_order_or_reload_brings_a_backend_whose_port_it_has(start, installed, plain, backend):
    apilb = start(plain[0], check="none")
    installed.configure(backends=[plain[0].address, backend])
    for command in (["add", backend], ["set", backend], ["reload"]):
        result = apilb.ctl(*command, check=False)
        assert result.returncode != 0 and REMEDY in result.stderr, (command, result.stderr)
        assert list(apilb.backends()) == [plain[0].address]
    assert reached(JOIN) == "m1"


def test_a_discovered_backend_on_this_host_loses_only_that_port(start, machine, start_stand_in,
                                                                tmp_path):
    seed, local = machine(1), start_stand_in("local")
    state = tmp_path / "state.json"
    state.write_text(json.dumps({"format": 1, "added": [], "removed": [], "excluded": [],
                                 "drained": [], "discovered": [local.address]}))
    apilb = start(seed, discover=True, check_ca=str(authority().cert), state_file=str(state),
                  balance="round-robin")
    apilb.wait_ready(seed, local)
    assert REMEDY in warnings(apilb)["own_address"]
    assert answers(API, 4) == {"m1": 2, "local": 2}
    assert spread(JOIN, 4) == {"m1": 4}
    assert apilb.metric("apilb_frontend_connections_total", frontend="default+9345") == 4


def test_reloads_add_keep_and_drop_a_port_under_open_connections(start, engine, installed, plain,
                                                                 own):
    apilb = start(*plain[:2], check="tcp", extra_ports=[])
    client = own(Call(API))
    installed.configure(extra_ports=[9345])
    apilb.ctl("reload")
    for each in plain[:2]:
        wait_tunnel(apilb, each, health="ready")
    tunnels = call_each(JOIN, 2, own)
    apilb.ctl("reload")
    wait_tunnel(apilb, plain[0], connections=1, connections_total=1)

    installed.configure(extra_ports=[])
    for _ in range(2):
        apilb.ctl("reload")
        assert all(call.works() for call in [client, *tunnels.values()])
    with pytest.raises(ConnectionRefusedError):
        Call(JOIN)
    # Orders still reach what is left of the port.
    apilb.ctl("drain", plain[0].address, "--deadline=0", "--wait")
    tunnels["m1"].wait_reset()
    tunnels["m2"].close()
    wait_until(lambda: [each["name"] for each in apilb.status()["frontends"]] == ["default"])
    wait_until(lambda: "extra_ports" not in apilb.backend(plain[1]))


def test_a_drains_deadline_for_a_tunnel_outlasts_a_reload(start, plain, own):
    apilb = start(*plain[:2], check="none")
    tunnels = call_each(JOIN, 2, own)
    apilb.ctl("drain", plain[0].address, "--deadline=1s")
    apilb.ctl("reload")
    tunnels["m1"].wait_reset()
    assert tunnels["m2"].works()


def test_another_pools_ports_follow_that_pool_and_its_limit(start, plain, own):
    tenant = pool(*plain[1:], server_names=["a.test"], extra_ports=[REMEDY], max_connections=2)
    apilb = start(plain[0], check="none", pools={"a": tenant})
    tunnels = call_each("127.0.0.1:19345", 2, own)
    assert set(tunnels) == {"m2", "m3"}
    assert reached("127.0.0.1:19345") == RESET
    # Each port has the limit for itself, and an extra one is not routed by name.
    assert reached(API, "a.test") in tunnels
    assert reached(JOIN, "a.test") == "m1"

    apilb.ctl("--pool=a", "drain", plain[1].address, "--deadline=0", "--wait")
    tunnels["m2"].wait_reset()
    wait_in(apilb, "a", plain[2], intent="active")
    assert tunnels["m3"].works()
