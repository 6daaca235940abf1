"""The manifests of deploy/kubernetes, judged by kubeadm and a real apiserver."""

import json
import os
import shutil
import string

import pytest
import yaml

from rig import needs
from rig.apilb import APILB, ROOT
from rig.certificates import authority
from rig.process import run

MANIFESTS = ROOT / "deploy/kubernetes"


@pytest.fixture
def submit(cluster):
    """Asks the apiserver whether it would take a pod."""
    # No controller manager runs here to make it.
    cluster.kubectl("create", "serviceaccount", "default", "--namespace=kube-system", check=False)
    return lambda pod, **options: cluster.kubectl(
        "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-",
        input=json.dumps(pod), **options)


@pytest.mark.parametrize("name", ["static-pod.yaml", "control-plane-pod.yaml",
                                  "virtual-ip-pod.yaml"])
def test_static_pod_is_valid(submit, name):
    pod = yaml.safe_load((MANIFESTS / name).read_text())
    submit(pod)
    pod["spec"]["containers"][0]["securityContext"]["readOnlyRoot"] = True
    assert "readOnlyRoot" in submit(pod, check=False).stderr


@pytest.mark.parametrize("transparent", [False, True])
def test_kubeadm_puts_the_sidecar_beside_the_apiserver(cluster, submit, tmp_path, transparent):
    needs.require("kubeadm")
    (tmp_path / "patches").mkdir()
    shutil.copy(MANIFESTS / "sidecar.yaml", tmp_path / "patches/kube-apiserver.yaml")
    if transparent:
        shutil.copy(MANIFESTS / "sidecar-transparent.yaml",
                    tmp_path / "patches/kube-apiserver1.yaml")
    version = run("kubeadm", "version", "--output=short").stdout.strip()
    run("kubeadm", "init", "phase", "control-plane", "apiserver", "--dry-run",
        f"--patches={tmp_path}/patches", f"--kubernetes-version={version}",
        f"--apiserver-advertise-address={cluster.fourth.host}",
        env={**os.environ, "KUBEADM_INIT_DRYRUN_DIR": str(tmp_path)})

    pod = yaml.safe_load((tmp_path / "kube-apiserver.yaml").read_text())
    assert [each["name"] for each in pod["spec"]["containers"]] == ["kube-apiserver", "apilb"]
    sidecar = pod["spec"]["containers"][1]
    assert sidecar["securityContext"]["capabilities"] == {
        "drop": ["ALL"], "add": ["NET_BIND_SERVICE", *["NET_RAW"] * transparent]}
    assert [each["image"] for each in pod["spec"].get("initContainers", [])] == (
        [sidecar["image"]] * transparent)
    submit(pod)


@pytest.mark.parametrize("name", ["static-pod.yaml", "sidecar.yaml", "control-plane-pod.yaml",
                                  "virtual-ip-pod.yaml"])
def test_manifest_suits_this_version_of_apilb(name):
    container = yaml.safe_load((MANIFESTS / name).read_text())["spec"]["containers"][0]
    arguments = [each.replace("/etc/apilb", f"{ROOT}/deploy").replace("VIRTUAL_IP", "192.0.2.10")
                 .replace("/etc/kubernetes/pki/ca.crt", str(authority().cert))
                 for each in container["args"]]
    run(APILB, *arguments, "--check-config")
    assert container["image"].rpartition(":")[2] in run(APILB, "--version").stdout.split()


def test_the_cluster_api_example_has_the_static_pod_in_its_files():
    pod = yaml.safe_load((MANIFESTS / "virtual-ip-pod.yaml").read_text()
                         .replace("VIRTUAL_IP", "192.0.2.10"))
    template = string.Template((ROOT / "deploy/cluster-api/control-plane.yaml").read_text())
    example = yaml.safe_load(template.substitute(
        CLUSTER_NAME="a", KUBERNETES_VERSION="v1.34.0", CONTROL_PLANE_ENDPOINT_IP="192.0.2.10",
        APILB_IMAGE=pod["spec"]["containers"][0]["image"]))
    file, = example["spec"]["kubeadmConfigSpec"]["files"]
    assert file["path"] == "/etc/kubernetes/manifests/apilb.yaml"
    assert yaml.safe_load(file["content"]) == pod
