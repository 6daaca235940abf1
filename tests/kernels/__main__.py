"""Boots Debian's kernels under qemu, one at a time, and tests the released programs on each.

Usage: PYTHONPATH=tests python3 -m kernels [--kernel VERSION] [--junitxml FILE] [PYTEST_ARGUMENT...]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from kernels import images
from release.dist import NATIVE, released, unpack
from rig.apilb import ROOT
from rig.process import run

QEMU = "qemu-system-x86_64"
TESTS = ("tests/kernels/check_guest.py", "tests/e2e/relay/test_relay.py",
         "tests/e2e/relay/test_failover.py", "tests/e2e/process/test_reload.py")
# Loading pytest's other plugins would take the emulator many seconds.
PYTEST = (sys.executable, "-m", "pytest", "-q", "-ra", "--color=no", "-o", "addopts=",
          "-p", "no:cacheprovider", "-p", "kernels.guest")
VARIABLES = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT / "tests")}
LONGEST_RUN = 3600  # Seconds. It only ends a machine that hangs.


def write_command(shared: Path, version: str, arguments: list[str]) -> None:
    """Writes the script that init.sh runs. Inside the machine, `shared` is /run/shared."""
    variables = VARIABLES | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": "/run/tmp",
                             "CI": "true", "APILB_BUILD_DIR": "/run/bin", "APILB_KERNEL": version,
                             "APILB_MANY_RELOADS": "12"}
    pytest = ["env", *(f"{name}={value}" for name, value in variables.items()), *PYTEST,
              "--junitxml=/run/shared/report.xml", *arguments]
    (shared / "command").write_text(f"""
        echo "kernels: testing on Linux $(uname -r)"
        cp -r /run/shared/release/bin /run/bin
        cd {shlex.quote(str(ROOT))}
        {shlex.join(pytest)}
        touch /run/shared/passed
    """)


def boot(kernel: Path, initramfs: Path, shared: Path) -> None:
    """Returns when the machine has stopped. It has no network card, and no disk."""
    export = "local,security_model=none,multidevs=remap"
    subprocess.run(
        [QEMU, "-accel", "tcg", "-smp", "2", "-m", "2G", "-nodefaults", "-nic", "none",
         "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel,
         "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
         "-virtfs", f"{export},mount_tag=host,path=/,readonly=on",
         "-virtfs", f"{export},mount_tag=shared,path={shared}"],
        stdin=subprocess.DEVNULL, check=True, timeout=LONGEST_RUN)


def passes_on(version: str, arguments: list[str], report: ElementTree.Element) -> bool:
    """Runs pytest on one kernel, and adds its results to `report`."""
    with tempfile.TemporaryDirectory() as name:
        shared = Path(name)
        unpack(released("tarball"), shared / "release")
        write_command(shared, version, arguments)
        boot(*images.prepare(version, shared), shared)
        if (shared / "report.xml").exists():
            for suite in ElementTree.parse(shared / "report.xml").iter("testsuite"):
                suite.set("name", f"Linux {version}")
                report.append(suite)
        return (shared / "passed").exists()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kernel", action="append", choices=images.KERNELS)
    parser.add_argument("--junitxml", type=Path)
    options, arguments = parser.parse_known_args()
    if NATIVE != "amd64":
        sys.exit("kernels: the virtual machine runs this machine's programs, which must be amd64")
    if missing := [tool for tool in (QEMU, "busybox", "cpio") if not shutil.which(tool)]:
        sys.exit(f"kernels: {', '.join(missing)} not on PATH; run 'tools/setup kernels'")
    if not any(argument.startswith("tests/") for argument in arguments):
        arguments += TESTS
    # This leaves the tests compiled, which the emulator would be slow to do and could not save.
    run(*PYTEST, "--collect-only", *arguments, cwd=ROOT, env=os.environ | VARIABLES)

    report = ElementTree.Element("testsuites")
    failed = [version for version in options.kernel or images.KERNELS
              if not passes_on(version, arguments, report)]
    if options.junitxml:
        ElementTree.ElementTree(report).write(options.junitxml)
    if failed:
        sys.exit(f"kernels: the tests failed on Linux {', '.join(failed)}")


if __name__ == "__main__":
    main()
