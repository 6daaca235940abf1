"""Two machines behind a virtual IP, with the keepalived config as shipped."""

import os
import signal
import time

import pytest

from rig import needs
from rig.apilb import ROOT
from rig.namespace import Namespace
from rig.process import Process, run
from rig.wait import holds_for, wait_until
from rig.watch import Watch

VIRTUAL_IP = "192.0.2.10"
ENDPOINT = f"{VIRTUAL_IP}:443"


class Keepalived(Process):
    def __init__(self, directory):
        directory.mkdir()
        # A copy, because keepalived refuses a config by its mode.
        (directory / "config").write_text((ROOT / "deploy/keepalived/keepalived.conf").read_text())
        super().__init__(["keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
                          f"--use-file={directory}/config", f"--pid={directory}/pid",
                          f"--vrrp_pid={directory}/vrrp.pid"], start_new_session=True)

    def close(self):
        os.killpg(self.pid, signal.SIGKILL)
        super().close()
        print(self.log)


class Balancer:
    """A machine on the cluster's network."""

    def __init__(self, cluster, number, own, start_apilb, directory):
        self.namespace = own(Namespace())
        self.port = f"balancer{number}"
        run("ip", "link", "add", self.port, "up", "master", "lan", "type", "veth",
            "peer", "eth0", "netns", self.namespace.path)
        with self.namespace.entered():
            run("ip", "address", "add", f"192.0.2.{number}/24", "dev", "eth0")
            run("ip", "link", "set", "eth0", "up")
            own(Keepalived(directory / self.port))
        self.reach_apiservers(True)
        self._start = lambda: start_apilb("--admin-listen=127.0.0.1:9643", listen=":443",
                                          backends=cluster.apiservers, shutdown_grace=None)
        self.start()

    def start(self):
        with self.namespace.entered():
            self.apilb = self._start()

    def reach_apiservers(self, can):
        self.namespace.run("ip", "route", "add" if can else "delete", "default",
                           "via", "192.0.2.254")

    def active(self):
        return f" {VIRTUAL_IP}/" in self.namespace.run("ip", "address", "show", "eth0")


@pytest.fixture
def balancers(cluster, own, start_apilb, tmp_path):
    """The active one, then the other."""
    needs.require("keepalived", "curl")
    needs.require_root()
    run("ip", "link", "add", "lan", "up", "type", "bridge")
    try:
        run("ip", "address", "add", "192.0.2.254/24", "dev", "lan")
        pair = [Balancer(cluster, number, own, start_apilb, tmp_path) for number in (1, 2)]
        wait_until(lambda: sum(each.active() for each in pair) == 1)
        holds_for(3, lambda: sum(each.active() for each in pair) == 1, "one holder of the address")
        yield sorted(pair, key=Balancer.active, reverse=True)
    finally:
        for link in ("balancer1", "balancer2", "lan"):
            run("ip", "link", "delete", link, check=False)


@pytest.mark.parametrize("fault", ["apilb killed", "apilb frozen", "machine gone"])
def test_kubectl_works_again_within_five_seconds(cluster, balancers, own, fault):
    def wait_for_kubectl():
        # One that reached the faulty machine hangs for 10 s, so the next does not wait for it.
        tries = []
        for _ in range(60):
            tries.append(own(cluster.start_kubectl("get", "--raw=/version", via=ENDPOINT)))
            time.sleep(0.3)
            if any(each.popen.poll() == 0 for each in tries):
                return
        pytest.fail(tries[-1].log)
    active, standby = balancers
    cluster.kubectl("get", "--raw=/version", via=ENDPOINT)
    assert standby.apilb.status()["frontends"][0]["connections_total"] == 0

    started = time.monotonic()
    if fault == "apilb killed":
        active.apilb.kill()
    elif fault == "apilb frozen":
        active.apilb.freeze()
    else:
        run("ip", "link", "set", active.port, "nomaster")
    wait_for_kubectl()
    elapsed = time.monotonic() - started

    print(f"{fault}: kubectl worked after {elapsed:.1f} s")
    assert elapsed < 5
    assert standby.active()
    assert standby.apilb.status()["frontends"][0]["connections_total"] > 0


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_frees_the_watches_and_leaves_the_address(cluster, balancers, own, ending):
    active, standby = balancers
    watch = own(Watch(ENDPOINT))
    started = time.monotonic()
    if ending == "stop":
        active.apilb.stop()
    else:
        active.apilb.kill()
        time.sleep(1)  # The unit's RestartSec.
    active.start()
    wait_until(lambda: watch.ended, "the watch to end", timeout=2)
    again = own(Watch(ENDPOINT))
    elapsed = time.monotonic() - started

    print(f"{ending}: the watch was open again after {elapsed:.1f} s")
    assert elapsed < 2
    holds_for(6, lambda: active.active() and not standby.active() and not again.ended,
              "the same holder")


def test_the_address_goes_to_a_machine_that_can_serve_and_stays_if_none_can(cluster, balancers):
    def only(holder):
        return [each.active() for each in balancers] == [each is holder for each in balancers]
    first, second = balancers
    first.reach_apiservers(False)
    wait_until(lambda: only(second), "the address to move", timeout=12)
    cluster.kubectl("get", "--raw=/version", via=ENDPOINT)

    second.reach_apiservers(False)
    wait_until(lambda: second.apilb.request("GET", "/readyz").status == 503)
    holds_for(6, lambda: only(second), "the last holder")

    second.reach_apiservers(True)
    wait_until(lambda: second.apilb.request("GET", "/readyz").status == 200)
    first.reach_apiservers(True)
    holds_for(6, lambda: only(second), "the holder, after the other's return")
