"""A reload that cannot work leaves apilb serving, and says why."""

import http.client
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e.control import wait_event
from rig.address import split
from rig.apilb import APILB, ROOT
from rig.installation import Installation
from rig.tcp import TcpBackend, converse
from rig.wait import wait_until

DENY_CALLS = ROOT / "tests/rig/deny_calls.py"


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path, check="none", listen="127.0.0.1:0", workers=1)


@pytest.fixture
def apilb(start_apilb, installed, tcp_backend):
    return start_apilb(installed.flag, backends=[tcp_backend], listen=None,
                       binary=installed.binary, shutdown_grace="1h")


@pytest.fixture
def ends(apilb, tcp_backend, own):
    return [own(end) for end in converse(apilb.address, tcp_backend)]


def assert_carries(ends):
    for source, sink in (ends, reversed(ends)):
        source.send(b"intact")
        assert sink.read(6) == b"intact"


def assert_reload_fails(apilb, ends, backend, cause):
    result = apilb.ctl("reload", check=False)
    assert result.returncode != 0 and cause in result.stderr, result.stderr
    assert_carries(ends)
    for end in converse(apilb.address, backend):
        end.close()
    assert apilb.metric("apilb_reloads_total", result="failed") == 1
    assert (apilb.status()["reloads"], apilb.status()["workers"]) == (0, 1)


def test_bad_config(apilb, installed, ends, tcp_backend):
    installed.configure(workers=2, balanse="round-robin")
    assert_reload_fails(apilb, ends, tcp_backend, "balanse")


@pytest.mark.parametrize("config", ["{}", "backends:\n"], ids=["empty", "cut short"])
def test_config_that_leaves_no_backend(start_apilb, installed, tcp_backend, own, config):
    installed.configure(backends=tcp_backend.address)
    apilb = start_apilb(installed.flag, "--check=none", "--workers=1")
    ends = [own(end) for end in converse(apilb.address, tcp_backend)]
    installed.config.write_text(config)
    assert_reload_fails(apilb, ends, tcp_backend, "no usable backend")

    apilb.ctl("remove", tcp_backend.address, "--force")
    apilb.ctl("reload")
    assert_carries(ends)


@pytest.mark.parametrize("text", ["", " \r\n", "# allow: 127.0.0.1\n", "\ufeff", "---\n"])
def test_blank_config(apilb, installed, ends, tcp_backend, text):
    installed.config.write_text(text)
    assert_reload_fails(apilb, ends, tcp_backend, "had keys and now has none")


def test_config_that_is_emptied_after_the_rehearsal(apilb, installed, ends, tcp_backend):
    installed.install_script(adopt=f": >'{installed.config}'")
    assert_reload_fails(apilb, ends, tcp_backend, "had keys and now has none")


def test_config_may_be_emptied_on_purpose_and_then_be_blank(start_apilb, installed):
    installed.configure(max_connections=77)
    apilb = start_apilb(installed.flag)
    for text in ("{}", "", "# Nothing yet.\n"):
        installed.config.write_text(text)
        apilb.ctl("reload")
        assert apilb.status()["max_connections"] > 77


def test_port_in_use_on_the_wider_address(namespace, apilb, installed, ends, tcp_backend, own):
    port = split(apilb.address)[1]
    own(TcpBackend("127.0.0.2", port))
    installed.configure(listen=f"0.0.0.0:{port}")
    assert_reload_fails(apilb, ends, tcp_backend, "stop the program that has it")


def test_port_in_use(apilb, installed, ends, tcp_backend, own):
    taken = own(TcpBackend()).address
    installed.configure(listen=f"127.0.0.1:0,taken={taken}")
    assert_reload_fails(apilb, ends, tcp_backend, f"cannot listen on {taken}")


def test_listen_that_fails_after_the_rehearsal(namespace, apilb, installed, ends, tcp_backend):
    installed.configure(listen=f"0.0.0.0:{split(apilb.address)[1]}")
    # As when another program takes the port between bind and listen.
    installed.install_script(
        adopt=f"exec /usr/bin/python3 '{DENY_CALLS}' EADDRINUSE listen '{APILB}' \"$@\"")
    assert_reload_fails(apilb, ends, tcp_backend, "cannot listen on 0.0.0.0")
    assert apilb.status()["frontends"][0]["address"].startswith("127.0.0.1:")


