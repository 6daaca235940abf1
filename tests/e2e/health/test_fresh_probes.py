"""Faults that a probe's kept connection hides, and silence that outlasts a reload."""

import time

import pytest

from e2e.control import warnings
from rig.certificates import Authority, authority
from rig.client import answers
from rig.needs import usable_engines
from rig.process import run
from rig.wait import holds_for, wait_until
from rig.watch import watch_each


@pytest.fixture
def start_on_each_engine(start_apilb):
    """They meet the same fault at once, which halves the wait."""
    def start(*flags, backends):
        balancers = [start_apilb(*flags, backends=backends, engine=engine)
                     for engine in usable_engines()]
        for apilb in balancers:
            apilb.wait_ready()
        return balancers

    return start


def drop_toward(namespace, backend, match):
    namespace.run("nft", "add table inet fresh; "
                  "add chain inet fresh input { type filter hook input priority 0; }; "
                  f"add rule inet fresh input tcp dport {backend.port} {match} drop")


def repair(namespace):
    namespace.run("nft", "delete table inet fresh")


def open_watches(own, balancers, backends, count):
    return [own(watch) for apilb in balancers
            for watch in watch_each(apilb.address, [each.name for each in backends], count)]


def reload_until(done, balancers, period):
    while not done():
        for apilb in balancers:
            apilb.ctl("reload")
        due = time.monotonic() + period
        while time.monotonic() < due and not done():
            time.sleep(0.02)


def test_dropped_large_packets_make_a_suspect(namespace, stand_ins, start_on_each_engine, tmp_path):
    victim = stand_ins[0]
    # As on a wire: otherwise loopback joins small packets into large ones.
    namespace.run("ip", "link", "set", "lo", "mtu", "1500", "gso_max_segs", "1")
    token = tmp_path / "token"
    token.write_text("t" * 3000)  # Even an ordinary probe is then more than one packet.
    for each in stand_ins:
        each.set(tokens=[token.read_text()])
    balancers = start_on_each_engine(f"--check-ca={authority().cert}",
                                     f"--check-token-file={token}", backends=stand_ins)
    drop_toward(namespace, victim, "meta length > 1400")
    wait_until(lambda: all("MTU" in apilb.backend(victim).get("suspect", "")
                           for apilb in balancers))
    for apilb in balancers:
        assert victim.name not in answers(apilb.address, 12)
        assert "SUSPECT " + victim.address in apilb.ctl("status").stdout

    for apilb in balancers:
        apilb.ctl("reload")
    holds_for(4, lambda: all((entry := apilb.backend(victim))["health"] == "ready"
                             and entry.get("suspect") for apilb in balancers))
    repair(namespace)
    wait_until(lambda: not any(apilb.backend(victim).get("suspect") for apilb in balancers),
               timeout=8)


def test_a_lone_backend_is_never_suspect_but_gets_a_warning(namespace, start_stand_in, start_apilb):
    namespace.run("ip", "link", "set", "lo", "mtu", "1500", "gso_max_segs", "1")
    backend = start_stand_in()
    drop_toward(namespace, backend, "meta length > 1400")
    apilb = start_apilb("--check-interval=100ms", backends=[backend])
    assert "MTU" in wait_until(lambda: warnings(apilb).get("new_connections_failing"))
    assert "suspect" not in apilb.backend(backend)


def test_dropped_syns_cut_nothing(namespace, stand_ins, start_on_each_engine, own):
    victim = stand_ins[0]
    balancers = start_on_each_engine(backends=stand_ins)
    watches = open_watches(own, balancers, stand_ins, 10)

    def all_is_kept():
        return (not any(watch.ended for watch in watches)
                and all(apilb.backend(victim)["health"] == "unreachable" for apilb in balancers))

    drop_toward(namespace, victim, "tcp flags syn")
    for apilb in balancers:
        assert "old connection works" in apilb.wait_backend(victim, health="unreachable")["reason"]
    holds_for(6, all_is_kept)
    for apilb in balancers:
        apilb.ctl("reload")
    holds_for(7, all_is_kept)
    repair(namespace)
    for apilb in balancers:
        apilb.wait_ready()


