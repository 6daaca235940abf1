"""/readyz moves a virtual IP, so it must say whether clients can be served."""

import signal
import socket
import time

import pytest
import yaml

from rig import proxy
from rig.address import split
from rig.apilb import http_request
from rig.certificates import Authority, authority
from rig.client import get
from rig.stand_in import STARTING
from rig.wait import holds_for, wait_until
from rig.watch import Watch

ADMIN = "--admin-listen=127.0.0.1:0"


def ready(apilb, query=""):
    status = apilb.request("GET", "/readyz" + query).status
    assert status in (200, 503)
    return status == 200


def warnings(apilb):
    return [warning["kind"] for warning in apilb.status()["warnings"]]


@pytest.fixture(scope="module")
def former_ca():
    return f"--check-ca={Authority('former').cert}"


def test_a_stale_ca_is_a_warning_and_no_outage(start_apilb, stand_ins, former_ca):
    apilb = start_apilb(former_ca, backends=stand_ins)
    for backend in stand_ins:
        apilb.wait_backend(backend, health="untrusted", usable=True)
    assert ready(apilb) and apilb.metric("apilb_ready") == 1
    assert warnings(apilb) == ["ca_mismatch"]
    assert apilb.ctl("status", check=False).stdout.startswith("DEGRADED")
    for backend in stand_ins:
        backend.kill()
    wait_until(lambda: not ready(apilb), "/readyz to fail")


@pytest.mark.parametrize("fault", ["same name, other key", "expired copy", "server name"])
def test_a_failure_that_our_settings_explain_is_no_outage(start_apilb, start_stand_in, fault):
    flags = {
        "same name, other key": lambda: [f"--check-ca={Authority().cert}"],
        "expired copy": lambda: [f"--check-ca={authority().expired_copy()}"],
        "server name": lambda: [f"--check-ca={authority().cert}", "--check-server-name=other"],
    }[fault]()
    backend = start_stand_in()
    apilb = start_apilb(*flags, backends=[backend])
    apilb.wait_backend(backend, health="untrusted", usable=True)
    assert ready(apilb) and "ca_mismatch" in warnings(apilb)
    assert get(apilb.address).status == 200


@pytest.mark.parametrize("stale_ca", [False, True])
@pytest.mark.parametrize("issue, cause", [(Authority.expired, "has expired"),
                                          (Authority.not_yet_valid, "not yet valid"),
                                          (lambda ca, name: ca.client(name), "purpose")])
def test_a_certificate_that_no_ca_could_pass_is_no_last_resort(start_apilb, start_stand_in,
                                                               former_ca, issue, cause, stale_ca):
    backend = start_stand_in(identity=issue(authority(), "invalid"))
    apilb = start_apilb(former_ca if stale_ca else f"--check-ca={authority().cert}",
                        backends=[backend])
    assert cause in apilb.wait_backend(backend, health="untrusted", usable=False)["reason"]
    assert not ready(apilb) and "ca_mismatch" not in warnings(apilb)
    apilb.ctl("reload")
    assert not ready(apilb)
    backend.present(authority().server("renewed"))
    wait_until(lambda: ready(apilb), "/readyz to pass")


def test_a_stale_ca_hides_no_expired_certificate(start_apilb, start_stand_in, former_ca):
    expired, good = start_stand_in(identity=authority().expired("invalid")), start_stand_in("good")
    apilb = start_apilb(former_ca, "--balance=round-robin", backends=[expired, good])
    apilb.wait_backend(expired, health="untrusted", usable=False)
    apilb.wait_backend(good, health="untrusted", usable=True)
    assert {get(apilb.address).json()["server"] for _ in range(10)} == {"good"}


def test_a_stale_ca_hides_no_failure(start_apilb, start_stand_in, former_ca, own):
    frozen = start_stand_in()
    apilb = start_apilb(former_ca, backends=[frozen])
    watch = own(Watch(apilb.address))
    good, starting = start_stand_in("good"), start_stand_in(failing=STARTING)
    apilb.ctl("add", good.address, starting.address)
    for backend in (frozen, good, starting):
        apilb.wait_backend(backend, health="untrusted")
    frozen.freeze()
    wait_until(lambda: apilb.connections() == 0, "the eviction", timeout=6.5)
    watch.close()
    assert {get(apilb.address).json()["server"] for _ in range(10)} == {"good"}
    assert ready(apilb)