def test_probes_that_cannot_start_again_fail_livez_until_they_do(start_apilb, tmp_path, stand_ins,
                                                                 own):
    installed = Installation(tmp_path)
    apilb = start_apilb("--log-format=json", "--admin-listen=127.0.0.1:0", backends=stand_ins,
                        binary=installed.binary)
    apilb.wait_ready()
    # One connection for all requests, since apilb will have no descriptor for another. On the
    # control socket it would be dropped to make room for the rehearsal's.
    control = own(http.client.HTTPConnection(*split(apilb.status()["admin_address"])))

    def get(path):
        control.request("GET", path)
        reply = control.getresponse()
        return reply.status, reply.read()

    assert get("/livez")[0] == 200
    usual = resource.prlimit(apilb.pid, resource.RLIMIT_NOFILE)
    installed.install_script(rehearse=f"prlimit --pid={apilb.pid} --nofile=3:")
    apilb.signal(signal.SIGHUP)
    try:
        wait_event(apilb, "probes_stopped", level="error")
        status, body = get("/livez")
        assert b"probes_failing" in get("/v1/status")[1]
    finally:
        resource.prlimit(apilb.pid, resource.RLIMIT_NOFILE, usual)
    assert status == 503 and b"probes" in body
    stand_ins[0].kill()
    apilb.wait_backend(stand_ins[0], health="refused")
    assert apilb.request("GET", "/livez").status == 200


# Gives the handover a version that the new binary does not read.
CHANGE_VERSION = r"""file=${APILB_HANDOVER#* }
    printf '\177' | dd of=/proc/self/fd/${file%% *} bs=1 seek=15 conv=notrunc status=none"""


@pytest.mark.parametrize("damage, cause", [
    (lambda installed: installed.binary.unlink(), "No such file"),
    (lambda installed: installed.install(b""), "Exec format error"),
    (lambda installed: installed.install(APILB.read_bytes()[:100_000]), "damaged"),
    (lambda installed: installed.install(Path("/bin/true").read_bytes()), "not an apilb"),
    (lambda installed: installed.install_script(rehearse=CHANGE_VERSION), "version 127"),
], ids=["missing", "empty", "truncated", "another program", "incompatible"])
def test_unusable_binary(apilb, installed, ends, tcp_backend, damage, cause):
    damage(installed)
    assert_reload_fails(apilb, ends, tcp_backend, cause)


def test_exec_that_fails_after_the_rehearsal(apilb, installed, ends, tcp_backend):
    installed.install_script(rehearse=f"chmod -x '{installed.binary}'")
    assert_reload_fails(apilb, ends, tcp_backend, "Permission denied")


def test_new_binary_that_cannot_adopt_returns_to_the_old(apilb, installed, ends, tcp_backend):
    installed.configure(workers=2)
    installed.install_script(adopt=f"echo 'balanse: x' > '{installed.config}'")
    assert_reload_fails(apilb, ends, tcp_backend, "the old one has resumed")

    installed.configure()
    version = installed.install_next_release()
    assert apilb.api("POST", "/v1/reload") == {"version": version, "reloads": 1}
    assert_carries(ends)


@pytest.mark.parametrize("step", ["rehearse", "adopt"])
def test_sigterm_during_a_reload_is_a_graceful_stop(apilb, installed, ends, tmp_path, step):
    reached, go = tmp_path / "reached", tmp_path / "go"
    # In Python, because a shell unblocks signals when it waits for a command.
    installed.install_script(**{step: f"""exec /usr/bin/python3 -ISc '
import os, sys, time
open("{reached}", "w").close()
for _ in range(3000):
    if not os.path.exists("{go}"): time.sleep(0.01)
os.execv("{APILB}", sys.argv)' "$@" """})
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(apilb.request, "POST", "/v1/reload")
        wait_until(reached.exists)
        apilb.signal(signal.SIGTERM)
        go.touch()
        assert reply.result().status == (500 if step == "rehearse" else 200)
    wait_until(lambda: apilb.status()["stopping"])
    assert_carries(ends)
    assert apilb.request("POST", "/v1/reload").status == 503
    for end in ends:
        end.close()
    assert apilb.wait() == 0
