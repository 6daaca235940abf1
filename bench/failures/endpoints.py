"""Three control planes on one link, and two ways to give them a virtual IP."""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path
from typing import Protocol

from bench.failures import configs
from rig.apilb import ROOT, Apilb
from rig.cluster import Apiserver, Cluster
from rig.lan import Lan, hosts_of
from rig.peers import Peer, children, start_haproxy
from rig.process import Process
from rig.wait import wait_until

HUB, VIRTUAL_IP = hosts_of(1)[0], hosts_of(10)[0]


class Site(contextlib.ExitStack):
    """Each of the `machines` has a stock apiserver. Clients and etcd are on the `hub`."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self.cluster, self.hub = cluster, cluster.namespace
        for apiserver in cluster.apiservers:
            apiserver.kill()
        lan = self.enter_context(Lan(self.hub))
        with self.hub.entered():
            self.callback(start_haproxy(
                f"listen etcd\n bind {HUB}:2379\n server etcd 127.0.0.1:2379", 2379).close)
        self.machines = [
            Apiserver(cluster, f"cp-{number}", hosts_of(number)[0],
                      ["--bind-address=0.0.0.0", f"--etcd-servers=http://{HUB}:2379"],
                      lan.add_machine(number)) for number in (11, 12, 13)]
        for machine in self.machines:
            self.callback(machine.kill)

    def set_port(self, machine: Apiserver, *settings: str) -> None:
        """Changes the machine's port on the switch, in the words of `ip link set`."""
        self.hub.run("ip", "link", "set", f"port{machine.host.rpartition('.')[2]}", *settings)

    def ca_file(self, machine: Apiserver) -> Path:
        return self.cluster.directory / f"{machine.name}-ca.crt"

    def holders(self) -> list[Apiserver]:
        """A socket can bind only an address that its machine has."""
        def holds(machine: Apiserver) -> bool:
            with machine.namespace.entered(), socket.socket() as probe:
                try:
                    probe.bind((VIRTUAL_IP, 0))
                except OSError:
                    return False
            return True
        return list(filter(holds, self.machines))

    def restore(self) -> None:
        """Undoes every fault. No endpoint may be running."""
        self.cluster.etcd.thaw()
        self.hub.run("ip", "neighbour", "flush", "all")
        for machine in self.machines:
            self.set_port(machine, "up", "master", "wire")
            machine.namespace.run("nft", "flush ruleset")
            machine.namespace.run("ip", "address", "flush", "to", VIRTUAL_IP)
            shutil.copy(self.cluster.ca.cert, self.ca_file(machine))
            if not machine.running:
                machine.start()
        for machine in self.machines:
            machine.wait_ready()


class Endpoint(Protocol):
    """What runs on one machine to hold the virtual IP and to balance its clients."""

    address: str

    def __init__(self, site: Site, machine: Apiserver) -> None: ...

    def signal_proxy(self, number: int) -> None:
        """Signals the processes that carry the clients."""

    def stop(self) -> None:
        """Begins a planned stop, as a shutdown of the machine would."""

    def release(self) -> None:
        """Moves the address to another machine, and keeps the proxy running."""

    def reload(self) -> None: ...

    def close(self) -> None: ...


class ApilbAlone:
    """With the flags of the shipped static pod."""

    address = f"{VIRTUAL_IP}:6443"

    def __init__(self, site: Site, machine: Apiserver) -> None:
        with machine.namespace.entered():
            self._apilb = Apilb(f"--virtual-ip={self.address}", "--discover-peers",
                                f"--check-ca={site.ca_file(machine)}", listen=None,
                                shutdown_grace=None)

    def signal_proxy(self, number: int) -> None:
        self._apilb.signal(number)

    def stop(self) -> None:
        self._apilb.signal(signal.SIGTERM)

    def release(self) -> None:
        self._apilb.ctl("virtual-ip", "release")

    def reload(self) -> None:
        self._apilb.ctl("reload")

    def close(self) -> None:
        self._apilb.kill()
        self._apilb.close()


class KeepalivedWithHaproxy:
    """The benchmark's tuned HAProxy, under the keepalived config that is shipped for apilb.

    HAProxy answers that config's two checks as apilb does. It cannot share the apiserver's port.
    """

    PORT = 8443
    CHECKS = """
        frontend checks
            mode http
            bind 127.0.0.1:9643
            http-request return status 503 if { path /readyz } { nbsrv(ready) eq 0 }
            http-request return status 200
    """
    address = f"{VIRTUAL_IP}:{PORT}"

    def __init__(self, site: Site, machine: Apiserver) -> None:
        haproxy = configs.haproxy_tuned(self.PORT, site.machines).replace("127.0.0.1:", "*:")
        keepalived = ((ROOT / "deploy/keepalived/keepalived.conf").read_text()
                      .replace("eth0", "wire").replace("192.0.2.10", VIRTUAL_IP))
        files = site.cluster.directory / f"keepalived-{machine.name}"
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        (files / "config").write_text(keepalived)
        with machine.namespace.entered():
            self._haproxy = Peer(["haproxy", "-W", "-db", "-f"], f"{haproxy}{self.CHECKS}\n",
                                 self.PORT)
            self._keepalived = Process(
                ["keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
                 f"--use-file={files}/config", f"--pid={files}/pid", f"--vrrp_pid={files}/vrrp"],
                start_new_session=True)
        wait_until(lambda: children(self._haproxy.pid), "HAProxy's worker")

    def signal_proxy(self, number: int) -> None:
        if self._haproxy.running:
            for pid in [*children(self._haproxy.pid), self._haproxy.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def stop(self) -> None:
        # In this order HAProxy still has the address when it closes its clients.
        self._haproxy.signal(signal.SIGTERM)
        self._haproxy.wait()
        self.release()

    def release(self) -> None:
        self._keepalived.signal(signal.SIGTERM)

    def reload(self) -> None:
        self._haproxy.signal(signal.SIGUSR2)

    def close(self) -> None:
        self.signal_proxy(signal.SIGKILL)
        self._haproxy.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._keepalived.pid, signal.SIGKILL)
        self._keepalived.close()


ENDPOINTS: dict[str, type[Endpoint]] = {"apilb": ApilbAlone,
                                        "keepalived with HAProxy": KeepalivedWithHaproxy}
