"""--allow, for frontends, pools and extra ports."""

import json

import pytest

from e2e.pooling import RESET, Call, Greeter, order, pool, reached, wait_closes
from rig.address import ReservedPort
from rig.apilb import APILB
from rig.process import run
from rig.tcp import client_hello, connect
from rig.wait import wait_until

FRIEND, STRANGER, OTHER = "127.0.1.5", "127.0.2.5", "127.0.3.5"
TWO = "--listen=public=127.0.0.1:0,internal=127.0.0.1:0"


def who_gets_in(address, name=None):
    return {each for each in (FRIEND, STRANGER, OTHER)
            if reached(address, name, source=each) != RESET}


def test_a_refused_client_is_counted_and_costs_the_backend_nothing(engine, start, default):
    apilb = start(allow=["127.0.1.0/24"])
    address = apilb.address
    assert {reached(address, source=STRANGER) for _ in range(300)} == {RESET}
    assert reached(address, source=FRIEND) == "default"
    assert default.accepted == apilb.metric("apilb_backend_attempts_total") == 1
    wait_closes(apilb, "not_allowed", 300)
    assert STRANGER not in apilb.request("GET", "/metrics").body.decode()
    wait_until(lambda: f"reason=not_allowed first_client={STRANGER}" in apilb.log)
    assert apilb.log.count("clients_refused") <= 2
    assert apilb.status()["warnings"] == []


@pytest.mark.parametrize("allow, public, internal", [
    ([f"public={FRIEND}"], {FRIEND}, {FRIEND, STRANGER, OTHER}),
    ([f"public={FRIEND}", OTHER], {FRIEND, OTHER}, {OTHER}),
    (["public=::/0", "internal=0.0.0.0/0"], set(), {FRIEND, STRANGER, OTHER}),
    (["::ffff:127.0.2.0/119"], {STRANGER, OTHER}, {STRANGER, OTHER})])
def test_an_item_covers_the_frontend_that_it_names_or_all(start, allow, public, internal):
    apilb = start(TWO, allow=allow)
    assert [who_gets_in(apilb.frontend(name)) for name in ("public", "internal")] == [
        public, internal]


def test_both_families_on_one_frontend(namespace, engine, start):
    for host in ("fd00:1::5", "fd00:2::5"):
        namespace.add_address(host)
    start("--listen=:443", allow=["FD00:1::/32", FRIEND])
    assert who_gets_in("127.0.0.1:443") == {FRIEND}
    assert [reached("[::1]:443", source=each) for each in ("fd00:1::5", "fd00:2::5")] == [
        "default", RESET]


def test_a_client_must_pass_the_frontends_list_and_the_pools(engine, start, a, b):
    both = [FRIEND, STRANGER]
    apilb = start(allow=[FRIEND, OTHER], pools={
        "a": pool(a, server_names=["a.test"], allow=both),
        "b": pool(b, listen="127.0.0.1:0", allow=both)})
    assert who_gets_in(apilb.address) == {FRIEND, OTHER}
    assert who_gets_in(apilb.address, "a.test") == who_gets_in(apilb.frontend("b")) == {FRIEND}
    assert (a.accepted, b.accepted) == (1, 1)


def test_an_ordered_pools_list_holds_at_once_and_after_a_restart(start, a):
    apilb = start()
    apilb.api("PUT", "/v1/pools/a", order(a, server_names=["a.test"], allow=[FRIEND]))
    assert who_gets_in(apilb.address, "a.test") == {FRIEND}
    apilb.ctl("pool", "set", "a", f"--allow={OTHER}")
    for bad in (["127.0.0.1/33"], [], ""):
        assert apilb.request("PUT", "/v1/pools/a", {"allow": bad}).status == 400
    assert "admit everybody" in apilb.ctl("pool", "set", "a", "--allow=", check=False).stderr
    assert who_gets_in(apilb.address, "a.test") == {OTHER}
    apilb.stop()
    apilb = start()
    assert who_gets_in(apilb.address, "a.test") == {OTHER}
    apilb.api("PUT", "/v1/pools/a", {"allow": None})
    assert len(who_gets_in(apilb.address, "a.test")) == 3


def test_a_client_that_its_pool_refuses_displaces_nobody(start, a, own):
    apilb = start(max_connections=4, pools={"a": pool(a, listen="127.0.0.1:0", allow=[FRIEND])})
    address = apilb.frontend("a")
    silent = [own(connect(address, source=FRIEND)) for _ in range(3)]
    wait_until(lambda: a.accepted == 3)
    assert reached(address, source=STRANGER) == RESET
    assert all(each.silent_for(0) for each in silent)
    assert reached(address, source=FRIEND) == "a"
    wait_closes(apilb, "displaced", 1)


