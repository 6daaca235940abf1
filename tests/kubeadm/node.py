"""A machine with containerd and a kubelet."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from rig.namespace import Namespace
from rig.systemd.machine import SLOW, Machine
from rig.wait import wait_until

HERE = Path(__file__).parent


class Node(Machine):
    """Its root is `base` with the folder files/ on top, and its address on `network` is `host`."""

    def __init__(self, name: str, host: str, network: Namespace, base: Path, disk: Path) -> None:
        self.host, self.network = host, network
        kubernetes = Path(shutil.which("kubelet") or "").parent
        with network.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            super().__init__(HERE / "files", base, name=name, disk=disk,
                             before_boot=["sh", HERE / "mounts.sh", kubernetes])

    def sh(self, script: str, **options: Any) -> "subprocess.CompletedProcess[str]":
        return self.run("bash", "-euo", "pipefail", "-c", script, timeout=SLOW, **options)

    def succeeds(self, script: str) -> bool:
        return self.sh(script, check=False).returncode == 0

    def wait_for(self, script: str) -> None:
        wait_until(lambda: self.succeeds(f"{script} || ! sleep 0.5"), f"{self.name}: {script}",
                   SLOW)

    def diagnosis(self) -> str:
        return self.sh("journalctl --lines=15 --no-pager | cut -c-400; ps -eo user,comm; "
                       "tail -n 12 /var/log/pods/*/apilb/*.log", check=False).stdout
