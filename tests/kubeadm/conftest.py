"""Real kubeadm nodes, with the package and the image that tools/release makes."""

import shutil

import pytest

from kubeadm.images import COMPONENTS, write_images
from kubeadm.site import Site
from release.dist import released
from rig import needs
from rig.apilb import ROOT
from rig.systemd.machine import require_machines
from rig.systemd.roots import bootstrapped, mounted_ramdisk, unpack_root


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    require_machines()
    needs.require("kubeadm", "kubelet", "kubectl", *COMPONENTS, "etcd", "gcc")
    needs.require_namespaces()
    debian = bootstrapped(ROOT / "build/kubeadm/node.tar", "bookworm",
                          "--include=systemd,containerd,iproute2,iptables,sudo,procps,mount")
    with mounted_ramdisk(tmp_path_factory.mktemp("base")) as root:
        unpack_root(root, debian)
        write_images(root / "opt/images")
        shutil.copy(released("image"), root / "opt/images/apilb.tar")
        shutil.copy(released("deb"), root / "opt/apilb.deb")
        yield root


@pytest.fixture(scope="module")
def site(base, tmp_path_factory):
    """One for each file, so that only one cluster is up at a time."""
    directory = tmp_path_factory.mktemp("site")
    with mounted_ramdisk(directory), Site(base, directory) as made:
        yield made


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (site := item.funcargs.get("site")):
        report.sections += [(name, node.diagnosis()) for name, node in site.nodes.items()]
