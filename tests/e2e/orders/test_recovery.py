"""Getting back to normal: rebalancing, dropped backends, moving addresses and restarts."""

import contextlib
import json

import pytest

from e2e.control import Conversations, warnings
from rig.address import join
from rig.certificates import authority
from rig.client import get
from rig.load import Load
from rig.tcp import TcpBackend
from rig.wait import holds_for, wait_until

QUICK = ("--check-interval=50ms", "--slow-start=0")


def test_auto_rebalance_evens_out_once(start_apilb, own):
    first, second = own(TcpBackend()), own(TcpBackend())
    apilb = start_apilb("--check=none", "--auto-rebalance=200ms", backends=[first])
    conversations = own(Conversations(apilb.address, 12, first))
    apilb.ctl("add", second.address)
    apilb.wait_backend(first, connections=6)
    # The closed clients have not come back, which must not cost the others their connections.
    holds_for(1, lambda: conversations.working() == 6)
    own(Conversations(apilb.address, 6, second))
    wait_until(lambda: not warnings(apilb))


def test_auto_rebalance_needs_least_connections(start_apilb):
    apilb = start_apilb("--auto-rebalance=1m", "--balance=round-robin", wait=False)
    assert apilb.wait() == 2 and "least-conn" in apilb.log


def test_fail_back_empties_the_standby(start_apilb, own):
    best, standby = own(TcpBackend()), own(TcpBackend())
    apilb = start_apilb("--check=none")
    apilb.ctl("add", standby.address, "--priority=1")
    conversations = own(Conversations(apilb.address, 3, standby))
    apilb.ctl("add", best.address)
    assert apilb.api("POST", "/v1/rebalance?fail-back=false") == {"closing": 0}
    assert "closing 3 " in apilb.ctl("rebalance", "--fail-back", "--over=100ms", "--wait").stdout
    assert conversations.working() == 0
    own(Conversations(apilb.address, 3, best))


def test_dropped_backend_serves_when_the_seed_is_gone(start_apilb, start_stand_in, tmp_path):
    seed, dropped = start_stand_in(), start_stand_in()
    state = tmp_path / "state.json"
    state.write_text(json.dumps({"format": 1, "added": [], "removed": [], "excluded": [],
                                 "drained": [], "discovered": [], "dropped": [dropped.address]}))
    apilb = start_apilb(*QUICK, "--discover", f"--check-ca={authority().cert}",
                        f"--state-file={state}", backends=[seed])
    apilb.wait_ready()
    apilb.ctl("reload")
    assert list(apilb.backends()) == [seed.address]
    seed.kill()
    apilb.wait_backend(dropped, health="ready", source="discovery")
    assert get(apilb.address).server == dropped.name


@pytest.mark.parametrize("host, arrival", [
    ("192.0.2.9", "address {} 192.0.2.9/32 dev lo"),
    ("192.0.2.9", "route {} local 192.0.2.0/24 dev lo"),
    ("2001:db8::9", "address {} 2001:db8::9/128 dev lo nodad"),
    ("2001:db8::9", "route {} local 2001:db8::/64 dev lo"),
])
def test_virtual_ip_is_no_backend_while_it_is_here(namespace, start_stand_in, start_apilb, host,
                                                   arrival):
    real, virtual = start_stand_in(), join(host, 443)
    # Without probes the virtual IP stays ready, as it does while another host answers there.
    apilb = start_apilb("--check=none", listen=":443", backends=[real, virtual])
    apilb.ctl("reload")
    with contextlib.closing(Load("127.0.0.1:443")) as load:
        wait_until(lambda: load.visits)
        namespace.run("ip", *arrival.format("add").split())
        # Asking apilb would wake it, and it must notice by itself, well before its 5 s sleep ends.
        wait_until(lambda: "backend_is_own_address" in apilb.log, timeout=4)
    wait_until(lambda: apilb.connections() == 0, "looped connections to end")
    assert list(apilb.backends()) == [real.address]
    assert virtual in warnings(apilb)["own_address"]
    assert get(virtual).server == real.name

    namespace.run("ip", *arrival.format("delete").split())
    apilb.wait_backend(virtual, intent="active")
    assert "own_address" not in warnings(apilb)


def test_wait_restarted_is_not_fooled_by_the_old_process(start_apilb, start_stand_in):
    plane, other = start_stand_in(), start_stand_in()
    apilb = start_apilb(*QUICK, backends=[plane, other])
    apilb.wait_ready()

    def look():
        return apilb.ctl("wait", plane.address, "--restarted", "--timeout=0", check=False)

    assert apilb.ctl("wait", "--restarted", check=False).returncode == 2
    assert look().returncode == 5
    apilb.ctl("drain", plane.address)
    assert look().returncode == 4 and "has not restarted" in look().stderr
    plane.kill()
    apilb.wait_backend(plane, health="refused")
    assert look().returncode == 4
    plane.start()
    apilb.wait_ready()
    apilb.ctl("reload")
    assert look().returncode == 0
