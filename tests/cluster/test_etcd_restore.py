"""After etcd is restored from a backup, the fleet, discovery and Services all follow it back."""

import contextlib
import json
import os
import pathlib
import shutil

import pytest

from rig import needs
from rig.cluster import TOOLS, Cluster
from rig.fleet import Fleet
from rig.process import Process
from rig.wait import holds_for, wait_until

pytestmark = pytest.mark.slow

# The test writes the list of apiservers itself.
NO_RECONCILER = "--endpoint-reconciler-type=none"
# With this one, which tools/setup unpacks, an apiserver answers even consistent lists from its
# cache. With Debian 12's etcd 3.4 it does not.
NEWER_ETCD = pathlib.Path(__file__).parents[2] / "build/etcd/usr/bin/etcd"


@pytest.fixture
def lone_cluster(etcd, monkeypatch):
    """A cluster with one apiserver that no other test uses, since its history is rewritten."""
    if etcd == "newer":
        needs.require(str(NEWER_ETCD))
        monkeypatch.setenv("PATH", str(NEWER_ETCD.parent), prepend=os.pathsep)
    needs.require(*TOOLS)
    needs.require_namespaces()
    with contextlib.closing(Cluster(flags=[NO_RECONCILER])) as cluster:
        cluster.apiservers[0].start()
        cluster.apiservers[0].wait_ready()
        with cluster.namespace.entered():
            yield cluster


def write_era(cluster, name, host):
    """Drains and lists `host`, and gives a Service the server name of this era."""
    objects = [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"drain": host},
         "metadata": {"name": "orders", "namespace": "apilb-fleet"}},
        {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
         "metadata": {"name": "kubernetes"}, "ports": [{"name": "https", "port": 6443}],
         "endpoints": [{"addresses": [each]} for each in (cluster.apiservers[0].host, host)]},
        {"apiVersion": "v1", "kind": "Service",
         "spec": {"clusterIP": "None", "ports": [{"port": 443}]},
         "metadata": {"name": "api", "labels": {"expose": "true"},
                      "annotations": {"apilb/server-names": f"{name}.example.com"}}}]
    cluster.kubectl("apply", "--validate=false", "--filename=-",
                    input="\n".join(map(json.dumps, objects)))


def add_revisions(cluster, count):
    cluster.kubectl("create", "--validate=false", "--filename=-", input="\n".join(
        json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"filler-{n}"}})
        for n in range(count)))


@pytest.mark.parametrize("etcd, sequel", [
    ("installed", "behind"), ("newer", "restarted"), ("newer", "behind"), ("newer", "overtakes")])
def test_apilb_follows_a_restore_or_warns(lone_cluster, start_apilb, tmp_path, etcd, sequel):
    def warnings():
        return status_text().count("restart every apiserver")

    def is_in_era(name, host):
        status = apilb.status()
        return ([each["server_names"] for each in status.get("pools", [])
                 if each["source"] == "service"]
                == [[f"{name}.example.com"]]
                and [(each["address"], each.get("drained_by")) for each in status["backends"]
                     if each["source"] == "discovery"] == [(f"{host}:6443", ["fleet"])])

    def status_text():
        return apilb.ctl("status").stdout

    cluster, data = lone_cluster, lone_cluster.directory / "etcd"
    apiserver, *stopped = cluster.apiservers
    before, after = ("before", stopped[0].host), ("after", stopped[1].host)
    restarted = sequel == "restarted"
    fleet = Fleet(cluster)
    write_era(cluster, *before)
    cluster.etcd.freeze()
    shutil.copytree(data, tmp_path / "backup")
    cluster.etcd.thaw()

    apilb = start_apilb(*fleet.flags("one"), "--discover", "--services=expose=true",
                        "--services-names=*.example.com", "--services-networks=10.244.0.0/16",
                        f"--services-kubeconfig={cluster.kubeconfig()}", backends=[apiserver])
    wait_until(lambda: is_in_era(*before), status_text)
    # With this many revisions to make up, an idle etcd stays behind the watches for the whole test.
    add_revisions(cluster, 300)
    write_era(cluster, *after)
    wait_until(lambda: is_in_era(*after), status_text)

    if restarted:
        apiserver.kill()
    cluster.etcd.close()
    shutil.rmtree(data)
    shutil.copytree(tmp_path / "backup", data)
    cluster.etcd = Process(cluster.etcd_command)
    if restarted:
        apiserver.start()
        apiserver.wait_ready()
        wait_until(lambda: is_in_era(*before), status_text, 60)
        write_era(cluster, "later", cluster.fourth.host)
        wait_until(lambda: is_in_era("later", cluster.fourth.host), status_text)
        wait_until(lambda: "_failing" not in status_text(), status_text, 60)
    elif etcd == "installed":
        wait_until(lambda: is_in_era(*before), status_text, 360)
        wait_until(lambda: warnings() == 3, status_text, 75)
        holds_for(35, lambda: is_in_era(*before), "the restored state")
    else:
        if sequel == "overtakes":
            apiserver.wait_ready()
            add_revisions(cluster, 400)
        wait_until(lambda: warnings() == 3, status_text, 330)
        holds_for(35, lambda: warnings() == 3, "the warnings")
        apiserver.kill()
        apiserver.start()
        apiserver.wait_ready()
        wait_until(lambda: is_in_era(*before) and "_failing" not in status_text(), status_text, 90)
