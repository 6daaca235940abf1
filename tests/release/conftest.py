"""The released programs, and systems to install them in."""

import pytest

from deploy.conftest import debian, ramdisk  # noqa: F401
from release.dist import MACHINES, released, unpack
from rig.apilb import ROOT
from rig.systemd.machine import Machine, require_machines
from rig.systemd.roots import bootstrapped, unpack_root


@pytest.fixture(scope="session", params=MACHINES)
def arch(request):
    return request.param


@pytest.fixture(scope="session")
def programs_of(tmp_path_factory):
    """programs_of(arch) gives bin/ of that tarball."""
    directory = tmp_path_factory.mktemp("tarballs")

    def unpacked(name):
        if not (directory / name).exists():
            unpack(released("tarball", name), directory / name)
        return directory / name / "bin"
    return unpacked


@pytest.fixture(scope="session")
def root_of(ramdisk):  # noqa: F811
    """root_of(suite) gives that Debian with systemd and rpm. Its tarball is kept between runs."""
    require_machines()

    def unpacked(suite):
        tarball = bootstrapped(ROOT / f"build/deploy/{suite}.tar", suite, "--include=systemd,rpm")
        root = ramdisk / suite
        if not root.exists():
            unpack_root(root, tarball)
        return root
    return unpacked


@pytest.fixture(scope="session", params=["bullseye", "trixie"], ids=["systemd247", "systemd257"])
def other_root(request, root_of):
    """Older and newer than what apilb is built on, and with none of its libraries."""
    return root_of(request.param)


@pytest.fixture
def boot(namespace, own):
    """boot(root) gives a Machine on the network of the test's namespace."""
    booted = []
    yield lambda root: booted.append(own(Machine(root))) or booted[-1]
    for machine in booted:
        print(machine.journal("--unit=apilb*"))