def test_nor_do_they_when_a_reload_comes_at_once(namespace, stand_ins, start_on_each_engine, own):
    balancers = start_on_each_engine(backends=stand_ins)
    watches = open_watches(own, balancers, stand_ins, 3)
    drop_toward(namespace, stand_ins[0], "tcp flags syn")
    for apilb in balancers:
        apilb.ctl("reload")
    holds_for(7, lambda: not any(watch.ended for watch in watches))
    assert all(apilb.backend(stand_ins[0])["health"] == "unreachable" for apilb in balancers)


def test_a_certificate_that_expires_is_found(start_stand_in, start_on_each_engine, tmp_path):
    ca = Authority("short-lived")
    identity = ca.server("s1")
    expiry = int(time.time()) + 8
    (tmp_path / "index").touch()
    (tmp_path / "ca.conf").write_text(
        f"[ca]\ndefault_ca=own\n[own]\ndatabase={tmp_path}/index\nserial={tmp_path}/serial\n"
        "policy=any\ndefault_md=sha256\n[any]\ncommonName=supplied\n")
    run("openssl", "req", "-new", "-key", identity.key, "-subj", "/CN=kubernetes",
        "-out", tmp_path / "request")
    run("openssl", "ca", "-batch", "-notext", "-config", tmp_path / "ca.conf", "-create_serial",
        "-cert", ca.cert, "-keyfile", ca.key, "-outdir", tmp_path, "-in", tmp_path / "request",
        "-enddate", time.strftime("%y%m%d%H%M%SZ", time.gmtime(expiry)), "-out", identity.cert)
    backend = start_stand_in(ca=ca, identity=identity)
    balancers = start_on_each_engine("--check-interval=200ms", f"--check-ca={ca.cert}",
                                     backends=[backend])
    for apilb in balancers:
        assert apilb.metric("apilb_backend_certificate_expiry_timestamp_seconds") == expiry
        assert backend.address in warnings(apilb)["certificate_expiring"]
    for apilb in balancers:
        assert "expired" in apilb.wait_backend(backend, health="untrusted")["reason"]
    assert time.time() < expiry + 5
    holds_for(1, lambda: all(apilb.backend(backend)["health"] == "untrusted"
                             for apilb in balancers))


@pytest.mark.parametrize("period", [0.5, 1, 3])
def test_reloads_do_not_put_off_an_eviction(stand_ins, start_on_each_engine, own, period):
    victim = stand_ins[0]
    balancers = start_on_each_engine(backends=stand_ins)
    watches = open_watches(own, balancers, stand_ins, 1)
    doomed = [watch for watch in watches if watch.server == victim.name]
    # A process's first handshake is slow, and would pass for the backend's usual one.
    wait_until(lambda: sum(request["path"] == "*" for request in victim.record().requests)
               > len(balancers))
    victim.freeze()
    began = time.monotonic()
    reload_until(lambda: all(watch.ended for watch in doomed) or time.monotonic() > began + 15,
                 balancers, period)
    assert [watch for watch in watches if watch.ended] == doomed
    waits = [watch.ended - began for watch in doomed]
    print(f"freed after {waits}")
    # The time that a busy machine adds to each reload is a pause, and does not count.
    assert 3.9 < min(waits) and max(waits) < 8


def test_reloads_evict_no_slow_backend(stand_ins, start_on_each_engine, own):
    late, slow, _ = stand_ins
    balancers = start_on_each_engine(backends=stand_ins)
    watches = open_watches(own, balancers, stand_ins, 1)
    slow.set(handshake_delay=3)
    for apilb in balancers:
        wait_until(lambda: "no TLS handshake" in apilb.backend(slow).get("suspect", ""))
    late.set(readyz_delay=600)
    end = time.monotonic() + 7
    reload_until(lambda: time.monotonic() > end, balancers, 0.5)
    assert not any(watch.ended for watch in watches)
