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
            run("ip", "route", "add", "default", "via", "192.0.2.254")
            self.apilb = start_apilb("--admin-listen=127.0.0.1:9643", listen=":443",
                                     backends=cluster.apiservers)
            own(Keepalived(directory / self.port))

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
