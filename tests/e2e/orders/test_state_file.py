"""Runtime changes outlive the process, whatever the disk does."""

import http.client
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from e2e.control import intents, members, unused_addresses, wait_event, warnings
from rig import needs
from rig.client import get
from rig.installation import Installation
from rig.process import run
from rig.wait import wait_until

QUIET = ("--check=none", "--workers=1", "--log-format=json")


@pytest.fixture
def addresses():
    with unused_addresses(250) as many:
        yield many


def test_changes_lie_on_top_of_the_config(start_apilb, tmp_path, addresses):
    a, b, c, d = addresses[:4]

    def start(*backends):
        return start_apilb(*QUIET, backends=backends, env={"STATE_DIRECTORY": str(tmp_path)})

    apilb = start(a, b)
    for command in (["add", c, "--weight=5", "--priority=2"], ["remove", a], ["drain", b]):
        assert apilb.ctl(*command).stderr == ""
    apilb.kill()
    assert (tmp_path / "state.json").exists()

    apilb = start(a, b, d)
    assert intents(apilb) == {a: "removed", b: "draining", c: "active", d: "active"}
    assert {"source": "api", "weight": 5, "priority": 2}.items() <= apilb.backend(c).items()
    apilb.ctl("reset")
    apilb.kill()
    assert intents(start(a, b)) == {a: "active", b: "active"}


def test_without_a_state_file_apilbctl_warns(start_apilb, addresses):
    result = start_apilb(*QUIET).ctl("add", addresses[0])
    assert "warning" in result.stderr and "--state-file" in result.stderr


def test_acknowledged_change_survives_kill_at_any_instant(start_apilb, tmp_path, addresses):
    state = tmp_path / "state.json"
    delays = random.Random(1)

    def generation(number):
        return [addresses[(number * 7 + i) % len(addresses)] for i in range(20)]

    number = 0
    possible = [[]]
    for _ in range(25):
        apilb = start_apilb(*QUIET, f"--state-file={state}")
        assert sorted(apilb.backends()) in map(sorted, possible)
        possible = [list(apilb.backends())]
        killer = threading.Timer(delays.uniform(0, 0.04), apilb.popen.kill)
        killer.start()
        with pytest.raises((OSError, http.client.HTTPException)):
            for number in range(number + 1, number + 100_000):
                possible.append(generation(number))
                if apilb.api("PUT", "/v1/backends", members(*possible[-1]))["persisted"]:
                    del possible[:-1]
        killer.join()
        apilb.wait()
    assert state.exists() and not list(tmp_path.glob("*.corrupt*"))


@pytest.mark.parametrize("content", [
    b"", b'{"format": 1, "added": [{"addr', bytes(4096), b"[" * 100_000, b" " * (65 << 20),
    b'{"format": 1, "added": 7}', b'{"format": 999}',
], ids=["empty", "cut", "zeros", "deep", "huge", "wrong-type", "newer"])
def test_unusable_file_is_set_aside(start_apilb, tmp_path, addresses, content):
    state = tmp_path / "state.json"
    state.write_bytes(content)
    apilb = start_apilb(*QUIET, f"--state-file={state}", backends=addresses[:1])
    warning = wait_event(apilb, "state_file_set_aside", level="warning")
    assert Path(warning["moved_to"]).read_bytes() == content
    assert warning["moved_to"] in warnings(apilb)["state_set_aside"]
    assert intents(apilb) == {addresses[0]: "active"}
    assert apilb.api("PUT", f"/v1/backends/{addresses[1]}")["persisted"]


def test_what_can_be_read_is_used(start_apilb, tmp_path, addresses):
    a, b = addresses[:2]
    state = tmp_path / "state.json"
    lists = {"added": [{"address": a}], "removed": [], "excluded": [], "drained": [],
             "discovered": []}
    original = json.dumps({
        "format": 2, "added": [{"address": a}, {"address": b}], "removed": [], "drained": [b],
        "discovered": [], "pools": {
            "plain": {**lists, "settings": {"server-names": "plain.test"}},
            "later": {**lists, "settings": {"server-names": "later.test", "check": "none",
                                            "deny": "192.0.2.0/24"}}}})
    state.write_text(original)
    apilb = start_apilb(*QUIET, f"--state-file={state}")
    warning = wait_until(lambda: warnings(apilb).get("state_set_aside"))
    assert "'excluded' is missing" in warning and "'deny'" in warning
    assert "apilbctl pool set later --server-names=later.test" in warning
    assert intents(apilb) == {a: "active", b: "draining"}
    pools = {pool["name"]: pool for pool in apilb.status()["pools"]}
    assert (pools["plain"]["server_names"], pools["plain"]["backends"]) == (["plain.test"], 1)
    assert (pools["later"]["server_names"], pools["later"]["backends"]) == ([], 1)

    apilb.ctl("pool", "set", "later", "--server-names=later.test")
    apilb.stop()
    assert not warnings(start_apilb(*QUIET, f"--state-file={state}")).get("state_set_aside")
    assert [file.read_text() for file in tmp_path.glob("state.json.*")] == [original]


