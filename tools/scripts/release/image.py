"""Writes the image of the static programs, as an archive that ctr, podman and docker can load.

Usage: image.py ROOT VERSION ARCHITECTURE ARCHIVE, where CMake has installed into ROOT/usr.
"""

import datetime
import gzip
import hashlib
import io
import json
import os
import struct
import sys
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Optional

USER = 65532
NET_BIND_SERVICE, NET_ADMIN, NET_RAW, BPF = 1 << 10, 1 << 12, 1 << 13, 1 << 39
MEDIA_TYPE = "application/vnd.oci.image."


class Entry(NamedTuple):
    content: Optional[bytes] = None  # None makes a folder.
    mode: int = 0o755
    owner: int = 0
    capabilities: int = 0
    effective: bool = True  # Otherwise they are only permitted, and apilb raises them itself.


def timestamp() -> int:
    return int(os.environ.get("SOURCE_DATE_EPOCH", 0))


def capability_attribute(entry: Entry) -> str:
    """As setcap stores it, in the form that tarfile writes out byte for byte."""
    revision_2 = 0x02000000
    high, low = divmod(entry.capabilities, 1 << 32)
    packed = struct.pack("<5I", revision_2 | entry.effective, low, 0, high, 0)
    return packed.decode(errors="surrogateescape")


def tar_of(entries: dict[str, Entry]) -> bytes:
    folders = {str(parent): Entry() for name in entries
               for parent in list(PurePosixPath(name).parents)[:-1]}
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, entry in sorted((folders | entries).items()):
            header = tarfile.TarInfo(name)
            header.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
            header.size, header.mtime = len(entry.content or b""), timestamp()
            header.mode, header.uid, header.gid = entry.mode, entry.owner, entry.owner
            if entry.capabilities:
                header.pax_headers = {
                    "SCHILY.xattr.security.capability": capability_attribute(entry)}
            archive.addfile(header, io.BytesIO(entry.content or b""))
    return output.getvalue()


def layer_of(root: Path) -> bytes:
    apilb = (root / "usr/bin/apilb").read_bytes()
    notices = [f"usr/share/doc/apilb/{name}" for name in ("libraries.md", "licences.txt")]
    return tar_of({
        "usr/bin/apilb": Entry(apilb),
        "usr/bin/apilbctl": Entry((root / "usr/bin/apilbctl").read_bytes()),
        # A runtime gives a user other than root no capability unless the program's file asks for
        # it, and a file that asks cannot be run at all where the capability is dropped. Links share
        # their capabilities, so these are copies.
        "usr/libexec/apilb/low-ports/apilb": Entry(apilb, capabilities=NET_BIND_SERVICE),
        "usr/libexec/apilb/transparent/apilb": Entry(apilb,
                                                     capabilities=NET_BIND_SERVICE | NET_RAW),
        "usr/libexec/apilb/virtual-ip/apilb": Entry(
            apilb, capabilities=NET_BIND_SERVICE | NET_ADMIN | NET_RAW | BPF, effective=False),
        "etc/apilb/apilb.yaml": Entry((root / "usr/share/apilb/apilb.yaml").read_bytes(), 0o644),
        "run/apilb": Entry(owner=USER),
        "var/lib/apilb": Entry(owner=USER),
        **{name: Entry((root / name).read_bytes(), 0o644) for name in notices}})


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def path_of(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def image_of(layer: bytes, version: str, architecture: str) -> bytes:
    files: dict[str, bytes] = {}

    def store(kind: str, content: bytes) -> dict[str, Any]:
        descriptor = {"mediaType": MEDIA_TYPE + kind, "digest": digest(content),
                      "size": len(content)}
        files[path_of(descriptor)] = content
        return descriptor

    name = f"localhost/apilb:{version}"
    platform = {"architecture": architecture, "os": "linux"}
    created = datetime.datetime.fromtimestamp(timestamp(), datetime.timezone.utc).isoformat()
    compressed = store("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))
    config = store("config.v1+json", json.dumps({
        **platform, "created": created, "history": [{"created": created}],
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
        "config": {"User": f"{USER}:{USER}", "Entrypoint": ["/usr/bin/apilb"],
                   "Cmd": ["--config=/etc/apilb/apilb.yaml"],
                   "Env": ["PATH=/usr/bin", "STATE_DIRECTORY=/var/lib/apilb"]}}).encode())
    manifest = store("manifest.v1+json", json.dumps({
        "schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json",
        "config": config, "layers": [compressed]}).encode())
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2,
                       "manifests": [{**manifest, "platform": platform, "annotations": names}]},
        # Older versions of docker read only this.
        "manifest.json": [{"Config": path_of(config), "RepoTags": [name],
                           "Layers": [path_of(compressed)]}]}
    files |= {path: json.dumps(document).encode() for path, document in documents.items()}
    return tar_of({path: Entry(content, 0o644) for path, content in files.items()})


if __name__ == "__main__":
    installed, release, machine, target = sys.argv[1:]
    Path(target).write_bytes(image_of(layer_of(Path(installed)), release, machine))
