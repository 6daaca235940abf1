"""A Group as the static pod runs it: on the apiservers' own port, and with the fewest rights."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterable

from e2e.virtual_ip.group import BACKEND_PORT, Group, Machine
from rig import needs
from rig.address import join
from rig.apilb import APILB, ROOT
from rig.certificates import authority
from rig.stand_in import StandIn

USER = 65532
FEWEST = ("net_admin", "net_raw", "bpf")


def as_user(capabilities: Iterable[str]) -> list[str]:
    """The beginning of a command that runs a program with no other rights than these."""
    granted = ",".join(["-all", *(f"+{each}" for each in capabilities)])
    return [str(shutil.which("setpriv")), f"--reuid={USER}", f"--regid={USER}",
            "--clear-groups", "--no-new-privs",
            *(f"--{kind}={granted}" for kind in ("bounding-set", "inh-caps", "ambient-caps"))]


class SharedPort:
    """Changes the flags of `group`, and starts programs on its machines."""

    def __init__(self, group: Group) -> None:
        needs.require_root()  # BPF is refused in a user namespace.
        needs.require("setpriv")
        self.group = group
        # The user may have no way to the build's folder or to the CA's.
        self.folder = Path(group.enter_context(tempfile.TemporaryDirectory(prefix="apilb-")))
        os.chown(self.folder, USER, USER)
        self.binary = Path(shutil.copy(APILB, self.folder))
        ca = shutil.copy(authority().cert, self.folder)
        group.address = join(group.ip, BACKEND_PORT)
        group.flags = [f"--virtual-ip={group.address}", "--discover-peers", f"--check-ca={ca}"]

    def start_apiserver(self, machine: Machine) -> None:
        """It listens on every address, as a stock one does."""
        wildcard = "::" if self.group.version == 6 else "0.0.0.0"
        with machine.namespace.entered():
            machine.apiserver = self.group.enter_context(contextlib.closing(
                StandIn(f"cp{machine.number}", wildcard, BACKEND_PORT)))

    def start_apilb(self, machine: Machine, capabilities: Iterable[str] = FEWEST,
                    lacking: str = "", **options: Any) -> None:
        """`lacking` names the system calls that its kernel is to lack, as deny_calls.py does."""
        old_kernel = [sys.executable, str(ROOT / "tests/rig/deny_calls.py"), "ENOSYS", lacking]
        prefix = (old_kernel if lacking else []) + as_user(capabilities)
        machine.start_apilb(*self.group.flags,
                            f"--control-socket={self.folder}/{machine.number}.sock",
                            binary=self.binary, prefix=prefix, **options)

    def start(self, *numbers: int) -> list[Machine]:
        """As Group.start does."""
        machines = self.group.add(*numbers)
        for machine in machines:
            self.start_apiserver(machine)
        for machine in machines:
            self.start_apilb(machine)
        return self.group.settle(machines)
