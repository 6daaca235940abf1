"""Nodes on one network, which kubeadm makes into a cluster."""

import contextlib
import re
from pathlib import Path
from typing import Any

import yaml

from kubeadm.images import kubernetes_version
from kubeadm.node import Node
from rig.lan import Lan, hosts_of
from rig.namespace import Namespace
from rig.process import Process
from rig.systemd.machine import SLOW
from rig.wait import wait_until

HUB = hosts_of(1)[0]
# The last part of each address is the one in the manual.
NUMBERS = {"balancer": 10, "cp-1": 11, "cp-2": 12, "cp-3": 13, "worker": 21}
CONTROL_PLANES = ("cp-1", "cp-2", "cp-3")
CONFIG = "/root/kubeadm.yaml"


def on_test_machine(command: str) -> str:
    """kubeadm would refuse Debian's etcd, and a run that is kept to one core."""
    return f"{command.rstrip()} --ignore-preflight-errors=ExternalEtcdVersion,NumCPU"


class Site(contextlib.ExitStack):
    """It has no way out. `base` is the nodes' root, with the package and the images in /opt."""

    def __init__(self, base: Path, directory: Path) -> None:
        super().__init__()
        self._base = base
        self._lan = self.enter_context(Lan(self.enter_context(contextlib.closing(Namespace()))))
        self._secrets = ""
        self.nodes: dict[str, Node] = {}
        self.endpoint_hosts: list[str] = []
        # kubeadm's own etcd must be newer than any that Debian or conda-forge has.
        with self._lan.hub.entered():
            self.enter_context(contextlib.closing(Process([
                "etcd", f"--data-dir={directory}/etcd", f"--listen-client-urls=http://{HUB}:2379",
                f"--advertise-client-urls=http://{HUB}:2379"])))

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def boot(self, name: str) -> Node:
        """With the package and the images, but nothing of apilb running."""
        network = self._lan.add_machine(NUMBERS[name])
        network.run("ip", "route", "add", "default", "via", HUB)
        node = Node(name, hosts_of(NUMBERS[name])[0], network, self._base)
        self.nodes[name] = self.enter_context(contextlib.closing(node))
        node.write("/etc/hosts", f"127.0.0.1 localhost\n{node.host} {name}\n" + "".join(
            f"{host} api.example.com\n" for host in self.endpoint_hosts))
        node.sh("dpkg --install /opt/apilb.deb")
        images = "apilb.tar pause.tar" + " kube-*.tar" * (name in CONTROL_PLANES)
        node.sh(f"cd /opt/images; for each in {images}; do ctr -n k8s.io images import $each; done")
        return node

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
            "kubernetesVersion": kubernetes_version(),
            "etcd": {"external": {"endpoints": [f"http://{HUB}:2379"]}}}
        node.write(CONFIG, yaml.safe_dump_all(list(documents.values())))
        words = node.sh(on_test_machine(command)).stdout.split()
        node.sh("install -D -m 600 /etc/kubernetes/admin.conf .kube/config")  # As it advises.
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
        """On the first control plane, through the endpoint."""
        return self["cp-1"].sh(f"kubectl {arguments}").stdout

    def wait_heartbeat(self, node: Node) -> None:
        """Returns when the node's kubelet has reached the cluster anew."""
        def renewed() -> str:
            return self.kubectl(f"get lease {node.name} -n kube-node-lease "
                                "-o jsonpath={.spec.renewTime} || true; sleep 1")
        before = renewed()
        wait_until(lambda: renewed() not in ("", before), f"a heartbeat of {node.name}", SLOW)
