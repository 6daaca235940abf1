"""What holds a cluster's virtual IP before apilb takes it over."""

from typing import Sequence

import yaml

from kubeadm.node import Node

# It adds the address, announces it every 3 s, and removes it when it is stopped.
AS_KUBE_VIP = """
trap 'ip address delete "$0/32" dev wire; exit' TERM
ip address add "$0/32" dev wire
while true; do arping -q -U -c 1 -I wire "$0"; sleep 3 & wait; done
"""
IDLE = "trap exit TERM; sleep infinity & wait"


def start_keepalived_with_haproxy(node: Node, endpoint: str,
                                  control_planes: Sequence[Node]) -> None:
    """Debian's own services, set up in the manner of kubeadm's guide to high availability."""
    host, _, port = endpoint.partition(":")
    node.write("/etc/keepalived/keepalived.conf", f"""
        vrrp_instance apiservers {{
            interface wire
            virtual_router_id 51
            priority 100
            virtual_ipaddress {{
                {host}
            }}
        }}\n""")
    servers = "\n".join(f"server {each.name} {each.host}:6443 check" for each in control_planes)
    node.write("/etc/haproxy/haproxy.cfg", f"""
        listen apiservers
            mode tcp
            bind *:{port}
            maxconn 1000
            balance roundrobin
            timeout connect 5s
            timeout client 1h
            timeout server 1h
            {servers}\n""")
    node.sh("systemctl enable --now haproxy keepalived")


def start_stand_in_for_kube_vip(node: Node, virtual_ip: str, leader: bool) -> None:
    """This is not kube-vip, but a static pod that holds the address on the link as kube-vip does.

    It elects nobody: `leader` says whether it holds the address. Clients reach the apiserver on the
    leader's machine directly. It borrows the node's own programs, so it needs no image.
    """
    folders = {"usr": "/usr", "lib": "/lib", "lib64": "/lib64"}
    node.write("/etc/kubernetes/manifests/kube-vip.yaml", yaml.safe_dump({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "stand-in-for-kube-vip", "namespace": "kube-system"},
        "spec": {
            "hostNetwork": True,
            "containers": [{
                "name": "stand-in", "image": "localhost/pause:1",
                "command": ["bash", "-c", AS_KUBE_VIP if leader else IDLE, virtual_ip],
                "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
                "volumeMounts": [{"name": name, "mountPath": path, "readOnly": True}
                                 for name, path in folders.items()]}],
            "volumes": [{"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
                        for name, path in folders.items()]}}))
