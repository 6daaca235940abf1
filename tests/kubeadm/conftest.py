"""Real kubeadm nodes, with the package and the image that tools/release makes."""

import shutil
import zlib

import pytest

from kubeadm.images import COMPONENTS, ETCD, write_images
from kubeadm.site import Site
from release.dist import released
from rig import needs
from rig.apilb import ROOT
from rig.process import run
from rig.systemd.machine import require_machines
from rig.systemd.roots import bootstrapped, mounted_ramdisk, unpack_root

PACKAGES = ("systemd,containerd,iproute2,iptables,sudo,procps,mount,keepalived,haproxy,"
            "iputils-arping")


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    require_machines()
    needs.require("kubeadm", "kubelet", "kubectl", *COMPONENTS, "etcd", "gcc")
    needs.require_namespaces()
    if not ETCD.exists():
        needs.unavailable("there is no newer etcd; tools/setup full unpacks it")
    # The name changes with the packages, so that an earlier run's root is not taken for this one.
    debian = bootstrapped(ROOT / f"build/kubeadm/node-{zlib.crc32(PACKAGES.encode()):x}.tar",
                          "bookworm", f"--include={PACKAGES}")
    with mounted_ramdisk(tmp_path_factory.mktemp("base")) as root:
        unpack_root(root, debian)
        run("systemctl", f"--root={root}", "disable", "haproxy", "keepalived")
        write_images(root / "opt/images")
        shutil.copy(released("image"), root / "opt/images/apilb.tar")
        shutil.copy(released("deb"), root / "opt/apilb.deb")
        yield root


@pytest.fixture(scope="module")
def stacked_etcd():
    """A file overrides this to have kubeadm run etcd on the control planes."""
    return False


@pytest.fixture(scope="module")
def site(base, stacked_etcd, tmp_path_factory):
    """One for each file, so that only one cluster is up at a time."""
    directory = tmp_path_factory.mktemp("site")
    with mounted_ramdisk(directory), Site(base, directory, stacked_etcd) as made:
        yield made


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (site := item.funcargs.get("site")):
        report.sections += [(name, node.diagnosis()) for name, node in site.nodes.items()]
