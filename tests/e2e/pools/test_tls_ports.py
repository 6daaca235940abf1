"""Extra ports that speak TLS get probes that they do not log, and that see a freeze."""

import contextlib
import time

import pytest

from e2e.pooling import Greeter
from rig.client import Client
from rig.tcp import TcpBackend
from rig.wait import holds_for, wait_until
from rig.watch import Watch

pytestmark = pytest.mark.usefixtures("namespace")

JOIN = "127.0.0.1:9345"
HOSTS = ["127.0.0.11", "127.0.0.12"]
QUICK = ("--check-interval=100ms", "--check-connect-timeout=500ms", "--evict-after=500ms")


@pytest.fixture
def start(namespace, start_apilb, own):
    """start(FLAG...) gives an apilb whose backends are HOSTS, with the extra port 9345."""
    def start(*flags):
        apiservers = [own(Greeter("api", host, 6443)) for host in HOSTS]
        return start_apilb("--extra-ports=9345", "--check=tcp", *flags, backends=apiservers,
                           listen="127.0.0.1:6443")
    return start


@pytest.fixture
def start_ports(start_stand_in):
    return lambda **switches: [start_stand_in(host=host, port=9345, **switches) for host in HOSTS]


def port_status(apilb, host=HOSTS[0]):
    [port] = apilb.backend(f"{host}:6443")["extra_ports"]
    return port


def wait_health(apilb, health, host=HOSTS[0]):
    wait_until(lambda: port_status(apilb, host)["health"] == health,
               lambda: f"{health}; got {port_status(apilb, host)}")


def wait_probes(apilb, count, host=HOSTS[0]):
    """Until that many more probes of the port have passed."""
    def passed():
        return apilb.metric("apilb_backend_probe_duration_seconds_count", backend=f"{host}:9345")
    wanted = passed() + count
    wait_until(lambda: passed() >= wanted, f"{count} more probes")


def wait_handshakes(port, count=3):
    wanted = port.record().accepted + count
    wait_until(lambda: port.record().accepted >= wanted, f"{count} handshakes")


@pytest.mark.parametrize("tls13", [True, False], ids=["TLS 1.3", "TLS 1.2"])
def test_its_handshakes_are_complete_and_send_no_request(start, start_ports, tls13):
    port, _ = start_ports(tls13=tls13)
    apilb = start(*QUICK)
    wait_handshakes(port, 4)
    record = port.record()
    assert (record.failed_handshakes, record.requests) == (0, [])
    assert port_status(apilb)["health"] == "ready"


def test_a_client_that_only_listens_is_freed_from_a_frozen_port_within_6_s(start, start_ports, own):
    ports = {port.name: port for port in start_ports()}
    apilb = start()
    watches = {watch.server: watch for watch in (own(Watch(JOIN)) for _ in ports)}
    frozen, other = ports.values()
    wait_handshakes(frozen, 2)
    frozen.freeze()
    frozen_at = time.monotonic()
    assert wait_until(lambda: watches[frozen.name].ended) - frozen_at < 6
    assert not watches[other.name].ended
    assert "no TLS handshake" in port_status(apilb)["reason"]
    frozen.thaw()
    wait_health(apilb, "ready")


def test_a_frozen_port_stays_out_after_a_reload(start, start_ports):
    frozen, _ = start_ports()
    apilb = start(*QUICK)
    wait_handshakes(frozen)
    frozen.freeze()
    apilb.ctl("reload")
    wait_health(apilb, "unreachable")
    apilb.ctl("reload")
    holds_for(1, lambda: port_status(apilb)["health"] == "unreachable")


@pytest.mark.parametrize("tls13", [True, False], ids=["TLS 1.3", "TLS 1.2"])
def test_a_port_that_demands_a_certificate_gets_a_handshake_only_when_a_client_waits(
        start, start_ports, own, tls13):
    ports = {port.name: port for port in start_ports(demand_certificate=True, tls13=tls13)}
    apilb = start(*QUICK)
    frozen = next(iter(ports.values()))
    wait_probes(apilb, 10)
    before = frozen.record()
    assert before.failed_handshakes >= 1
    apilb.ctl("reload")
    wait_probes(apilb, 10)
    assert frozen.record() == before

    client = {each.server: each for each in (own(Client(JOIN)) for _ in ports)}[frozen.name]
    assert client.get().status == 200
    frozen.freeze()
    with pytest.raises(ConnectionError):
        # A signal takes a moment to stop every thread, so a request may still be answered.
        wait_until(lambda: client.get().status != 200, "the eviction")
    assert "no TLS handshake" in port_status(apilb)["reason"]
    apilb.ctl("reload")
    holds_for(0.5, lambda: port_status(apilb)["health"] == "unreachable")
    frozen.thaw()
    wait_health(apilb, "ready")


@pytest.mark.parametrize("fault", [{"alert": True}, {"ignored_share": 1}], ids=["alert", "silence"])
def test_tls_is_found_on_a_port_that_was_still_starting(start, start_ports, fault):
    port, _ = start_ports(**fault)
    apilb = start(*QUICK)
    wait_probes(apilb, 8)
    assert port_status(apilb)["health"] == "ready"
    port.set(alert=False, ignored_share=0)
    wait_handshakes(port)
    port.freeze()
    wait_health(apilb, "unreachable")


def test_a_plain_port_gets_one_client_hello_and_then_only_connects(start, own):
    port = own(TcpBackend(HOSTS[0], 9345))
    apilb = start(*QUICK)
    with port.accept() as survey:
        assert survey.read(1) == b"\x16"
        survey.send(b"SSH-2.0-plain\r\n")
        survey.read_to_end()
    apilb.ctl("reload")
    for _ in range(5):
        with port.accept() as probe:
            assert probe.read_to_end() == (b"", "fin")
    assert port_status(apilb)["health"] == "ready"


def test_a_plain_port_that_never_answers_stays_ready_and_gets_ever_fewer_hellos(start, own):
    port = own(TcpBackend(HOSTS[0], 9345))
    apilb = start(*QUICK)
    wait_health(apilb, "ready")
    holds_for(3, lambda: port_status(apilb)["health"] == "ready")
    hellos = 0
    while not port.silent_for(0):
        with port.accept() as peer:
            hellos += peer.read_to_end()[0].startswith(b"\x16")
    assert 2 <= hellos <= 3  # They are due after 0, 1.5 and 4 s.


def test_a_port_may_come_back_with_another_protocol(start, start_stand_in, own):
    with contextlib.closing(start_stand_in(host=HOSTS[0], port=9345)) as port:
        apilb = start(*QUICK)
        wait_handshakes(port)
    wait_health(apilb, "refused")
    with contextlib.closing(TcpBackend(HOSTS[0], 9345)):
        wait_health(apilb, "ready")
    wait_health(apilb, "refused")
    port = start_stand_in(host=HOSTS[0], port=9345)
    wait_handshakes(port)
    port.freeze()
    wait_health(apilb, "unreachable")
