"""The images of Kubernetes itself, made from the programs on PATH, since no registry is at hand."""

import hashlib
import io
import json
import platform
import re
import shutil
import tarfile
from pathlib import Path

from rig.apilb import ROOT
from rig.process import run

COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
# The newer of Debian's two, which tools/setup unpacks. kubeadm's probes of etcd need 3.5.
ETCD = ROOT / "build/etcd/usr/bin/etcd"
LOADER = re.compile(rb"/lib[^\0]*/ld-linux[^\0]*")
PAUSE = "#include <unistd.h>\nint main() { for (;;) pause(); }"


def kubernetes_version() -> str:
    return run("kubeadm", "version", "--output=short").stdout.strip()


def etcd_tag() -> str:
    """kubeadm chooses etcd's flags by it."""
    return f"{run(ETCD, '--version').stdout.split()[2]}-0"


def write_image(archive: Path, program: Path, names: list[str]) -> None:
    """An image with nothing but that program and its libraries, in the format of `docker save`."""
    inside = f"/usr/bin/{program.name}"
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        tar.add(program, inside)
        if loader := LOADER.search(program.read_bytes()[:4096]):
            tar.add(loader[0].decode())
            for library in re.findall(r"=> (/\S+)", run("ldd", program).stdout):
                tar.add(library)
    config = {"os": "linux",
              "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
              "config": {"Entrypoint": [inside], "Env": ["PATH=/usr/bin"]},
              "rootfs": {"type": "layers",
                         "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]
    with tarfile.open(archive, "w") as tar:
        for name, content in (("layer.tar", layer.getvalue()),
                              ("config.json", json.dumps(config).encode()),
                              ("manifest.json", json.dumps(manifest).encode())):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def write_images(directory: Path) -> None:
    """pause.tar, which every node needs, and kube-*.tar and etcd.tar for control planes."""
    directory.mkdir(parents=True)
    wanted = run("kubeadm", "config", "images", "list",
                 f"--kubernetes-version={kubernetes_version()}").stdout.split()
    for component in COMPONENTS:
        name, = (each for each in wanted if f"/{component}:" in each)
        write_image(directory / f"{component}.tar", Path(shutil.which(component) or ""), [name])
        wanted.remove(name)
    etcd, = (each.partition(":")[0] for each in wanted if "/etcd:" in each)
    write_image(directory / "etcd.tar", ETCD, [f"{etcd}:{etcd_tag()}"])
    run("gcc", "-static", "-xc", "-", "-o", directory / "pause", input=PAUSE)
    # kubeadm checks that the other images are there, but none of them is run.
    write_image(directory / "pause.tar", directory / "pause", ["localhost/pause:1", *wanted])
