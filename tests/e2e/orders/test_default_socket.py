"""Where the control socket is when nobody names it. /run and /var/lib are private to each test."""

import os
import signal
import stat
from pathlib import Path

import pytest

from rig.apilb import APILB, APILBCTL
from rig.client import get
from rig.process import Process, run
from rig.wait import wait_until

ADDRESS = "127.0.0.1:7443"
IN_RUN, BESIDE_STATE = "/run/apilb/control.sock", "/var/lib/apilb/control.sock"


@pytest.fixture
def start(namespace, start_stand_in, own):
    """start(run, var, FLAG...) mounts the two with those options."""
    def start_it(run_options, var_options, *flags, state="/var/lib/apilb"):
        script = (f"mount -n -t tmpfs -o {run_options} tmpfs /run; "
                  f'mount -n -t tmpfs -o {var_options} tmpfs /var/lib; exec "$@"')
        apilb = own(Process(
            ["unshare", "--mount", "sh", "-ec", script, "sh", APILB, f"--listen={ADDRESS}",
             f"--backends={start_stand_in().address}", *flags], env={"STATE_DIRECTORY": state}))
        wait_until(lambda: "listening" in apilb.log or not apilb.running)
        return apilb
    return start_it


def inside(apilb, *argv):
    return run("nsenter", f"--target={apilb.pid}", "--mount", *argv, check=False).returncode


def sockets(apilb):
    return [each for each in (IN_RUN, BESIDE_STATE)
            if Path(f"/proc/{apilb.pid}/root{each}").exists()]


@pytest.mark.parametrize("run_options, expected", [("rw", IN_RUN), ("ro", BESIDE_STATE)])
def test_apilbctl_finds_it(start, run_options, expected):
    apilb = start(run_options, "rw")
    assert inside(apilb, APILBCTL, "reload") == 0
    assert sockets(apilb) == [expected]


def test_with_no_folder_it_serves_without_one_until_a_reload_finds_one(start):
    apilb = start("ro", "ro")
    assert get(ADDRESS).status == 200
    wait_until(lambda: "no_control_socket" in apilb.log, "the warning")
    assert inside(apilb, APILBCTL, "status") == 3

    assert inside(apilb, "mount", "-n", "-o", "remount,rw", "/var/lib") == 0
    apilb.signal(signal.SIGHUP)
    wait_until(lambda: inside(apilb, APILBCTL, "status") == 0, lambda: apilb.log)


def test_a_socket_that_is_named_is_never_moved(start):
    assert start("ro", "rw", f"--control-socket={IN_RUN}").wait() == 1


def test_without_a_state_directory_it_is_an_error(start):
    assert start("ro", "rw", state="").wait() == 1


def test_a_temporary_apilb_leaves_the_default_socket_to_the_permanent_one(start):
    apilb = start("rw", "rw", "--temporary")
    assert inside(apilb, APILBCTL, "reload") == 0
    assert sockets(apilb) == []


def share(folder):
    return run(APILB, "--share-state-directory", check=False,
               env={**os.environ, "STATE_DIRECTORY": str(folder)})


def test_an_init_container_opens_the_state_directory_to_its_group_alone(tmp_path):
    tmp_path.chmod(0o755)
    assert share(tmp_path).returncode == 0
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o770


def test_a_folder_that_cannot_be_shared_does_not_hold_the_pod_back(tmp_path):
    (tmp_path / "file").touch(0o600)
    for name in ("missing", "file"):
        result = share(tmp_path / name)
        assert result.returncode == 0 and str(tmp_path / name) in result.stderr
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600
    assert share("").returncode == 2