def test_restart_without_dns_uses_the_last_addresses(namespace, start_apilb, start_stand_in,
                                                     tmp_path):
    needs.require("unshare", "mount")
    backend, hosts = start_stand_in(), tmp_path / "hosts"

    def start():
        # The network namespace has no DNS server, so only this file resolves names.
        return start_apilb(
            f"--state-file={tmp_path}/state.json", backends=[f"cp.test:{backend.port}"],
            prefix=["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"',
                    hosts])

    hosts.write_text(f"{backend.host} cp.test\n")
    apilb = start()
    apilb.wait_backend(backend, health="ready")
    apilb.stop()
    hosts.write_text("")
    apilb = start()
    assert "last addresses stay" in wait_until(lambda: warnings(apilb).get("name_not_resolved"))
    assert get(apilb.address).server == backend.name


@pytest.mark.parametrize("harm, cure, cause", [
    ("cat /dev/zero >filler || true", "rm filler", "No space left"),
    ("mount -o remount,ro $PWD", "mount -o remount,rw $PWD", "Read-only"),
], ids=["full", "read-only"])
def test_bad_disk_blocks_no_drain_and_loses_nothing(start_apilb, tmp_path, addresses, harm, cure,
                                                    cause):
    needs.require_namespaces()
    needs.require("unshare", "nsenter", "mount")
    a, b = addresses[:2]
    # A small disk that only apilb's mount namespace has.
    apilb = start_apilb(*QUIET, f"--state-file={tmp_path}/state.json", backends=[a], prefix=[
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"',
        tmp_path])

    def on_disk(command):
        return run("nsenter", "--mount", f"--target={apilb.pid}", "sh", "-c",
                   f'cd "$0" && {{ {command}; }}', tmp_path).stdout

    assert apilb.api("PUT", f"/v1/backends/{b}")["persisted"]
    saved = on_disk("cat state.json")
    on_disk(harm)
    result = apilb.ctl("drain", a)
    assert "warning" in result.stderr and cause in result.stderr
    assert intents(apilb) == {a: "draining", b: "active"}
    assert on_disk("cat state.json") == saved
    assert not apilb.api("POST", f"/v1/backends/{a}/drain")["persisted"]

    on_disk(cure)
    wait_until(lambda: apilb.metric("apilb_state_file_saved"), "a retry")
    (tmp_path / "copy.json").write_text(on_disk("cat state.json"))
    restarted = start_apilb(*QUIET, f"--state-file={tmp_path}/copy.json", backends=[a])
    assert intents(restarted) == {a: "draining", b: "active"}


def test_hung_disk_delays_only_the_reply_that_waits_for_it(start_apilb, tmp_path, addresses):
    path = tmp_path / "state.json"
    # Opening a pipe that nobody reads hangs, as a dead disk would.
    os.mkfifo(f"{path}.new")
    apilb = start_apilb("--check=none", f"--state-file={path}")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(apilb.api, "PUT", f"/v1/backends/{addresses[0]}")
        apilb.wait_backend(addresses[0], health="ready")
        assert reply.result()["changed"] and not reply.result()["persisted"]
    assert "slow" in wait_until(lambda: warnings(apilb).get("state_not_saved"))
    os.close(os.open(f"{path}.new", os.O_RDONLY | os.O_NONBLOCK))
    wait_until(lambda: path.exists() and addresses[0] in path.read_text(), "the write's retry")


@pytest.mark.parametrize("trouble", ["unreadable at the start", "a new path"])
def test_reload_overwrites_no_file_that_was_never_read(start_apilb, tmp_path, addresses, trouble):
    state = tmp_path / "state/state.json"
    first = start_apilb(*QUIET, f"--state-file={state}")
    assert first.api("PUT", f"/v1/backends/{addresses[0]}")["persisted"]
    first.stop()
    saved = state.read_text()

    installed = Installation(tmp_path, state_file="" if trouble == "a new path" else str(state))
    # Root reads whatever the permissions, but nobody reads through a file.
    state.parent.rename(tmp_path / "away")
    state.parent.touch()
    apilb = start_apilb(*QUIET, installed.flag, binary=installed.binary)
    installed.configure(state_file=str(state))
    installed.install_script(adopt=f"rm '{state.parent}'; mv '{tmp_path}/away' '{state.parent}'")
    apilb.ctl("reload")
    assert wait_event(apilb, "state_file_set_aside")["moved_to"] == f"{state}.unread"
    assert Path(f"{state}.unread").read_text() == saved