@pytest.mark.parametrize("flag", ["--allow=", "--allow=,"])
def test_an_unset_variable_is_no_open_door(flag):
    result = run(APILB, flag, "--check-config", check=False)
    assert result.returncode == 2 and "admit everybody" in result.stderr


def test_an_extra_port_follows_its_frontends(start, installed, own):
    beside, port = own(Greeter("beside")), own(ReservedPort()).port
    apilb = start(TWO, allow=[f"public={FRIEND}"], extra_ports=[f"{port}:{beside.port}"])
    assert who_gets_in(f"127.0.0.1:{port}") == {FRIEND}
    installed.configure(allow=[f"internal={FRIEND}", f"public+{port}={OTHER}"])
    apilb.ctl("reload")
    assert who_gets_in(f"127.0.0.1:{port}") == {FRIEND, OTHER}


def test_a_tighter_list_leaves_open_connections_and_stops_those_that_wait(engine, start, installed,
                                                                          a, own):
    apilb = start(pools={"a": pool(a, server_names=["a.test"])})
    call = own(Call(apilb.address, source=STRANGER))
    waiting = own(connect(apilb.address, source=STRANGER))
    waiting.send(client_hello("a.test")[:20])
    wait_until(lambda: apilb.connections() == 2)

    installed.configure(allow=[FRIEND])
    apilb.ctl("reload")
    assert who_gets_in(apilb.address) == {FRIEND}
    assert waiting.read_to_end() == (b"", "reset")
    assert call.works()

    installed.configure(allow=["nonsense"])
    assert apilb.ctl("reload", check=False).returncode == 1
    assert who_gets_in(apilb.address) == {FRIEND}


def test_a_dropped_frontend_is_no_way_around_its_list(start_apilb, installed, default, own):
    installed.configure(listen="old=127.0.0.1:0", allow=[f"old={FRIEND}"], accept_proxy=[OTHER])
    apilb = start_apilb(installed.flag, listen=None, backends=[default])
    waiting = own(connect(apilb.address, source=OTHER))
    wait_until(lambda: apilb.connections() == 1)
    installed.configure(listen="new=127.0.0.2:0", allow=[f"new={FRIEND}"])
    apilb.ctl("reload")
    assert waiting.read_to_end() == (b"", "reset")
    assert default.accepted == 0


def test_the_longest_list_works_through_a_reload_and_one_more_is_refused(start, installed):
    networks = [f"10.{n >> 8}.{n & 255}.0/25" for n in range(65535)]
    apilb = start(allow=[*networks, FRIEND])
    apilb.ctl("reload")
    assert who_gets_in(apilb.address) == {FRIEND}
    installed.configure(allow=[*networks, FRIEND, OTHER])
    assert "at most 65536 items" in apilb.ctl("reload", check=False).stderr


@pytest.mark.parametrize("key", ["allow", "accept-proxy"])
@pytest.mark.parametrize("item, cause", [
    ("10.0.0.0/33", "from 0 to 32"), ("10.0.0.0/", "prefix length"), ("10.0.0.0/-1", "prefix"),
    ("10.0.0/8", "not an IP address"), ("010.0.0.1", "not an IP address"), ("all", "not an IP"),
    ("10.0.0.1:443", "not an IP"), ("10.0.0.0/255.0.0.0", "prefix length"),
    ("10.1.2.3/8", "write 10.0.0.0/8 for the network"), ("0.0.0.0", "write 0.0.0.0/0"),
    ("::ffff:0:0/64", "from 96 to 128"), ("public=", "write both"), ("=10.0.0.0/8", "write both"),
    ("pubilc=10.0.0.0/8", "did you mean 'public'")])
def test_a_mistake_is_an_error_with_its_line(tmp_path, key, item, cause):
    config = tmp_path / "apilb.yaml"
    config.write_text(f"listen: public=:443\n{key}: {json.dumps([item])}\n")
    result = run(APILB, f"--config={config}", "--check-config", check=False)
    assert result.returncode == 2
    assert f"apilb.yaml:2: {key}: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize("text, cause", [
    ("allow:", "admit everybody"), ("allow: []", "admit everybody"),
    ("allow: ['']", "admit everybody"), ("allow:\n  -\n", "admit everybody"),
    ("pools: {a: {allow: }}", "admit everybody"),
    ("pools: {a: {allow: default=10.0.0.0/8}}", "pool 'a': allow: a pool's list")])
def test_a_list_that_says_nothing_is_no_open_door(tmp_path, text, cause):
    config = tmp_path / "apilb.yaml"
    config.write_text(text)
    result = run(APILB, f"--config={config}", "--check-config", check=False)
    assert result.returncode == 2 and cause in result.stderr
