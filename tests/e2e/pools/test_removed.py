"""A removed pool still frees the clients of a backend that freezes, and cuts no others."""

import time

import pytest

from e2e.pooling import order, pool, pools, wait_closes, wait_in
from rig.certificates import CLIENT_DOMAIN, authority
from rig.client import get
from rig.wait import wait_until
from rig.watch import Watch

NAMES = [f"*.{CLIENT_DOMAIN}"]
PROMISED_SECONDS = 6


@pytest.mark.parametrize("change", ["renamed by a reload", "made again by reloads",
                                    "renamed by orders", "made again by orders"])
def test_the_clients_of_a_frozen_backend_are_freed(start, installed, start_stand_in, own, tmp_path,
                                                   change):
    frozen, healthy = start_stand_in(), start_stand_in()
    ca = tmp_path / "pool-ca.crt"
    ca.write_bytes(authority().cert.read_bytes())
    settings = {"server_names": NAMES, "check": "https", "slow_start": "0"}
    apilb = start()

    def define(name, *backends, **more):
        if change.endswith("orders"):
            apilb.api("PUT", f"/v1/pools/{name}", order(*backends, **settings, **more))
        else:
            installed.configure(pools={name: pool(*backends, **settings, **more)})
            apilb.ctl("reload")

    define("a", frozen, healthy, balance="round-robin", check_ca=str(ca))
    for backend in (frozen, healthy):
        wait_in(apilb, "a", backend, health="ready")
    watches = {watch.server: watch for watch in (own(Watch(apilb.address)) for _ in range(2))}

    if change.endswith("orders"):
        apilb.api("DELETE", "/v1/pools/a")
    elif change == "made again by reloads":
        installed.configure(pools={})
        apilb.ctl("reload")
    ca.unlink()  # The files of a removed pool may go with it.
    define("b" if change.startswith("renamed") else "a", healthy)
    former = "a" if change.startswith("renamed") else "a~1"
    assert pools(apilb)[former]["source"] == "removed"

    frozen.freeze()
    began = time.monotonic()
    wait_until(lambda: watches[frozen.name].ended, "the eviction")
    assert time.monotonic() - began < PROMISED_SECONDS
    wait_closes(apilb, "evicted", 1)
    assert not watches[healthy.name].ended
    assert get(apilb.address).server == healthy.name
    assert apilb.status()["warnings"] == []
