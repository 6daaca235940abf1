"""A booted system, made of namespaces, apart from the host's files and services."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence

from rig import needs
from rig.apilb import http_request
from rig.process import Argument, Process, run
from rig.systemd.cgroups import make_cgroups, remove_cgroup
from rig.wait import wait_until

# Seconds. Like rig.wait.PATIENCE it only bounds a failing test, here with a cluster on two cores.
SLOW = 400.0
BOOT = Path(__file__).with_name("boot.sh")


def require_machines() -> None:
    needs.require_root()
    needs.require("unshare", "nsenter", "pivot_root", "pgrep")


class Machine:
    """It has booted when the constructor returns, and shares the caller's network.

    Its root consists of the `layers`, from the top down. Its changes to them vanish with it,
    unless it is given a mounted ramdisk as its `disk`, from which another Machine can then boot.
    `before_boot` is a command that may add mounts, as boot.sh describes.
    """

    def __init__(self, *layers: Path, name: str = "apilb-test",
                 before_boot: Sequence[Argument] = (), disk: Optional[Path] = None) -> None:
        self.name = name
        self._scratch = tempfile.mkdtemp(prefix="apilb-machine-")
        self._cgroups = make_cgroups()
        self._init: Optional[int] = None
        # The root of a cgroup namespace is the cgroup that its first process is in.
        join_cgroups = "".join(f"echo $$ >{each}/cgroup.procs; " for each in self._cgroups)
        self._unshare = Process([
            "unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child",
            "sh", "-ec", join_cgroups + 'exec unshare --cgroup sh "$@"', "sh",
            BOOT, name, ":".join(map(str, layers)), disk or self._scratch, *before_boot],
            start_new_session=True)
        try:
            self._init = wait_until(self._find_init, lambda: self._unshare.log)
            wait_until(self._booted, lambda: self._unshare.log + self.journal(), SLOW)
        except BaseException:
            self.close()
            raise

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self._init}/root{inside}")

    def write(self, inside: str, text: str) -> None:
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def run(self, *argv: Argument, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a command as root, in /root."""
        return run(*self._enter(), *argv, **options)

    def start(self, *argv: Argument) -> Process:
        return Process([*self._enter(), *argv])

    def journal(self, *options: str) -> str:
        """Its last lines. `options` go to journalctl."""
        return self.run("journalctl", "--no-pager", "--lines=60", *options, check=False).stdout

    def apilb_pid(self) -> int:
        """The process of apilb.service, as the host numbers it."""
        return int(self.path("/sys/fs/cgroup/system.slice/apilb.service/cgroup.procs").read_text())

    def show(self, name: str) -> str:
        """A property of apilb.service."""
        return self.run("systemctl", "show", "--value", "-p", name, "apilb").stdout.strip()

    def status(self) -> Any:
        return http_request(self.path("/run/apilb/control.sock"), "GET", "/v1/status").json()

    def close(self) -> None:
        if self._init and self._unshare.running:
            os.kill(self._init, signal.SIGKILL)
            self._unshare.wait(SLOW)
        self._unshare.close()
        for cgroup in self._cgroups:
            wait_until(lambda: remove_cgroup(cgroup), f"{cgroup} to be empty")
        os.rmdir(self._scratch)

    def _enter(self) -> list[str]:
        return ["nsenter", f"--target={self._init}", "--all", "env", "-i", "--chdir=/root",
                "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"]

    def _find_init(self) -> Optional[int]:
        self._unshare.assert_running()
        found = run("pgrep", f"--parent={self._unshare.pid}", "--exact", "systemd", check=False)
        return int(found.stdout) if found.stdout else None

    def _booted(self) -> bool:
        self._unshare.assert_running()
        state = self.run("systemctl", "is-system-running", check=False).stdout.strip()
        return state in ("running", "degraded")
