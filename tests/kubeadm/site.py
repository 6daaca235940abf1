"""Nodes on one network, which kubeadm makes into a cluster."""

import contextlib
import re
import time
from pathlib import Path
from typing import Any

import yaml

from kubeadm.images import etcd_tag, kubernetes_version
from kubeadm.node import Node
from rig.lan import Lan, hosts_of
from rig.namespace import Namespace
from rig.process import Process
from rig.systemd.machine import SLOW
from rig.systemd.roots import mounted_ramdisk
from rig.wait import wait_until

HUB = hosts_of(1)[0]
# The last part of each address is the one in the manual.
NUMBERS = {"lb-1": 2, "lb-2": 3, "balancer": 10, "worker": 21,
           **{f"cp-{number}": 10 + number for number in range(1, 7)}}
CONTROL_PLANES = ("cp-1", "cp-2", "cp-3")
CONFIG = "/root/kubeadm.yaml"


def on_test_machine(command: str) -> str:
    """kubeadm would refuse Debian's etcd, and a run that is kept to one core."""
    return f"{command.rstrip()} --ignore-preflight-errors=ExternalEtcdVersion,NumCPU"


class Site(contextlib.ExitStack):
    """It has no way out. `base` is the nodes' root, with the package and the images in /opt.

    With `stacked_etcd`, kubeadm runs etcd on each control plane. Otherwise the site has a single
    etcd of its own, which takes less time and CPU.
    """

    def __init__(self, base: Path, directory: Path, stacked_etcd: bool) -> None:
        super().__init__()
        self._base, self._directory = base, directory
        self._lan = self.enter_context(Lan(self.enter_context(contextlib.closing(Namespace()))))
        self._secrets = ""
        self._power: dict[str, contextlib.ExitStack] = {}
        self.nodes: dict[str, Node] = {}  # Those that are switched on.
        self.endpoint_hosts: list[str] = []
        self.operator = "cp-1"  # The node on which `kubectl` runs.
        self._etcd: Any = {"local": {"imageTag": etcd_tag()}}
        if not stacked_etcd:
            self._etcd = {"external": {"endpoints": [f"http://{HUB}:2379"]}}
            with self._lan.hub.entered():
                self.enter_context(contextlib.closing(Process([
                    "etcd", f"--data-dir={directory}/etcd",
                    f"--listen-client-urls=http://{HUB}:2379",
                    f"--advertise-client-urls=http://{HUB}:2379"])))

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def boot(self, name: str) -> Node:
        """A new machine with the package and the images, but nothing of apilb running."""
        (self._directory / name).mkdir()
        self.enter_context(mounted_ramdisk(self._directory / name))
        node = self.power_on(name)
        node.write("/etc/hosts", f"127.0.0.1 localhost\n{node.host} {name}\n" + "".join(
            f"{host} api.example.com\n" for host in self.endpoint_hosts))
        node.sh("dpkg --install /opt/apilb.deb; systemctl enable kubelet")
        images = "apilb.tar pause.tar" + " kube-*.tar etcd.tar" * name.startswith("cp-")
        node.sh(f"cd /opt/images; for each in {images}; do ctr -n k8s.io images import $each; done")
        return node

    def power_on(self, name: str) -> Node:
        """Boots a machine from its disk."""
        network = self._lan.add_machine(NUMBERS[name])
        network.run("ip", "route", "add", "default", "via", HUB)
        node = Node(name, hosts_of(NUMBERS[name])[0], network, self._base, self._directory / name)
        self._power[name] = self.enter_context(contextlib.ExitStack())
        self.nodes[name] = self._power[name].enter_context(contextlib.closing(node))
        return node

    def power_off(self, node: Node) -> float:
        """The link goes first, so the node says no goodbye. Returns that time.monotonic()."""
        port = f"port{NUMBERS[node.name]}"
        self._lan.hub.run("ip", "link", "set", port, "nomaster")
        cut_at = time.monotonic()
        del self.nodes[node.name]
        self._power.pop(node.name).close()
        self._lan.hub.run("ip", "link", "delete", port)
        return cut_at

    def init(self, node: Node, command: str, config: str = "") -> None:
        """Runs the manual's `kubeadm init`, with the site's etcd and without add-ons.

        Only a config can name that etcd, so an endpoint that is given as a flag moves there.
        Every node that is booted by now gets the cluster's CA, as /root/ca.crt.
        """
        documents: dict[str, Any] = {
            kind: {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind}
            for kind in ("InitConfiguration", "ClusterConfiguration")}
        documents |= {each["kind"]: each for each in yaml.safe_load_all(config)}
        if flag := re.search(r"--control-plane-endpoint=(\S+)", command):
            documents["ClusterConfiguration"]["controlPlaneEndpoint"] = flag[1]
            command = command.replace(flag[0], f"--config={CONFIG}")
        documents["InitConfiguration"]["skipPhases"] = ["addon"]
        documents["ClusterConfiguration"] |= {
            "kubernetesVersion": kubernetes_version(), "etcd": self._etcd}
        node.write(CONFIG, yaml.safe_dump_all(list(documents.values())))
        words = node.sh(on_test_machine(command)).stdout.split()
        self[self.operator].write("/root/.kube/config",
                                  node.path("/etc/kubernetes/admin.conf").read_text())
        self._secrets = "".join(f"{name}={words[words.index(option) + 1]}\n" for name, option in (
            ("TOKEN", "--token"), ("HASH", "--discovery-token-ca-cert-hash"),
            ("KEY", "--certificate-key")))
        for each in self.nodes.values():
            each.write("/root/ca.crt", node.path("/etc/kubernetes/pki/ca.crt").read_text())

    def join(self, node: Node, command: str) -> None:
        node.sh(self._secrets + on_test_machine(command))
        self.wait_heartbeat(node)

    def reset(self, node: Node) -> None:
        node.sh("kubeadm reset --force")
        self.kubectl(f"delete node {node.name}")

    def kubectl(self, arguments: str) -> str:
        """As the administrator, through the endpoint."""
        return self[self.operator].sh(f"kubectl {arguments}").stdout

    def wait_heartbeat(self, node: Node) -> None:
        """Returns when the node's kubelet has reached the cluster anew."""
        def renewed() -> str:
            return self.kubectl(f"get lease {node.name} -n kube-node-lease "
                                "-o jsonpath={.spec.renewTime} || true; sleep 1")
        before = renewed()
        wait_until(lambda: renewed() not in ("", before), f"a heartbeat of {node.name}", SLOW)
