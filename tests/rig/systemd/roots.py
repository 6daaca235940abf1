"""Root file systems for machines and containers."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Iterator

from rig import needs
from rig.process import run


@contextlib.contextmanager
def mounted_ramdisk(directory: Path) -> Iterator[Path]:
    """Holds whole root file systems, which take minutes to unpack and delete on a slow disk."""
    needs.require_root()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory)
    try:
        yield directory
    finally:
        run("umount", "--lazy", directory)


def bootstrapped(tarball: Path, suite: str, *options: str) -> Path:
    """Makes `tarball` a minimal Debian, unless an earlier run has. `options` go to mmdebstrap."""
    if not tarball.exists():
        needs.require("mmdebstrap")
        tarball.parent.mkdir(parents=True, exist_ok=True)
        partial = tarball.with_name(f"{os.getpid()}.tar")
        run("mmdebstrap", "--quiet", "--variant=minbase", *options, suite, partial, timeout=900)
        partial.rename(tarball)
    return tarball


def unpack_root(root: Path, tarball: Path) -> None:
    root.mkdir(exist_ok=True)
    run("tar", "-xf", tarball, "-C", root, timeout=300)


def prepare_root(root: Path, debian: Path, package: Path) -> None:
    """Installs systemd and the package, with nothing but what the package says it needs."""
    unpack_root(root, debian)
    shutil.copy(package, root / "apilb.deb")
    run("unshare", "--fork", "--pid", "--mount-proc", f"--root={root}", "sh", "-ec",
        "apt-get update; apt-get install -y --no-install-recommends systemd /apilb.deb",
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}, timeout=900)