def test_a_foreign_backend_is_usable_only_while_no_other_is(start_apilb, start_stand_in):
    ca = Authority("own")
    ours, foreign = start_stand_in(ca=ca), start_stand_in()
    apilb = start_apilb(f"--check-ca={ca.cert}", backends=[ours, foreign])
    apilb.wait_ready(ours)
    apilb.wait_backend(foreign, health="untrusted", usable=False)
    assert warnings(apilb) == []
    ours.kill()
    apilb.wait_backend(foreign, health="untrusted", usable=True)


def test_a_slow_last_backend_counts_until_it_is_silent(start_apilb, start_stand_in):
    backend = start_stand_in(handshake_delay=4, readyz_delay=4, keep_alive=False)
    apilb = start_apilb("--check-timeout=6s", backends=[backend])
    holds_for(9, lambda: ready(apilb), "/readyz")
    assert get(apilb.address).status == 200
    backend.freeze()
    wait_until(lambda: not ready(apilb), "/readyz to fail", timeout=11)


@pytest.mark.parametrize("has_default", [True, False])
def test_the_default_pool_decides_where_it_has_backends(start_apilb, stand_ins, tmp_path,
                                                        has_default):
    apiserver, ingress, _ = stand_ins
    config = tmp_path / "apilb.yaml"
    config.write_text(yaml.safe_dump(
        {"pools": {"ingress": {"listen": "ingress=127.0.0.2:0", "backends": [ingress.address]}}}))
    apilb = start_apilb(f"--config={config}", backends=[apiserver] if has_default else [])
    assert ready(apilb)
    (apiserver if has_default else ingress).kill()
    wait_until(lambda: not ready(apilb), "/readyz to fail")
    assert apilb.metric("apilb_ready") == 0
    assert ready(apilb, "?pool=ingress") == has_default


@pytest.mark.parametrize("piece", [1000, 5])
@pytest.mark.parametrize("header", [
    proxy.LOCAL, proxy.version_1("192.0.2.1:1", "192.0.2.2:2"), b"PROXY UNKNOWN\r\n",
    proxy.version_2("192.0.2.1:1", "192.0.2.2:2", b"\x04\x00\x3e" + bytes(62)), b""],
    ids=["local", "text", "unknown", "extensions", "none"])
def test_a_health_check_may_begin_with_a_proxy_header(start_apilb, tcp_backend, header, piece):
    apilb = start_apilb(ADMIN, "--accept-proxy=127.0.0.1", "--check=none", backends=[tcp_backend])
    admin = apilb.status()["admin_address"]
    request = header + b"GET /readyz HTTP/1.0\r\n\r\n"
    with socket.create_connection(split(admin), timeout=10) as checker:
        checker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(request), piece):
            checker.sendall(request[start:start + piece])
            time.sleep(0.002)
        assert checker.makefile("rb").readline().split()[1] == b"200"
    # These begin with the same letter as a header of version 1.
    assert http_request(admin, "POST", "/readyz").status == 405


def test_a_local_check_that_moves_the_address_cuts_a_stop_short(namespace, start_apilb,
                                                                start_stand_in, own):
    namespace.add_address("192.0.2.1")
    apilb = start_apilb("--admin-listen=:9643", "--shutdown-delay=1m", shutdown_grace="1m",
                        backends=[start_stand_in()])
    watch = own(Watch(apilb.address))
    assert http_request("127.0.0.1:9643", "GET", "/readyz?moves-address").status == 200
    apilb.signal(signal.SIGTERM)
    wait_until(lambda: not ready(apilb))
    assert http_request("192.0.2.1:9643", "GET", "/readyz?moves-address").status == 503
    holds_for(0.5, lambda: not watch.ended, "the watch")
    assert http_request("127.0.0.1:9643", "GET", "/readyz?moves-address").status == 503
    assert apilb.wait(timeout=5) == 0
    wait_until(lambda: watch.ended, timeout=1)
