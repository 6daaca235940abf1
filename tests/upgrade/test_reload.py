"""Reloads and restarts between the release and today's binary, with nothing lost."""

import json
import os
import time

import pytest

from e2e.control import Conversations, unused_addresses
from e2e.streams import EchoBackend, Streams, fill
from rig.installation import Installation
from rig.stand_in import NO_ETCD
from rig.tcp import TcpBackend, client_hello, connect, converse
from rig.wait import wait_until
from upgrade.release import RELEASE, TODAY, assert_kept, scrape

HOUR = 3600
ROUNDING = 0.01  # Seconds. The API gives times to the millisecond.


@pytest.fixture(params=[[TODAY], [TODAY, RELEASE, TODAY]], ids=["forward", "back and forward"])
def builds(request):
    """Those to reload into, in turn."""
    return request.param


@pytest.fixture
def start_release(start_apilb, engine, tmp_path):
    """Gives a running release, and a function that reloads it into a build."""
    def start(*flags, **options):
        installed = Installation(tmp_path, workers=2)
        installed.install((RELEASE / "apilb").read_bytes())
        apilb = start_apilb(installed.flag, *flags, binary=installed.binary, **options)

        def reload_into(build):
            reloads = apilb.status()["reloads"]
            installed.install((build / "apilb").read_bytes())
            assert apilb.api("POST", "/v1/reload")["reloads"] == reloads + 1
            assert installed.binary.samefile(f"/proc/{apilb.pid}/exe")
            assert apilb.status()["engine"] == engine
        return apilb, reload_into
    return start


