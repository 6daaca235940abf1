"""What the tests of deploy/ install: the package, and the systems that it is installed in."""

import pytest

from deploy.container import Buildah, unpack_image
from release.dist import released
from rig import needs
from rig.apilb import BUILD, ROOT
from rig.process import run
from rig.systemd.machine import Machine, require_machines
from rig.systemd.roots import bootstrapped, mounted_ramdisk, prepare_root


@pytest.fixture(scope="session")
def make_package(tmp_path_factory):
    needs.require("dpkg-deb", "dpkg-shlibdeps")

    def make(*options):
        directory = tmp_path_factory.mktemp("deb")
        run(ROOT / "tools/package", "--from", BUILD, "--to", directory, *options, timeout=300)
        return next(directory.glob("apilb_*.deb"))
    return make


@pytest.fixture(scope="session")
def package(make_package):
    return make_package()


@pytest.fixture(scope="session")
def debian():
    """The tarball of a minimal Debian 12, which is what the slim image holds. Kept between runs."""
    needs.require_root()
    return bootstrapped(ROOT / "build/deploy/debian.tar", "bookworm")


@pytest.fixture(scope="session")
def ramdisk(tmp_path_factory):
    with mounted_ramdisk(tmp_path_factory.mktemp("ramdisk")) as directory:
        yield directory


@pytest.fixture(scope="session")
def machine_root(debian, package, ramdisk):
    require_machines()
    prepare_root(ramdisk / "machine", debian, package)
    return ramdisk / "machine"


@pytest.fixture
def machine(machine_root, namespace, own):
    """A booted Debian with the package installed, on the network of the test's namespace."""
    booted = own(Machine(machine_root))
    yield booted
    print(booted.journal("--unit=apilb*"))


@pytest.fixture(scope="session")
def buildah(debian, ramdisk):
    needs.require("buildah", "runc")
    return Buildah(ramdisk / "buildah", debian)


@pytest.fixture(scope="session")
def image(ramdisk):
    needs.require("runc")
    (ramdisk / "image").mkdir()
    return unpack_image(released("image"), ramdisk / "image")


@pytest.fixture(scope="session", params=["runc", "runc=1.4.0", "runc=1.4.1", "crun", "crun=1.27"])
def runtime(request):
    """The command for Debian's, or with a version for conda-forge's, which is kept between runs."""
    program, _, version = request.param.partition("=")
    folder = ROOT / f"build/runtimes/{program}-{version}"
    path = folder / "bin" / program if version else program
    if not version:
        needs.require(program)
    elif not path.exists():
        needs.require("micromamba")
        run("micromamba", "create", "--quiet", "--yes", "--override-channels",
            "--channel=conda-forge", f"--prefix={folder}", request.param, timeout=600)
    if program == "runc":
        return [path]
    # crun refuses a host that has both versions of cgroups, so it is shown only the newer.
    return ["unshare", "--mount", "sh", "-ec", 'mount -t cgroup2 none /sys/fs/cgroup; exec "$@"',
            "sh", path, "--cgroup-manager=disabled"]
