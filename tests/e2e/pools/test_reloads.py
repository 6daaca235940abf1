"""Pools across reloads and restarts with another config."""

import pytest

from e2e.pooling import (Call, Greeter, backends_in, described, greeting, order, pool, pools,
                         pools_warned, reached)
from rig.address import ReservedPort
from rig.tcp import client_hello, connect
from rig.wait import wait_until


@pytest.mark.parametrize("by", ["reload", "restart"])
def test_the_config_takes_over_a_pool_and_a_name(start, installed, a, b, by):
    apilb = start()
    apilb.api("PUT", "/v1/pools/taken", order(a, server_names=["old.test"]))
    apilb.api("PUT", "/v1/pools/loser", order(a, server_names=["lost.test", "kept.test"]))
    installed.configure(pools={"taken": pool(b, server_names=["lost.test"])})
    if by == "reload":
        apilb.ctl("reload")
    else:
        apilb.kill()
        apilb = start()
    assert [reached(apilb.address, f"{name}.test") for name in ("old", "lost", "kept")] == [
        "default", "b", "a"]
    assert pools_warned(apilb, "name_not_routed") == ["loser"]
    assert list(backends_in(apilb, "taken")) == [b.address]
    assert apilb.request("DELETE", "/v1/pools/taken").status == 409

    installed.configure(pools={})
    apilb.ctl("reload")
    assert reached(apilb.address, "lost.test") == "a"
    assert pools_warned(apilb, "name_not_routed") == []
    wait_until(lambda: set(pools(apilb)) == {"default", "loser"})


def test_reloads_add_keep_and_drop_pools_under_open_connections(start, engine, installed, a, b,
                                                                refusing, state_file, own):
    apilb = start()
    address = apilb.address
    calls = [own(Call(address))]
    both = {"a": pool(a, server_names=["a.test"]), "b": pool(b, listen="127.0.0.2:0")}
    installed.configure(pools=both)
    apilb.ctl("reload")
    apilb.api("PUT", "/v1/pools/t", order(b, server_names=["t.test"]))
    own_port = apilb.frontend("b")
    calls += [own(Call(address, "a.test")), own(Call(own_port)), own(Call(address, "t.test"))]
    assert [call.server for call in calls] == ["default", "a", "b", "b"]
    apilb.ctl("--pool=a", "add", refusing, "--priority=1")
    before = described(apilb), pools(apilb)
    apilb.ctl("reload")
    assert (described(apilb), pools(apilb)) == before

    installed.configure(pools={})
    for _ in range(2):
        apilb.ctl("reload")
        assert all(call.works() for call in calls)
        assert {name: each["source"] for name, each in pools(apilb).items()} == {
            "default": "config", "a": "removed", "b": "removed", "t": "api"}
    assert [reached(address, name) for name in ("a.test", "t.test")] == ["default", "b"]
    with pytest.raises(ConnectionRefusedError):
        Call(own_port)
    wait_until(lambda: refusing not in state_file.read_text(), "its orders to be forgotten")

    installed.configure(pools={"a": both["a"]})
    apilb.ctl("reload")
    assert list(backends_in(apilb, "a")) == [a.address]
    assert reached(address, "a.test") == "a" and calls[1].works()
    calls[2].close()
    wait_until(lambda: "b" not in pools(apilb), "the pool to be forgotten")


def test_a_pool_that_left_the_config_before_a_start_loses_its_orders(start, a, b, state_file):
    apilb = start(pools={"a": pool(a)})
    apilb.ctl("--pool=a", "add", b.address)
    assert b.address in state_file.read_text()
    apilb.kill()
    assert list(pools(start(pools={}))) == ["default"]
    wait_until(lambda: b.address not in state_file.read_text())


@pytest.mark.parametrize("flaw, cause", [
    ({"backends": []}, "no usable backend"),
    ({"check": "https", "kubeconfig": "/nonexistent/kubeconfig"}, "/nonexistent/kubeconfig"),
], ids=["no backend", "credentials"])
def test_a_reload_that_would_break_a_pool_is_refused(start, installed, a, own, flaw, cause):
    sound = pool(a, server_names=["a.test"])
    apilb = start(pools={"a": sound})
    call = own(Call(apilb.address, "a.test"))
    installed.configure(pools={"a": sound | flaw})
    result = apilb.ctl("reload", check=False)
    assert result.returncode == 1 and "pool 'a'" in result.stderr and cause in result.stderr
    assert call.works() and reached(apilb.address, "a.test") == "a"


def test_the_old_binary_resumes_with_every_pool_and_port(namespace, start, engine, installed, a, b,
                                                         own):
    own(Greeter("api", "127.0.0.11", 6443))
    own(Greeter("tunnel", "127.0.0.11", 9345))
    apilb = start(pools={
        "a": pool(a, f"{b.address}+weight=4", server_names=["a.test"]),
        "ports": pool("127.0.0.11", listen="127.0.0.2:6443", extra_ports=[9345])})
    apilb.ctl("--pool=a", "drain", b.address)
    apilb.api("PUT", "/v1/pools/t", order(b, server_names=["t.test"]))
    ways = {"a": (apilb.address, "a.test"), "b": (apilb.address, "t.test"),
            "api": ("127.0.0.2:6443",), "tunnel": ("127.0.0.2:9345",), "default": (apilb.address,)}
    calls = [own(Call(*way)) for way in ways.values()]
    before = described(apilb)

    installed.configure(pools={})
    installed.install_script(adopt=f"echo 'balanse: x' > '{installed.config}'")
    assert "the old one has resumed" in apilb.ctl("reload", check=False).stderr
    assert all(call.works() for call in calls)
    assert [reached(*way) for way in ways.values()] == list(ways)
    assert described(apilb) == before


def test_a_reload_that_renames_a_frontend_sends_no_client_to_another_pool(start_apilb, installed, a,
                                                                          b, default, own):
    address = own(ReservedPort()).address
    installed.configure(listen=f"old={address}", backends=[default.address])
    apilb = start_apilb(installed.flag, listen=None, binary=installed.binary)
    apilb.api("PUT", "/v1/pools/t", order(a, server_names=["t.test"], frontends=["old"]))
    installed.configure(listen=f"new={address}", pools={"b": pool(b, listen="old=127.0.0.2:0")})
    assert "pool 't'" in apilb.ctl("reload", check=False).stderr

    apilb.api("PUT", "/v1/pools/t", {"frontends": None})
    waiting, hello = own(connect(address)), client_hello("t.test")
    wait_until(lambda: apilb.connections() == 1)
    apilb.ctl("reload")
    waiting.send(hello)
    assert greeting(waiting, hello) == "a"
