"""Pools in the API, apilbctl, the status and the state file."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

from e2e.control import events, wait_event
from e2e.pooling import (QUICK, Call, backends_in, described, order, pool, pools, pools_warned,
                         reached, wait_in)
from rig.apilb import http_request
from rig.certificates import authority
from rig.tcp import client_hello, connect
from rig.wait import holds_for, wait_until

NEW_WORDS = re.compile("pool|extra.port|unmatched|hello_timeout|name_not_routed", re.IGNORECASE)


def test_a_pool_has_its_own_frontend_and_inherits_nothing(start, a, refusing):
    apilb = start(backend_port=1, pools={
        "a": pool("127.0.0.1", listen="127.0.0.2:0", backend_port=a.port),
        "b": {"backends": [refusing]}})
    assert reached(apilb.frontend("a")) == "a"
    assert reached(apilb.frontend("default")) == "default"
    # Under the top level's --check=none it would be ready.
    wait_in(apilb, "b", refusing, health="refused")


def test_pool_set_changes_only_what_it_is_given(start, a, b, own):
    apilb = start()
    address = apilb.address
    bystander = own(Call(address, "a.test"))
    apilb.ctl("pool", "set", "t", "--server-names=a.test", "--check=none", "--check-rise=5",
              a.address)
    call = own(Call(address, "a.test"))
    assert (bystander.server, call.server) == ("default", "a")

    apilb.ctl("pool", "set", "t", "--server-names=b.test,*.b.test")
    assert [reached(address, name) for name in ("a.test", "x.b.test")] == ["default", "a"]
    apilb.ctl("pool", "set", "t", b.address)
    assert reached(address, "b.test") == "b"
    [shown] = apilb.api("GET", "/v1/pools/t")["pools"]
    assert (shown["source"], shown["server_names"]) == ("api", ["b.test", "*.b.test"])
    assert sorted(shown["settings"].values()) == ["5", "b.test,*.b.test", "none"]

    assert apilb.api("PUT", "/v1/pools/t", {"check_rise": None})["changed"]
    assert sorted(pools(apilb)["t"]["settings"].values()) == ["b.test,*.b.test", "none"]
    assert call.works() and bystander.works()
    assert apilb.status()["reloads"] == 0


def test_new_probe_settings_take_effect_at_once(start, start_stand_in):
    backend = start_stand_in(failing=["etcd"])
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(backend, check="https", **QUICK))
    wait_in(apilb, "t", backend, health="unready")
    apilb.ctl("pool", "set", "t", "--check-path=/livez")
    wait_in(apilb, "t", backend, health="ready")

    apilb.ctl("pool", "remove", "t")

    def probes_have_stopped():
        before = backend.record().probes
        holds_for(0.3, lambda: apilb.running)
        return backend.record().probes == before
    wait_until(probes_have_stopped, "the probes to stop")


def test_a_pool_that_is_given_another_cluster_sends_it_no_old_token(start, start_stand_in,
                                                                    tmp_path):
    apilb = start()
    clusters = {token: start_stand_in(anonymous=False, tokens=[token]) for token in ("old", "new")}
    for token, backend in [*clusters.items()] * 2:
        (tmp_path / token).write_text(token)
        apilb.api("PUT", "/v1/pools/t", order(
            backend, check="https", check_ca=str(authority().cert),
            check_token_file=str(tmp_path / token), **QUICK))
        wait_in(apilb, "t", backend, health="ready")
    for token, backend in clusters.items():
        assert {each["token"] for each in backend.record().requests} - {None} == {token}


def test_a_repeated_order_touches_nothing(start, a, state_file):
    apilb = start("--log-format=json")
    body = order(a, server_names=["a.test"], check_interval="5s")
    assert apilb.api("PUT", "/v1/pools/t", body) == {"changed": True, "persisted": True}
    written = state_file.stat().st_mtime_ns
    for method, name, sent in [("PUT", "t", body), ("PUT", "t", {}), ("DELETE", "absent", None)]:
        assert apilb.api(method, f"/v1/pools/{name}", sent) == {"changed": False, "persisted": True}
    assert state_file.stat().st_mtime_ns == written
    apilb.stop()
    assert len(events(apilb, "pool_added")) == 1 and not events(apilb, "pool_changed")


def test_a_removed_pool_lets_its_connections_finish(start, engine, a, b, own):
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(a, server_names=["a.test"]))
    call = own(Call(apilb.address, "a.test"))
    apilb.ctl("pool", "remove", "t")
    assert reached(apilb.address, "a.test") == "default"
    assert apilb.request("PUT", f"/v1/backends/{b.address}?pool=t").status == 404
    # Its name is free at once.
    apilb.api("PUT", "/v1/pools/heir", order(b, server_names=["a.test"]))
    assert reached(apilb.address, "a.test") == "b"
    apilb.ctl("reload")
    assert call.works()
    assert (pools(apilb)["t"]["source"], pools(apilb)["t"]["connections"]) == ("removed", 1)
    call.close()
    wait_until(lambda: "t" not in pools(apilb), "the pool to be forgotten")


def test_a_pool_that_is_made_again_starts_afresh_beside_its_old_connections(start, a, b, own):
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(a, b, server_names=["a.test"], check_rise=5))
    apilb.ctl("--pool=t", "drain", b.address)
    call = own(Call(apilb.address, "a.test"))
    apilb.ctl("pool", "remove", "t")
    apilb.api("PUT", "/v1/pools/t", order(b, server_names=["b.test"]))
    assert [reached(apilb.address, name) for name in ("a.test", "b.test")] == ["default", "b"]
    assert "5" not in pools(apilb)["t"]["settings"].values()
    assert call.works()


def test_orders_survive_a_kill(start, a, b, refusing, state_file):
    apilb = start(pools={"fixed": pool(a, b, server_names=["fixed.test"])})
    for method, path, body in [
            ("PUT", "pools/t", order(a, server_names=["a.test"], max_connections=7)),
            ("PUT", "pools/empty", {}),
            ("PUT", "pools/gone", order(a, server_names=["gone.test"])),
            ("PUT", f"backends/{refusing}?pool=t&weight=3", None),
            ("POST", f"backends/{refusing}/drain?pool=t", None),
            ("POST", f"backends/{a.address}/drain?pool=fixed", None),
            ("DELETE", "pools/gone", None)]:
        assert apilb.api(method, f"/v1/{path}", body) == {"changed": True, "persisted": True}
    apilb.kill()

    apilb = start()
    assert {name: (source, backends) for name, (source, _, _, backends) in described(apilb).items()
            if name != "default"} == {
        "t": ("api", {a.address: ("active", 1), refusing: ("draining", 3)}),
        "empty": ("api", {}),
        "fixed": ("config", {a.address: ("draining", 1), b.address: ("active", 1)})}
    assert "7" in pools(apilb)["t"]["settings"].values()
    assert [reached(apilb.address, f"{name}.test") for name in ("a", "fixed", "gone")] == [
        "a", "b", "default"]


def test_a_refused_order_changes_nothing(start, a, b, state_file):
    apilb = start(pools={"fixed": pool(a, server_names=["fixed.test"])})
    apilb.api("PUT", "/v1/pools/t", order(a, server_names=["a.test"]))
    before, saved = described(apilb), state_file.read_text()
    bad = [(409, {"server_names": ["new.test", "FIXED.test"]}),
           (400, {"server_names": ["192.0.2.1"]}),
           (400, {"frontends": ["absent"]}),
           (400, {"listen": ["127.0.0.1:0"]}),
           (400, {"extra_ports": [9345]}),
           (400, {"workers": 2}),
           (400, {"check_interval": "soon"}),
           (400, {"check": "https", "kubeconfig": "/nonexistent/kubeconfig"}),
           (400, {"backends": [{"address": "no address"}]}),
           (400, {"backends": [{"address": apilb.address}]})]
    sound = order(b, server_names=["new.test"])
    refusals = [("PUT", name, status, sound | flaw)
                for name in ("t", "new") for status, flaw in bad]
    refusals += [("PUT", "t", 409, sound | {"backends": []}), ("PUT", "-x", 400, sound)]
    refusals += [(method, name, 409, body) for name in ("fixed", "default")
                 for method, body in [("PUT", sound), ("DELETE", None)]]
    for method, name, status, body in refusals:
        reply = apilb.request(method, f"/v1/pools/{name}", body)
        assert reply.status == status, (method, name, body, reply.body)
        assert described(apilb) == before, (method, name, body)
    assert state_file.read_text() == saved
    assert [reached(apilb.address, name) for name in ("a.test", "new.test")] == ["a", "default"]


def test_every_command_takes_a_pool(start, a, b, default, own):
    apilb = start(pools={"t": pool(a, server_names=["a.test"])})
    own(Call(apilb.address, "a.test"))
    own(Call(apilb.address))
    untouched = described(apilb)["default"]
    for command, expected in [(["add", b.address], {a: "active", b: "active"}),
                              (["wait", b.address], {a: "active", b: "active"}),
                              (["drain", a.address], {a: "draining", b: "active"}),
                              (["undrain", a.address], {a: "active", b: "active"}),
                              (["set", b.address], {a: "removed", b: "active"}),
                              (["reset"], {a: "active"}), (["rebalance"], {a: "active"})]:
        apilb.ctl("--pool=t", *command)
        assert {address: each["intent"] for address, each in backends_in(apilb, "t").items()} == {
            backend.address: intent for backend, intent in expected.items()}, command
    assert described(apilb)["default"] == untouched
    for command in ("status", "connections"):
        shown = apilb.ctl(command, "--pool=t").stdout
        assert a.address in shown and default.address not in shown

    for command in (["status"], ["connections"], ["add", b.address], ["reset"]):
        result = apilb.ctl("--pool=absent", *command, check=False)
        assert result.returncode == 1 and "no pool 'absent'" in result.stderr
    assert apilb.request("GET", "/v1/pools/absent").status == 404


def test_a_pool_whose_credentials_are_gone_at_a_start_is_probed_without(start, start_stand_in,
                                                                        tmp_path):
    backend = start_stand_in(tokens=["s3cret"])
    ca, token = tmp_path / "ca.crt", tmp_path / "token"
    shutil.copy(authority().cert, ca)
    token.write_text("s3cret")
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(backend, check="https", check_ca=str(ca),
                                          check_token_file=str(token), **QUICK))
    wait_in(apilb, "t", backend, health="ready")
    assert backend.record().requests[0]["token"] == "s3cret"
    apilb.kill()
    backend.kill()
    backend.start(tokens=["s3cret"])
    ca.unlink()

    apilb = start()
    wait_until(lambda: pools_warned(apilb, "credentials_not_loaded") == ["t"])
    apilb.ctl("reload")
    wait_in(apilb, "t", backend, health="ready")
    # Without the CA, the token could go to anybody.
    assert {each["token"] for each in backend.record().requests} == {None}
    shutil.copy(authority().cert, ca)
    wait_until(lambda: backend.record().requests[-1]["token"] == "s3cret", "the token")
    wait_until(lambda: not pools_warned(apilb, "credentials_not_loaded"))


def test_readyz_counts_only_pools_that_a_client_can_reach(start, a, default):
    apilb = start("--admin-listen=127.0.0.1:0", "--unmatched=refuse")
    admin = apilb.status()["admin_address"]

    def readyz(*names):
        return [http_request(admin, "GET", f"/readyz{query}").status
                for query in ("", *(f"?pool={name}" for name in names))]
    wait_in(apilb, "default", default, usable=True)
    assert readyz("default") == [503, 503]
    apilb.api("PUT", "/v1/pools/t", order(a))
    assert readyz("default", "t") == [503, 503, 503]
    apilb.ctl("pool", "set", "t", "--server-names=t.test")
    assert readyz("default", "t") == [200, 503, 200]
    apilb.api("DELETE", "/v1/pools/t")
    assert readyz("default") == [503, 503]


def test_readyz_asks_about_any_pool_or_about_one(start, a, default, refusing):
    apilb = start("--admin-listen=127.0.0.1:0",
                  pools={"up": pool(a, server_names=["up.test"]),
                         "down": pool(refusing, check="tcp", server_names=["down.test"])})
    wait_in(apilb, "down", refusing, health="refused")
    admin = apilb.status()["admin_address"]

    def readyz():
        return [http_request(admin, "GET", f"/readyz{query}").status
                for query in ("", "?pool=default", "?pool=up", "?pool=down", "?pool=absent")]
    assert readyz() == [200, 200, 200, 503, 404]
    apilb.ctl("drain", default.address, "--force")
    assert readyz() == [503, 503, 200, 503, 404]
    apilb.ctl("remove", default.address, "--force")
    assert readyz() == [200, 503, 200, 503, 404]
    apilb.ctl("--pool=up", "drain", a.address, "--force")
    assert readyz() == [503, 503, 503, 503, 404]
    assert http_request(admin, "PUT", "/v1/pools/t", {}).status in (404, 405)
    assert "t" not in pools(apilb)


def test_status_connections_logs_and_metrics_name_the_pool(start, a, default, own):
    apilb = start("--log-format=json", "--log-connections",
                  pools={"t": pool(a, server_names=["a.test"])})
    calls = [own(Call(apilb.address, name)) for name in ("a.test", "other.test")]
    status = apilb.status()
    assert [each["address"] for each in status["backends"]] == [default.address]
    assert [(each["name"], each["ready"], each["connections"]) for each in status["pools"]] == [
        ("default", 1, 1), ("t", 1, 1)]
    assert {each["backend"]: each.get("pool")
            for each in apilb.api("GET", "/v1/connections")["connections"]} == {
        a.address: "t", default.address: None}
    assert re.search(r"^t +ok +1/1 +1 .* a\.test", apilb.ctl("pools").stdout, re.MULTILINE)
    assert json.loads(apilb.ctl("pools", "--json").stdout) == apilb.api("GET", "/v1/pools")
    assert apilb.metric("apilb_backend_connections", backend=a.address, pool="t") == 1
    assert apilb.metric("apilb_pool_connections", pool="t") == 1
    assert (f'apilb_backend_connections{{backend="{default.address}"}} 1'
            in apilb.request("GET", "/metrics").body.decode())

    for call in calls:
        call.close()
    assert wait_event(apilb, "connection_closed", backend=a.address)["pool"] == "t"
    assert "pool" not in wait_event(apilb, "connection_closed", backend=default.address)


def test_with_one_pool_nothing_new_shows(start, a, state_file, own):
    apilb = start("--log-connections")
    apilb.ctl("add", a.address)
    own(Call(apilb.address, "a.test"))
    reached(apilb.address)
    apilb.ctl("reload")
    wait_until(lambda: "connection_closed" in apilb.log)

    def news():
        shown = [apilb.request("GET", path).body.decode()
                 for path in ("/v1/status", "/v1/connections", "/metrics")]
        shown += [apilb.ctl(command).stdout for command in ("status", "connections")]
        # The format of the state file requires this key.
        shown += [re.sub(r'"pools": *\{\}', "", state_file.read_text())]
        return [bool(NEW_WORDS.search(text)) for text in shown]
    assert not any(news())
    assert not NEW_WORDS.search(apilb.log.replace(str(state_file), ""))

    apilb.api("PUT", "/v1/pools/t", order(a, server_names=["a.test"]))
    call = own(Call(apilb.address, "a.test"))
    assert all(news())
    call.close()
    apilb.ctl("pool", "remove", "t")
    wait_until(lambda: not any(news()), lambda: f"no trace of the pool; got {news()}")


def test_a_drained_default_pool_is_down_and_not_unused(start, default, a):
    apilb = start(pools={"a": pool(a, server_names=["a.test"])})
    apilb.ctl("drain", default.address, "--force")
    assert apilb.ctl("status").stdout.startswith("DEGRADED: 1 of 2 pools ready, 1 down")


def test_a_client_of_a_removed_pool_never_reaches_a_new_one_of_its_name(start, b, tcp_backend, own):
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(tcp_backend, server_names=["old.test"]))
    own(connect(apilb.address)).send(client_hello("old.test"))
    own(tcp_backend.accept())
    apilb.api("DELETE", "/v1/pools/t")
    apilb.api("PUT", "/v1/pools/t", order(b, server_names=["new.test"]))
    holds_for(1.5, lambda: b.accepted == 0, "no hedge reaching the new pool")
    assert list(backends_in(apilb, "t")) == [b.address]
    assert list(backends_in(apilb, "t~1")) == [tcp_backend.address]


def test_settings_that_could_not_be_saved_are_refused(start):
    apilb = start()
    names = [".".join([f"{number:060}"] * 3) + ".test" for number in range(64)]
    assert b"8 KiB" in apilb.request("PUT", "/v1/pools/t", order(server_names=names)).body
    assert b"UTF-8" in apilb.request("PUT", "/v1/pools/t?kubeconfig=%FF").body
    assert list(pools(apilb)) == ["default"]


def test_a_frontend_that_refuses_strangers_stays_shut_without_its_last_pool(start, a, b):
    apilb = start("--listen=x=127.0.0.1:0,y=127.0.0.2:0", unmatched="refuse")
    apilb.api("PUT", "/v1/pools/a", order(a, server_names=["a.test"], frontends=["x"]))
    apilb.api("PUT", "/v1/pools/b", order(b, server_names=["b.test"], frontends=["y"]))
    apilb.api("DELETE", "/v1/pools/b")
    assert reached(apilb.frontend("y"), "b.test") == "reset"


def test_orders_that_overtake_each_other_leave_a_state_that_reads_back(start, a, tmp_path, own):
    slow_to_read = tmp_path / "ca.crt"
    slow_to_read.write_text(authority().cert.read_text() * 500)
    apilb = start()
    apilb.api("PUT", "/v1/pools/t", order(a, server_names=["t.test"]))
    own(Call(apilb.address, "t.test"))
    with ThreadPoolExecutor(1) as other:
        waiting = other.submit(apilb.request, "PUT", "/v1/pools/t", {"check_ca": str(slow_to_read)})
        holds_for(0.01, lambda: "t" in pools(apilb))
        apilb.api("DELETE", "/v1/pools/t")
        apilb.api("PUT", "/v1/pools/t", order(a))
        assert waiting.result().status in (200, 409, 503)
    apilb.kill()
    assert list(pools(start())) == ["default", "t"]
