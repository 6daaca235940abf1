"""Starting and stopping: frontends, the control socket, workers and signals."""

import os
import resource
import signal
import stat
import time
from pathlib import Path

import pytest

from e2e.control import Conversations, wait_event
from rig import needs
from rig.address import ReservedPort, split
from rig.apilb import http_request
from rig.tcp import connect, is_reset
from rig.wait import holds_for, wait_until

ADMIN = "--admin-listen=127.0.0.1:0"


def refuses(address):
    try:
        connect(address).close()
    except ConnectionError:
        return True
    return False


def failure_to_start(start_apilb, *flags, **options):
    apilb = start_apilb(*flags, wait=False, **options)
    assert apilb.wait() == 1
    return apilb.log.splitlines()[-1]


def test_second_instance_fails_and_leaves_the_first_alone(start_apilb, tcp_backend, own):
    first = start_apilb("--check=none", ADMIN, backends=[tcp_backend])
    for flag, taken in [("--listen", first.address), ("--control-socket", first.control_socket),
                        ("--admin-listen", first.status()["admin_address"])]:
        message = failure_to_start(start_apilb, f"{flag}={taken}")
        assert str(taken) in message and "in use" in message
    assert own(Conversations(first.address, 1, tcp_backend)).working() == 1


@pytest.mark.usefixtures("engine")
def test_restart_after_kill_takes_the_same_port_and_socket(start_apilb, tcp_backend, own):
    flags = ["--check=none", f"--listen={own(ReservedPort()).address}"]
    first = start_apilb(*flags, backends=[tcp_backend], umask=0)
    assert stat.S_IMODE(first.control_socket.stat().st_mode) == 0o600
    own(Conversations(first.address, 1, tcp_backend))
    first.kill()
    assert first.control_socket.exists()
    second = start_apilb(*flags, f"--control-socket={first.control_socket}", backends=[tcp_backend])
    assert own(Conversations(second.address, 1, tcp_backend)).working() == 1
    second.stop()
    assert not first.control_socket.exists()


def test_file_in_the_place_of_the_socket_is_kept(start_apilb, own):
    earlier = start_apilb()
    earlier.stop()
    earlier.control_socket.write_text("precious")
    assert "not a socket" in failure_to_start(start_apilb,
                                              f"--control-socket={earlier.control_socket}")
    assert earlier.control_socket.read_text() == "precious"


