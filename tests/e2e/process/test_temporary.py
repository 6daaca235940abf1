"""--temporary: an apilb that leaves its port to the next one."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rig import needs
from rig.apilb import APILB
from rig.client import Client, get
from rig.process import run
from rig.wait import PATIENCE, holds_for, wait_until

ADDRESS = "127.0.0.1:7443"
MEETING_PLACE = f"\0apilb/temporary/{ADDRESS}"


@pytest.mark.parametrize("reloaded", [False, True])
def test_gives_way_and_lets_its_connections_finish(namespace, stand_ins, start_apilb, own,
                                                   reloaded):
    old, new, _ = stand_ins
    temporary = start_apilb("--temporary", listen=ADDRESS, backends=[old], shutdown_grace="1m")
    client = own(Client(ADDRESS))
    if reloaded:
        temporary.ctl("reload")
    start_apilb(listen=ADDRESS, backends=[new])
    wait_until(lambda: temporary.status()["stopping"])
    wait_until(lambda: get(ADDRESS).server == new.name)
    assert client.get().server == old.name
    client.close()
    assert temporary.wait() == 0


@pytest.mark.parametrize("fault", ["--control-socket= --admin-listen={taken}",
                                   "--control-socket={file}/socket",
                                   "--control-socket= --transparent"])
def test_serves_on_when_the_permanent_one_fails(namespace, stand_ins, start_apilb, tmp_path, fault):
    old, new, _ = stand_ins
    temporary = start_apilb("--temporary", listen=ADDRESS, backends=[old])
    (tmp_path / "file").touch()
    failed = run(APILB, f"--listen={ADDRESS}", f"--backends={new.address}",
                 *fault.format(taken=old.address, file=tmp_path / "file").split(), check=False)
    assert failed.returncode == 1, failed.stderr
    assert get(ADDRESS).server == old.name
    start_apilb(listen=ADDRESS, backends=[new])
    assert temporary.wait() == 0
    assert get(ADDRESS).server == new.name


def test_gives_several_ports_to_root_without_cutting_a_client(namespace, stand_ins, start_apilb,
                                                              own):
    needs.require_root()
    needs.require("setpriv")
    old, new, _ = stand_ins
    listen = f"a={ADDRESS},b=:7444"
    with open(APILB, "rb") as program:  # The other user may be unable to enter its folder.
        temporary = subprocess.Popen(
            ["setpriv", "--reuid=65532", f"/proc/self/fd/{program.fileno()}", "--temporary",
             f"--listen={listen}", f"--backends={old.address}", "--control-socket=",
             "--shutdown-grace=1m"], pass_fds=[program.fileno()])
    try:
        wait_until(lambda: Path("/proc/thread-self/net/unix").read_text().count("@apilb/temp") == 2)
        client = own(Client(ADDRESS))
        assert client.get().server == old.name
        start_apilb(listen=listen, backends=[new])
        wait_until(lambda: "@apilb/temp" not in Path("/proc/thread-self/net/unix").read_text())
        wait_until(lambda: get(ADDRESS).server == get("127.0.0.1:7444").server == new.name)
        holds_for(0.2, lambda: client.get().server == old.name, "the old connection")
        client.close()
        assert temporary.wait(PATIENCE) == 0
    finally:
        temporary.kill()


def test_stops_at_sigterm_too(namespace, start_apilb):
    temporary = start_apilb("--temporary", listen=ADDRESS)
    temporary.signal(signal.SIGTERM)
    assert temporary.wait() == 0


def test_stays_for_another_address_a_check_or_another_temporary(namespace, stand_ins, start_apilb):
    start_apilb("--temporary", listen=ADDRESS, backends=stand_ins[:1])
    start_apilb(listen="127.0.0.2:7443")
    run(APILB, f"--listen={ADDRESS}", "--check-config")
    assert start_apilb("--temporary", listen=ADDRESS, wait=False).wait() == 1
    assert get(ADDRESS).server == stand_ins[0].name


def test_an_ordinary_apilb_does_not_give_way(namespace, stand_ins, start_apilb):
    start_apilb(listen=ADDRESS, backends=stand_ins[:1])
    assert start_apilb(listen=ADDRESS, wait=False).wait() == 1
    assert get(ADDRESS).server == stand_ins[0].name


def test_another_user_cannot_stop_it(namespace, stand_ins, start_apilb):
    needs.require_root()
    temporary = start_apilb("--temporary", listen=ADDRESS, backends=stand_ins[:1])
    run(sys.executable, "-c", "import os, socket; os.setuid(65534); "
        f"s = socket.socket(socket.AF_UNIX); s.connect({MEETING_PLACE!r}); s.recv(1)")
    temporary.ctl("reload")  # It would be refused after a signal to stop.
    assert get(ADDRESS).server == stand_ins[0].name


def test_a_temporary_one_that_never_answers_does_not_prevent_a_start(namespace, start_apilb, own):
    silent = own(socket.socket(socket.AF_UNIX))
    silent.bind(MEETING_PLACE)
    silent.listen()
    assert start_apilb(listen=ADDRESS).address == ADDRESS


def test_refuses_a_delay_that_would_keep_the_port():
    result = run(APILB, "--temporary", "--shutdown-delay=3s", "--check-config", check=False)
    assert result.returncode == 2 and "--shutdown-delay" in result.stderr
