"""An order may not leave clients with only worse backends than they have."""

import pytest

from e2e.control import intents, unused_addresses
from rig.certificates import authority
from rig.client import get
from rig.stand_in import NO_ETCD
from rig.wait import wait_until

REFUSED = 5


@pytest.fixture
def dead():
    with unused_addresses(2) as addresses:
        yield addresses


def test_only_ready_backend_is_not_drained_beside_an_unready_one(start_apilb, start_stand_in):
    ready, unready = start_stand_in(), start_stand_in(failing=NO_ETCD)
    apilb = start_apilb(backends=[ready, unready])
    result = apilb.ctl("drain", ready.address, check=False)
    assert result.returncode == REFUSED and f"{unready.address} is unready" in result.stderr
    apilb.ctl("drain", ready.address, "--force")


def test_set_probes_its_new_backends_first(start_apilb, start_stand_in, dead):
    old, new, frozen = start_stand_in(), start_stand_in(), start_stand_in()
    frozen.freeze()
    apilb = start_apilb("--check-interval=1m", backends=[old])
    for mistake in (dead[0], frozen.address):
        result = apilb.ctl("set", mistake, check=False)
        assert result.returncode == REFUSED and mistake in result.stderr
        assert intents(apilb) == {old.address: "active"} and mistake not in apilb.log
    apilb.ctl("set", dead[0], new.address)
    assert get(apilb.address).server == new.name

    old.kill()
    assert apilb.ctl("reset", check=False).returncode == REFUSED
    old.start()
    apilb.ctl("reset")
    assert get(apilb.address).server == old.name


def test_empty_apilb_is_set_up_before_its_apiservers_exist(start_apilb, dead):
    apilb = start_apilb()
    for address in dead:
        apilb.ctl("set", address)
        assert intents(apilb) == {address: "active"}


def test_pool_set_probes_with_the_settings_that_it_brings(start_apilb, start_stand_in, dead):
    old, plain = start_stand_in(), start_stand_in(tls=False)
    apilb = start_apilb()

    def pool_set(*words):
        return apilb.ctl("pool", "set", "a", *words, check=False).returncode

    assert pool_set(old.address, f"--check-ca={authority().cert}") == 0
    assert pool_set(dead[0], "--check-interval=2s") == REFUSED
    assert pool_set(plain.address) == REFUSED
    assert pool_set(plain.address, "--check=tcp", "--check-ca=") == 0


@pytest.mark.parametrize("more", [[], ["127.0.0.1"]], ids=["alone", "with-loopback"])
def test_apiserver_at_two_addresses_of_this_host_drains_whole(namespace, start_apilb,
                                                              start_stand_in, more):
    hosts = ["192.0.2.11", "198.51.100.11"]
    for host in hosts:
        namespace.run("ip", "address", "add", f"{host}/32", "dev", "lo")
    both, other = start_stand_in(host="0.0.0.0"), start_stand_in()
    first, second, *rest = [f"{host}:{both.port}" for host in hosts + more]
    apilb = start_apilb("--balance=round-robin", backends=[first, second, *rest, other])
    apilb.wait_ready()
    assert "same apiserver" not in apilb.ctl("drain", first).stderr
    assert {get(apilb.address).server for _ in range(4)} == {other.name}

    both.kill()
    wait_until(lambda: all(apilb.backends()[each]["health"] == "refused"
                           for each in (first, second)), "the apiserver to be down")
    apilb.ctl("undrain", second)
    assert apilb.backends()[first]["intent"] == "active"
    assert f"{second}, which may be the same" in apilb.ctl("remove", first).stderr


def test_replicas_on_this_host_with_one_certificate_stay_apart(namespace, start_apilb,
                                                               start_stand_in):
    identity, replicas = authority().server("shared"), []
    for host in ("192.0.2.11", "198.51.100.11"):
        namespace.run("ip", "address", "add", f"{host}/32", "dev", "lo")
        replicas.append(start_stand_in(host=host, port=6443, identity=identity))
    apilb = start_apilb(backends=replicas)
    apilb.wait_ready()
    assert "same apiserver" not in apilb.ctl("drain", replicas[0].address).stderr
    assert [apilb.backend(each)["intent"] for each in replicas] == ["draining", "active"]


def test_apiserver_at_loopback_and_its_own_address_is_one(namespace, start_apilb, start_stand_in):
    namespace.run("ip", "address", "add", "192.0.2.11/32", "dev", "lo")
    both, other = start_stand_in(host="0.0.0.0"), start_stand_in()
    loopback, own = f"127.0.0.1:{both.port}", f"192.0.2.11:{both.port}"
    apilb = start_apilb("--balance=round-robin", backends=[loopback, own, other])
    apilb.wait_ready()
    assert apilb.ctl("status").stdout.startswith("OK: 2 of 2 ")
    assert [get(apilb.address).server for _ in range(12)].count(both.name) == 6

    assert "same apiserver" not in apilb.ctl("drain", own).stderr
    assert {get(apilb.address).server for _ in range(4)} == {other.name}
    apilb.ctl("undrain", loopback)
    apilb.ctl("drain", other.address)
    assert apilb.ctl("drain", own, check=False).returncode == REFUSED
    assert f"still go to {loopback}" in apilb.ctl("remove", own).stderr
