"""Downloads Debian's kernels, and makes for each an initramfs that boots this machine's files."""

import getpass
import lzma
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from rig.apilb import ROOT
from rig.process import run

CACHE = ROOT / "build/kernels"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Source(NamedTuple):
    suite: str
    metapackage: str  # It depends on the suite's latest build of the kernel.


KERNELS = {"5.10": Source("bullseye", "linux-image-amd64"),
           "6.1": Source("bookworm", "linux-image-amd64"),
           "6.12": Source("bookworm-security", "linux-image-6.12-amd64")}
# The first three mount the root. Tests need the others to drop or delay packets and list sockets,
# and from veth on for a virtual IP.
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "crc32c_generic", "nf_tables", "tcp_diag",
           "sch_netem", "veth", "bridge", "nft_socket", "nft_reject_ipv4", "nft_reject_ipv6")


def _mirror_of(suite: str) -> str:
    """Where this machine gets Debian 12 or its security updates. Other releases are there too."""
    own = "bookworm-security" if suite.endswith("-security") else "bookworm"
    mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)",
                  "Component: main", f"Release: {own}").stdout.split()
    if not mirrors:
        raise SystemExit(f"apt's sources lack {own}, so there is no mirror to get a kernel from")
    return mirrors[0]


def _download(source: Source, directory: Path) -> Path:
    """Fetches the package with an apt of its own, which changes nothing on this machine."""
    (directory / "lists/partial").mkdir(parents=True)
    (directory / "sources.list").write_text(
        f"deb [signed-by={KEYRING}] {_mirror_of(source.suite)} {source.suite} main\n")
    settings = {"Dir::State::Lists": directory / "lists", "Dir::State::Status": "/dev/null",
                "Dir::Cache": directory, "Dir::Etc::SourceList": directory / "sources.list",
                "Dir::Etc::SourceParts": "/dev/null", "APT::Architecture": "amd64",
                "APT::Architectures": "amd64", "APT::Sandbox::User": getpass.getuser(),
                "APT::Update::Error-Mode": "any", "Acquire::Languages": "none"}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    run("apt-get", *options, "update", timeout=900)
    description = run("apt-cache", *options, "show", "--no-all-versions", source.metapackage,
                      timeout=900).stdout
    package = re.findall(r"^Depends: .*?(linux-image-[^ ,]+)", description, re.MULTILINE)[0]
    run("apt-get", *options, "download", package, cwd=directory, timeout=900)
    return next(directory.glob("*.deb"))


def _unpacked(version: str) -> Path:
    """The files of the kernel's package. They are kept, so delete them to get a later build."""
    tree = CACHE / version
    if not any(tree.rglob("veth.ko*")):
        shutil.rmtree(tree, ignore_errors=True)
        print(f"kernels: downloading Linux {version}", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            scratch = Path(name)
            run("dpkg-deb", "--extract", _download(KERNELS[version], scratch), scratch / "tree",
                timeout=900)
            # Most of the package is drivers for hardware that the virtual machine lacks.
            for driver in list(scratch.glob("tree/**/kernel/drivers/**/*.ko*")):
                if driver.parent.name != "virtio" and driver.name.partition(".")[0] not in MODULES:
                    driver.unlink()
            (scratch / "tree").rename(tree)
    return tree


def _modules_in_order(tree: Path) -> dict[str, bytes]:
    """The contents of MODULES and of all that they depend on, each after its dependencies."""
    files = {file.name.partition(".")[0].replace("-", "_"): file for file in tree.rglob("*.ko*")}
    built_in = next(tree.rglob("modules.builtin")).read_text().replace("-", "_")
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or f"/{name}.ko\n" in built_in:
            return
        content = files[name].read_bytes()
        if files[name].suffix == ".xz":
            content = lzma.decompress(content)
        listed: bytes = re.findall(rb"\0depends=([^\0]*)", content)[0]
        for dependency in filter(None, listed.decode().replace("-", "_").split(",")):
            add(dependency)
        ordered[name] = content

    for name in MODULES:
        add(name)
    return ordered


def prepare(version: str, directory: Path) -> tuple[Path, Path]:
    """Returns the kernel and its initramfs, which it makes in `directory`."""
    tree, root = _unpacked(version), directory / "initramfs"
    (root / "modules").mkdir(parents=True)
    for number, (name, content) in enumerate(_modules_in_order(tree).items()):
        (root / f"modules/{number:02}-{name}.ko").write_bytes(content)
    shutil.copy("/bin/busybox", root)
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    initramfs = directory / "initramfs.cpio"
    run("cpio", "--create", "--format=newc", "-O", initramfs, cwd=root,
        input="\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*"))))
    return next(tree.glob("boot/vmlinuz-*")), initramfs