def test_no_socket_takes_the_place_of_a_closed_standard_error(start_apilb):
    apilb = start_apilb(prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert os.readlink(f"/proc/{apilb.pid}/fd/2") == "/dev/null"


def test_flood_on_one_frontend_leaves_the_other_its_share(start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", "--max-connections=20", backends=[tcp_backend],
                        listen="internal=127.0.0.1:0,public=127.0.0.1:0")
    public, internal = apilb.frontend("public"), apilb.frontend("internal")
    own(Conversations(public, 15, tcp_backend, crowd=True))
    assert all(is_reset(public) for _ in range(10))
    assert own(Conversations(internal, 5, tcp_backend)).working() == 5
    assert is_reset(internal)
    assert {each["name"]: (each["connections"], each["connections_total"])
            for each in apilb.status()["frontends"]} == {"internal": (5, 5), "public": (15, 15)}
    assert apilb.metric("apilb_frontend_closes_total", frontend="public",
                        reason="max_connections") == 10


@pytest.mark.parametrize("host, listen", [("192.0.2.10", "192.0.2.10:443"),
                                          ("2001:db8::10", "[2001:db8::10]:443")])
def test_virtual_ip_serves_once_it_arrives(namespace, start_apilb, tcp_backend, own, host, listen):
    apilb = start_apilb("--check=none", listen=listen, backends=[tcp_backend])
    namespace.run("ip", "address", "add", host, "dev", "lo", *(["nodad"] if ":" in host else []))
    assert own(Conversations(listen, 1, tcp_backend)).working() == 1
    assert apilb.connections() == 1


def test_without_frontends_it_only_reports_health(start_apilb, start_stand_in):
    backend = start_stand_in()
    apilb = start_apilb(ADMIN, "--check-interval=100ms", listen="", backends=[backend])
    admin = apilb.status()["admin_address"]
    apilb.ctl("wait")
    assert apilb.status()["frontends"] == [] and "FRONTEND" not in apilb.ctl("status").stdout
    assert http_request(admin, "GET", "/readyz").status == 200
    backend.kill()
    wait_until(lambda: http_request(admin, "GET", "/readyz").status == 503)
    assert http_request(admin, "GET", "/livez").status == 200


def test_control_socket_can_be_turned_off(start_apilb, tcp_backend, own):
    apilb = start_apilb("--control-socket=", "--check=none", "--log-format=json",
                        backends=[tcp_backend], wait=False)
    address = wait_event(apilb, "listening")["address"]
    assert own(Conversations(address, 1, tcp_backend)).working() == 1
    sockets = {os.readlink(link) for link in Path(f"/proc/{apilb.pid}/fd").iterdir()}
    named = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    assert not [fields for fields in named if fields[7:] and f"socket:[{fields[6]}]" in sockets]


def test_shutdown_delay_fails_readiness_but_serves(start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", ADMIN, "--shutdown-delay=1h", backends=[tcp_backend])
    admin = apilb.status()["admin_address"]
    assert http_request(admin, "GET", "/readyz").status == 200
    apilb.signal(signal.SIGTERM)
    wait_until(lambda: http_request(admin, "GET", "/readyz").status == 503)
    assert http_request(admin, "GET", "/livez").status == 200
    assert apilb.ctl("status").stdout.startswith("STOPPING")
    assert own(Conversations(apilb.address, 2, tcp_backend)).working() == 2
    apilb.signal(signal.SIGTERM)
    assert apilb.wait() == 0


@pytest.mark.usefixtures("engine")
def test_after_the_delay_it_refuses_and_waits_for_connections(start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", "--shutdown-delay=300ms", shutdown_grace="1h",
                        backends=[tcp_backend])
    address = apilb.address
    conversations = own(Conversations(address, 2, tcp_backend))
    began = time.monotonic()
    apilb.signal(signal.SIGINT)
    # Look without connecting: a client that nobody answers would hold up the exit.
    listening = f":{split(address)[1]:04X} 00000000:0000 0A"
    wait_until(lambda: listening not in Path("/proc/net/tcp").read_text())
    assert time.monotonic() - began >= 0.3 and refuses(address)
    holds_for(0.2, lambda: conversations.working() == 2)
    conversations.close()
    assert apilb.wait() == 0


def test_grace_ends_with_a_reset_and_success(start_apilb, tcp_backend, own):
    apilb = start_apilb("--check=none", shutdown_grace="200ms", backends=[tcp_backend])
    ((client, _),) = own(Conversations(apilb.address, 1, tcp_backend)).pairs
    apilb.stop()
    assert client.read_to_end() == (b"", "reset")


def test_soft_descriptor_limit_is_raised(start_apilb):
    apilb = start_apilb("--log-format=json", prefix=["prlimit", "--nofile=64:1000"])
    assert resource.prlimit(apilb.pid, resource.RLIMIT_NOFILE) == (1000, 1000)
    warning = wait_event(apilb, "max_connections_lowered")
    assert 250 < warning["max_connections"] == apilb.status()["max_connections"] < 500


def test_workers_follow_affinity(start_apilb):
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    assert start_apilb(prefix=one_cpu).status()["workers"] == 1
    assert start_apilb("--workers=3", prefix=one_cpu).status()["workers"] == 3


@pytest.fixture
def cgroup():
    """A new cgroup with the cpu controller. Name it before start_apilb, so that it ends empty."""
    needs.require_root()
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own_path = line.split(":", 2)
        if "cpu" in controllers.split(","):
            parent = Path("/sys/fs/cgroup/cpu" + own_path)
            break
    else:
        # In v2, only the root may have both processes and limited children.
        parent = Path("/sys/fs/cgroup")
    made = parent / f"apilb-test-{os.getpid()}"
    try:
        made.mkdir()
    except OSError as error:
        needs.unavailable(f"cannot make a cgroup: {error}")
    yield made
    made.rmdir()


def test_workers_follow_the_cgroup_quota(cgroup, start_apilb):
    if len(os.sched_getaffinity(0)) < 2:
        needs.unavailable("needs two CPUs")
    join_cgroup = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs"]
    quota = [each for each in (cgroup / "cpu.max", cgroup / "cpu.cfs_quota_us") if each.exists()]
    if not quota:
        needs.unavailable("the cpu controller is not enabled for new cgroups")
    for microseconds, workers in [(80_000, 1), (150_000, 2)]:  # In each period of 100,000.
        quota[0].write_text(str(microseconds))
        assert start_apilb(prefix=join_cgroup).status()["workers"] == workers
