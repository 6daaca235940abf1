"""A frozen backend's clients are freed in time, whatever the other pools do to the probes."""

import contextlib
import time

import pytest

from e2e.pooling import pool, pools, pools_warned
from rig.certificates import authority
from rig.installation import Installation
from rig.stalls import StallMeter
from rig.wait import wait_until
from rig.watch import watch_each


def probed(*backends, **settings):
    """A pool whose probes verify the backends, and show a client certificate."""
    cert, key = authority().client("probe")
    return pool(*backends, check="https", check_ca=str(authority().cert), check_cert=str(cert),
                check_key=str(key), **settings)


def addresses(server, number, count):
    """Addresses for one pool, at all of which a server on 0.0.0.0 answers."""
    return [f"127.{1 + number // 256}.{number % 256}.{host}:{server.port}" for host in range(count)]


@pytest.fixture
def start_beside(namespace, stand_ins, start_apilb, tmp_path):
    """Starts an apilb with the given pools, and last of all one that has the stand-ins."""
    def start(others):
        installed = Installation(tmp_path, max_connections=100, check="none", pools={
            **{name: {**each, "server-names": [f"{name}.test"]} for name, each in others.items()},
            "tenant": probed(*stand_ins, server_names=["client.endpoint.test"])})
        apilb = start_apilb(installed.flag, backends=stand_ins[1:], binary=installed.binary)
        wait_until(lambda: all(each["health"] == "ready" for each in
                               apilb.api("GET", "/v1/backends?pool=tenant")["backends"]),
                   "the first probes", timeout=90)
        return apilb
    return start


@contextlib.contextmanager
def frozen_and_freed_in_time(apilb, stand_ins, own):
    """Freezes a stand-in at the end of the block, and checks what becomes of the clients."""
    watches = [own(each) for each in watch_each(apilb.address, [s.name for s in stand_ins], 2)]
    doomed = [watch for watch in watches if watch.server == stand_ins[0].name]
    stalls = own(StallMeter())
    yield
    stand_ins[0].freeze()
    began = time.monotonic()
    wait_until(lambda: all(watch.ended for watch in doomed), "the eviction", timeout=40)
    waited = stalls.elapsed(began, max(watch.ended for watch in doomed))
    print(f"freed after {waited:.1f} s")
    assert waited <= 6
    assert [watch for watch in watches if watch.ended] == doomed


def test_after_a_reload_with_500_pools(start_beside, start_stand_in, stand_ins, own):
    server = start_stand_in(host="0.0.0.0")
    apilb = start_beside({f"p{n}": probed(*addresses(server, n, 3), check_interval="30s")
                          for n in range(500)})
    with frozen_and_freed_in_time(apilb, stand_ins, own):
        apilb.ctl("reload")


@pytest.mark.slow
def test_when_the_first_clients_come_while_500_pools_are_busy(start_beside, start_stand_in,
                                                              stand_ins, own):
    server = start_stand_in(host="0.0.0.0", alert=True)
    apilb = start_beside({f"p{n}": probed(*addresses(server, n, 8), check_interval="100ms")
                          for n in range(500)})
    with frozen_and_freed_in_time(apilb, stand_ins, own):
        pass


@pytest.mark.parametrize("fault", [{"keep_alive": False}, {"alert": True}], ids=str)
def test_beside_pools_whose_every_probe_needs_a_handshake(start_beside, start_stand_in, stand_ins,
                                                          own, fault):
    server = start_stand_in(host="0.0.0.0", **fault)
    apilb = start_beside({f"p{n}": probed(*addresses(server, n, 256), check_interval="100ms")
                          for n in range(2)})
    with frozen_and_freed_in_time(apilb, stand_ins, own):
        pass


def test_late_probes_are_a_warning_until_they_catch_up(start_beside, start_stand_in):
    apilb = start_beside({})
    assert apilb.ctl("status").stdout.startswith("OK")
    server = start_stand_in(host="0.0.0.0", alert=True)
    crowd = []
    while not pools_warned(apilb, "probes_late"):  # How many it takes depends on the machine.
        assert len(crowd) < 100
        crowd.append(f"p{len(crowd)}")
        apilb.api("PUT", f"/v1/pools/{crowd[-1]}", {
            "backends": [{"address": each} for each in addresses(server, len(crowd), 256)]})
        time.sleep(0.2)
    assert not apilb.ctl("status").stdout.startswith("OK")
    assert "tenant" not in pools_warned(apilb, "probes_late")
    for name in crowd:
        apilb.api("DELETE", f"/v1/pools/{name}")
    wait_until(lambda: apilb.ctl("status").stdout.startswith("OK"), lambda: str(pools(apilb)))
