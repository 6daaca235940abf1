"""A cgroup of its own for each machine, in every hierarchy that the host has."""

import os
import secrets
from pathlib import Path


def own_cgroups() -> list[Path]:
    """This process's folder in each hierarchy."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {kinds.partition(",")[0]: path for _, kinds, path in (x.split(":", 2) for x in lines)}
    found = []
    for line in Path("/proc/mounts").read_text().splitlines():
        _, mount, kind, options = line.split()[:4]
        if kind in ("cgroup", "cgroup2") and mount.startswith("/sys/fs/cgroup"):
            key, = paths.keys() & (options.split(",") if kind == "cgroup" else [""])
            found.append(Path(mount + paths[key]))
    return found


def make_cgroups() -> list[Path]:
    name = f"apilb-test-{secrets.token_hex(4)}"
    for parent in own_cgroups():
        (parent / name).mkdir()
        for file in ("cpuset.cpus", "cpuset.mems"):
            if (parent / name / file).exists() and (parent / file).exists():
                (parent / name / file).write_text((parent / file).read_text())
    return [parent / name for parent in own_cgroups()]


def remove_cgroup(cgroup: Path) -> bool:
    try:
        for directory, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(directory)
    except OSError:
        return False
    return True
