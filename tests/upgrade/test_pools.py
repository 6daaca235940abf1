"""From the release into pools and extra ports, and back only once they are gone."""

import json
import os

import pytest

from e2e.pooling import Call, Greeter, greeting, order, pool, pools, reached
from rig.installation import Installation
from rig.tcp import client_hello, connect
from rig.wait import wait_until
from upgrade.release import RELEASE, TODAY, assert_kept

pytestmark = pytest.mark.usefixtures("namespace")

API = "127.0.0.1:6443"
JOIN = "127.0.0.1:9345"
FIRST, SECOND, ADDED, TENANT = (f"127.0.0.{n}:6443" for n in (11, 12, 13, 21))
POOLS = {"a": pool(TENANT, server_names=["a.test"])}


@pytest.fixture(autouse=True)
def machines(namespace, own):
    for name, number in [("first", 11), ("second", 12), ("added", 13), ("tenant", 21)]:
        own(Greeter(name, f"127.0.0.{number}", 6443))
        own(Greeter(f"{name}'s tunnel", f"127.0.0.{number}", 9345))


@pytest.fixture
def state_file(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state/state.json"


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


@pytest.fixture
def start(start_apilb, installed, state_file):
    """start(build, **config) installs and starts that."""
    def start(build, **config):
        install(installed, build, **config)
        return start_apilb(installed.flag, "--check=none", f"--state-file={state_file}",
                           listen=API, backends=[FIRST, SECOND], binary=installed.binary)
    return start


def install(installed, build, **config):
    installed.install((build / "apilb").read_bytes())
    installed.config.write_text(json.dumps({key.replace("_", "-"): value
                                            for key, value in config.items()}))


def give_orders(apilb):
    """They leave ADDED as the only active backend."""
    for method, path in [("PUT", f"{ADDED}?weight=7"), ("POST", f"{FIRST}/drain"),
                         ("DELETE", SECOND)]:
        assert apilb.api(method, f"/v1/backends/{path}")["persisted"]


def assert_orders_hold(apilb, state_file):
    assert {address: (each["intent"], each["weight"])
            for address, each in apilb.backends().items()} == {
        FIRST: ("draining", 1), SECOND: ("removed", 1), ADDED: ("active", 7)}
    assert reached(API) == "added"
    assert os.listdir(state_file.parent) == [state_file.name]


def test_one_reload_brings_the_new_binary_pools_and_extra_ports(start, engine, installed,
                                                                state_file, own):
    apilb = start(RELEASE)
    give_orders(apilb)
    hello = client_hello("a.test")
    call, silent = own(Call(API, "a.test")), own(connect(API))
    wait_until(lambda: apilb.connections() == 2)

    install(installed, TODAY, pools=POOLS, extra_ports=[9345])
    apilb.api("POST", "/v1/reload")
    assert_orders_hold(apilb, state_file)
    assert (reached(API, "a.test"), reached(JOIN)) == ("tenant", "added's tunnel")
    # The release had given both to the default pool, and there they stay.
    silent.send(hello)
    assert greeting(silent, hello) == call.server == "added" and call.works()
    wait_until(lambda: [each["connections"] for each in pools(apilb).values()] == [0, 2])
    apilb.ctl("remove", ADDED, "--close", "--force")
    call.wait_reset()


def test_the_releases_state_file_opens_whole_beside_pools(start, state_file):
    release = start(RELEASE)
    give_orders(release)
    saved = json.loads(state_file.read_text())
    release.kill()

    apilb = start(TODAY, pools=POOLS, extra_ports=[9345])
    assert_orders_hold(apilb, state_file)
    assert reached(JOIN) == "added's tunnel"
    assert apilb.api("PUT", "/v1/pools/t", order(TENANT, server_names=["t.test"]))["persisted"]
    del saved["format"]
    assert_kept(saved, json.loads(state_file.read_text()))
    apilb.kill()
    assert_orders_hold(start(TODAY), state_file)
    assert reached(API, "t.test") == "tenant"


def test_the_release_sets_a_state_file_with_pools_aside_unharmed(start, state_file):
    apilb = start(TODAY)
    assert apilb.api("PUT", "/v1/pools/t", order(TENANT))["persisted"]
    saved = state_file.read_text()
    apilb.kill()
    give_orders(start(RELEASE))
    assert state_file.with_suffix(".json.newer").read_text() == saved


@pytest.mark.parametrize("config, way, cause", [
    ({"pools": POOLS}, (API, "a.test"), "no pool but the default"),
    ({"pools": {"a": pool(TENANT, listen=JOIN)}}, (JOIN,), "no pool but the default"),
    ({}, (API, "a.test"), "no pool but the default"),
    ({"extra_ports": [9345]}, (JOIN,), "no extra ports"),
], ids=["configured pool", "pool with a port", "ordered pool", "extra port"])
def test_the_way_back_is_refused_until_nothing_would_be_lost(start, engine, installed, state_file,
                                                             own, config, way, cause):
    apilb = start(TODAY, **config)
    give_orders(apilb)
    if not config:
        apilb.api("PUT", "/v1/pools/a", order(TENANT, server_names=["a.test"]))
    ordinary, call = own(Call(API)), own(Call(*way))
    assert call.server in ("tenant", "added's tunnel")

    def go_back():
        install(installed, RELEASE)
        return apilb.ctl("reload", check=False)

    def assert_refused():
        result = go_back()
        assert result.returncode == 1 and cause in result.stderr, result.stderr
        assert ordinary.works() and call.works()
        assert_orders_hold(apilb, state_file)

    saved = state_file.read_text()
    assert_refused()
    assert reached(*way) == call.server and state_file.read_text() == saved

    if config:
        install(installed, TODAY)
        apilb.ctl("reload")
    else:
        apilb.ctl("pool", "remove", "a")
    assert_refused()  # Its last connection is still open.

    call.close()
    wait_until(lambda: apilb.connections() == 1 and "pools" not in apilb.status())
    result = go_back()
    assert result.returncode == 0, result.stderr
    assert installed.binary.samefile(f"/proc/{apilb.pid}/exe") and ordinary.works()
    assert_orders_hold(apilb, state_file)
    apilb.kill()
    assert_orders_hold(start(RELEASE), state_file)
