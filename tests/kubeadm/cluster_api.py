"""What Cluster API's controllers do to a control plane's machines. They do not run here."""

import http.client
import json
import ssl
import string
from typing import Any

import yaml

from kubeadm.node import Node
from kubeadm.site import Site
from release.dist import VERSION
from rig.wait import PATIENCE, wait_until

PKI = "/etc/kubernetes/pki"
KEY_PAIRS = [("ca.crt", "ca.key"), ("front-proxy-ca.crt", "front-proxy-ca.key"),
             ("etcd/ca.crt", "etcd/ca.key"), ("sa.pub", "sa.key")]


def write_files(node: Node, source: Node, virtual_ip: str) -> None:
    """Writes what cloud-init would: the cluster's keys, and the `files` of the shipped example."""
    template = string.Template(node.path("/usr/share/apilb/cluster-api/control-plane.yaml")
                               .read_text())
    example = yaml.safe_load(template.safe_substitute(
        CONTROL_PLANE_ENDPOINT_IP=virtual_ip, APILB_IMAGE=f"localhost/apilb:{VERSION}"))
    files = example["spec"]["kubeadmConfigSpec"]["files"] + [
        {"path": f"{PKI}/{name}", "content": source.path(f"{PKI}/{name}").read_text(),
         "permissions": mode}
        for pair in KEY_PAIRS for name, mode in zip(pair, ("0640", "0600"))]
    for file in files:
        node.write(file["path"], file["content"])
        node.path(file["path"]).chmod(int(file["permissions"], 8))


def ask_etcd(node: Node, call: str, **request: str) -> Any:
    """Through the JSON gateway of the node's member. A refusal gives None."""
    context = ssl.create_default_context(cafile=node.path(f"{PKI}/etcd/ca.crt"))
    client = node.path(f"{PKI}/etcd/healthcheck-client")
    context.load_cert_chain(f"{client}.crt", f"{client}.key")
    connection = http.client.HTTPSConnection("127.0.0.1", 2379, timeout=PATIENCE, context=context)
    try:
        with node.network.entered():
            connection.request("POST", f"/v3/{call}", json.dumps(request))
        response = connection.getresponse()
        return json.load(response) if response.status == 200 else None
    finally:
        connection.close()


def remove_machine(site: Site, old: Node, newest: Node) -> float:
    """Moves etcd's leadership, removes the member, and powers the machine off without a shutdown.

    Returns when the power went, as a time.monotonic().
    """
    leaving, staying = (ask_etcd(each, "maintenance/status") for each in (old, newest))
    if leaving["leader"] == leaving["header"]["member_id"]:
        ask_etcd(old, "maintenance/transfer-leadership", targetID=staying["header"]["member_id"])
    # etcd refuses this until its members have all been connected for some seconds.
    member = leaving["header"]["member_id"]
    wait_until(lambda: bool(ask_etcd(newest, "cluster/member/remove", ID=member)),
               f"etcd to remove {old.name}")
    cut_at = site.power_off(old)
    site.kubectl(f"delete node {old.name}")
    return cut_at