@pytest.fixture
def state_file(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state/state.json"


def orders(apilb):
    return {address: [entry[key] for key in ("name", "intent", "source", "weight", "priority")]
            for address, entry in apilb.backends().items()}


def counters(apilb):
    return {series: value for series, value in scrape(apilb).items() if series.type != "gauge"}


def drain(apilb, backend, seconds):
    """Returns the earliest and the latest that its deadline can be."""
    asked = time.monotonic()
    apilb.api("POST", f"/v1/backends/{backend.address}/drain?deadline={seconds}s&force=true")
    return asked + seconds - ROUNDING, time.monotonic() + seconds + ROUNDING


def assert_state_whole(apilb, state_file, saved):
    """Checks the file as it is, and again once this process has written it from memory."""
    saved = {key: value for key, value in saved.items() if key != "format"}
    assert_kept(saved, json.loads(state_file.read_text()))
    address = saved["added"][0]["address"]
    for method in ("POST", "DELETE"):
        change = apilb.api(method, f"/v1/backends/{address}/drain")
        assert change["changed"] and change["persisted"]
    assert_kept(saved, json.loads(state_file.read_text()))
    assert os.listdir(state_file.parent) == [state_file.name]


def test_traffic_and_orders_carry_over(start_release, builds, state_file, own):
    drained, removed, standby = (own(TcpBackend()) for _ in range(3))
    light, heavy = own(EchoBackend()), own(EchoBackend())
    apilb, reload_into = start_release("--check=none", f"--state-file={state_file}",
                                       backends=[drained, removed])
    address = apilb.address
    apilb.api("DELETE", f"/v1/backends/{removed.address}")
    idle = own(Conversations(address, 2, drained))
    stalled, stalled_backend = map(own, converse(address, drained, window=4096))
    owed = fill(stalled_backend)
    stalled_backend.send_fin()
    ended, ended_backend = map(own, converse(address, drained))
    ended.send_fin()
    assert ended_backend.read_to_end() == (b"", "fin")
    for backend, share in [(light, "weight=2&priority=1"), (heavy, "weight=5&priority=1"),
                           (standby, "weight=9&priority=7")]:
        apilb.api("PUT", f"/v1/backends/{backend.address}?{share}")
    earliest, latest = drain(apilb, drained, HOUR)
    ordered, saved = orders(apilb), json.loads(state_file.read_text())
    assert saved["added"] and saved["removed"] and saved["drained"]
    streams = own(Streams(address))

    def wait_for_traffic():
        clients, size = "apilb_frontend_connections_total", "apilb_frontend_bytes_total"
        goal = {clients: apilb.metric(clients) + 20, size: apilb.metric(size) + 4e6}
        try:
            wait_until(lambda: all(apilb.metric(name) > goal[name] for name in goal), "traffic")
        except AssertionError:
            streams.finish()  # It knows why the traffic stopped.
            raise

    wait_for_traffic()
    known = counters(apilb).keys()
    for build in builds:
        before = counters(apilb)
        reload_into(build)
        after = counters(apilb)
        assert [series for series in known if after[series] < before[series]] == []
        assert orders(apilb) == ordered
        asked, left = time.monotonic(), apilb.backend(drained)["drain_seconds_left"]
        assert earliest - time.monotonic() <= left <= latest - asked
        assert idle.working() == 2
        wait_for_traffic()
        assert_state_whole(apilb, state_file, saved)

    streams.finish()
    assert stalled.read_to_end() == (owed, "fin")
    ended_backend.send(b"late")
    assert ended.read(4) == b"late"
    assert all(backend.silent_for(0) for backend in (drained, removed, standby))
    closes = "apilb_frontend_closes_total"
    assert apilb.metric(closes) == apilb.metric(closes, reason="finished")


def test_an_upgrade_that_makes_orders_moot_keeps_the_state_file(start_apilb, tmp_path, state_file):
    with unused_addresses(3) as (kept, drained, removed):
        installed = Installation(tmp_path, backends=[kept, drained, removed])
        installed.install((RELEASE / "apilb").read_bytes())
        apilb = start_apilb(installed.flag, "--check=none", f"--state-file={state_file}",
                            binary=installed.binary)
        apilb.api("POST", f"/v1/backends/{drained}/drain")
        apilb.api("DELETE", f"/v1/backends/{removed}")
        installed.configure(backends=[kept])
        installed.install((TODAY / "apilb").read_bytes())
        apilb.api("POST", "/v1/reload")
        assert apilb.api("PUT", f"/v1/backends/{kept}?weight=2")["persisted"]
    assert os.listdir(state_file.parent) == [state_file.name]
    assert apilb.status()["warnings"] == []


def test_a_drain_closes_at_its_deadline(start_release, builds, tcp_backend, own):
    apilb, reload_into = start_release("--check=none", backends=[tcp_backend])
    client, _ = map(own, converse(apilb.address, tcp_backend))
    earliest, _ = drain(apilb, tcp_backend, 3)
    for build in builds:
        reload_into(build)
    assert client.read_to_end() == (b"", "reset")
    assert time.monotonic() >= earliest
    wait_until(lambda: apilb.metric("apilb_frontend_closes_total", reason="drained") == 1)


def test_a_connection_in_mid_failover_carries_on(start_release, builds, own):
    frozen, slow = own(TcpBackend()), own(TcpBackend())
    apilb, reload_into = start_release("--check=none", "--connect-timeout=10m", backends=[frozen])
    apilb.api("PUT", f"/v1/backends/{slow.address}?priority=1")
    client, hello = own(connect(apilb.address)), client_hello()
    client.send(hello)
    first, hedge = own(frozen.accept()), own(slow.accept())
    assert first.read(len(hello)) == hedge.read(len(hello)) == hello
    for build in builds:
        reload_into(build)
    hedge.send(b"mine")
    assert client.read(4) == b"mine"
    client.send(b"more")
    assert hedge.read(4) == b"more"
    assert first.read_to_end()[0] == b""


def test_health_and_counters_carry_over_exactly(start_release, builds, start_stand_in):
    sick, well = start_stand_in(), start_stand_in()
    sick.set(failing=NO_ETCD)
    apilb, reload_into = start_release("--check-interval=1h", "--check-fall=1", "--check-rise=99",
                                       backends=[sick, well])
    apilb.wait_ready(well)
    apilb.wait_backend(sick, health="unready")
    with connect(apilb.address) as client:
        client.send(client_hello())
        assert client.read(1)
        client.reset()
    wait_until(lambda: apilb.connections() == 0)
    # The control thread counts a handshake's end a moment after the connection has closed.
    wait_until(lambda: any(value for key, value in counters(apilb).items()
                           if key.family == "apilb_backend_handshakes_total"))
    # A few probes cannot make it ready again, so only a reload that forgot its health could.
    sick.set(failing=[])
    # Each reload counts itself, and probes anew.
    moving = ("apilb_reloads_total", "apilb_backend_probe_duration_seconds")
    before = {key: value for key, value in counters(apilb).items() if key.family not in moving}
    assert any(before.values())
    for build in builds:
        uptime = apilb.status()["uptime_seconds"]
        reload_into(build)
        assert_kept(before, counters(apilb))
        assert [apilb.backend(each)["health"] for each in (sick, well)] == ["unready", "ready"]
        assert apilb.status()["uptime_seconds"] >= uptime


@pytest.mark.parametrize("writer, reader", [(RELEASE, TODAY), (TODAY, RELEASE)],
                         ids=["forward", "back"])
def test_a_cold_start_reads_the_others_state_file(start_apilb, engine, state_file, writer, reader):
    with unused_addresses(4) as (kept, drained, removed, added):
        port = kept.rpartition(":")[2]
        flags = ("--check=none", f"--state-file={state_file}",
                 f"--backends={kept},{drained},{removed},localhost:{port}")
        first = start_apilb(*flags, binary=writer / "apilb")
        first.wait_backend(f"127.0.0.1:{port}", name="localhost")
        for method, path in [("PUT", f"{added}?weight=7&priority=3"), ("DELETE", removed),
                             ("DELETE", f"127.0.0.1:{port}"), ("POST", f"{drained}/drain")]:
            assert first.api(method, f"/v1/backends/{path}")["persisted"]
        ordered, saved = orders(first), json.loads(state_file.read_text())
        lists = {key: saved[key] for key in ("added", "removed", "excluded", "drained")}
        assert all(lists.values())
        first.kill()

        second = start_apilb(*flags, binary=reader / "apilb")
        wait_until(lambda: orders(second) == ordered, lambda: f"{ordered}; got {orders(second)}")
        assert_state_whole(second, state_file, lists)


def test_a_config_that_has_lost_its_keys_is_refused(start_release, tmp_path, tcp_backend, own):
    apilb, reload_into = start_release("--check=none", backends=[tcp_backend])
    config = tmp_path / "apilb.yaml"
    config.write_text("allow: 127.0.0.0/8\n")
    reload_into(RELEASE)
    client, server = map(own, converse(apilb.address, tcp_backend))
    config.write_text("")
    with pytest.raises(AssertionError, match="had keys and now has none"):
        reload_into(TODAY)
    client.send(b"intact")
    assert server.read(6) == b"intact"


def test_a_config_that_was_always_blank_is_taken(start_release, tmp_path):
    """This also fails if a flag is dropped or its default changes, which looks like a lost key."""
    apilb, reload_into = start_release()
    (tmp_path / "apilb.yaml").write_text("# Nothing yet.\n")
    reload_into(RELEASE)
    reload_into(TODAY)
