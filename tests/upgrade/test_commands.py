"""The command lines of the release still work, and so does each apilbctl with the other apilb."""

import json
import re

import pytest

from e2e.control import Conversations, unused_addresses
from e2e.pooling import pools
from rig.process import run
from upgrade.release import RELEASE, SOURCE, TODAY, assert_kept, shape

FLAG = re.compile(r"^  (--[\w-]+)(=\S+)?(?:  \(default (.*)\))?\n((?: {6}.*\n)+)", re.MULTILINE)
# Each runs with --control-socket. {real} is a backend with one connection.
ORDERS = """\
status
status --json
connections
connections --json --client=127.0.0.0/8 --backend={real} --frontend=default
clients
clients --json --client=127.0.0.0/8 --backend={real} --frontend=default
wait
wait {real} --timeout=10s
wait {other} --timeout=0
remove {real}
drain {other}
add {other} --weight=3 --priority=2 --max-connections=5
add {other} --weight=0
drain {real} --deadline=1h
status --json
drain {real} --wait --timeout=10ms
wait {real} --restarted --timeout=0
drain {other} --force
undrain {real}
rebalance --over=1s --fail-back --wait
reload
set {real} {other}
remove {other} --close --force
reset --force
set --force
pool set a {real} --check=none --server-names=a.test --frontends=default --allow=127.0.0.0/8
pool set a --backend-port=1 --balance=least-conn --slow-start=1s --prefer-local --auto-rebalance=1h
pool set a --max-connections=9 --backend-max-connections=8 --send-proxy --transparent=false --force
pool set b --check-path=/livez --check-interval=2s --check-connect-timeout=1s --check-timeout=3s
pool set b --check-rise=3 --check-fall=4 --evict-after=5s --evict-unready-after=1m
pool set b --late-credentials --check-ca={folder}/ca --check-server-name=b.test
pool set b --check-cert={folder}/cert --check-key={folder}/key --check-token-file={folder}/token
pool set c --late-credentials --kubeconfig={folder}/kubeconfig --discover
add {other} --pool=a
status --json --pool=a
pools
pools --json
pool remove a
pool remove default
close 127.0.0.1 --backend={real} --frontend=default
"""
# These need a cluster, so only their help is compared.
FLEET_FLAGS = {(command, flag) for command in ("status", "drain", "undrain", "rebalance")
               for flag in ("--fleet", "--kubeconfig", "--expect")} | {
    ("undrain", "--wait"), ("undrain", "--timeout"), ("rebalance", "--timeout")}
COMMAND = r"(?:pool )?[a-z-]+"


def help_of(*command):
    return run(*command, "--help").stdout


def flags_in(text):
    """What a script may rely on: each flag, its kind, its choices and its default."""
    facts = {}
    for name, value, default, words in FLAG.findall(text):
        facts[name, "takes a value"] = bool(value)
        in_words = re.search(r"by default (\S*\w)", " ".join(words.split()), re.IGNORECASE)
        facts[name, "default"] = default or in_words and in_words[1]
        if "|" in value:
            facts |= {(name, "choice", choice): True for choice in value[1:].split("|")}
    assert {key[0] for key in facts} == set(re.findall(r"(?m)^  (--[\w-]+)", text))
    return facts


def commands_of(build):
    text = help_of(build / "apilbctl").partition("Commands:\n")[2].partition("\n\n")[0]
    return dict(re.findall(rf"(?m)^  ({COMMAND})((?: [A-Z[]\S*)*)", text))


def flags_of(build, command):
    return flags_in(help_of(build / "apilbctl", *command.split()))


@pytest.mark.parametrize("program", ["apilb", "apilbctl"])
def test_flags_and_defaults_remain(program):
    assert_kept(flags_in(help_of(RELEASE / program)), flags_in(help_of(TODAY / program)))


def test_commands_and_their_flags_remain():
    assert_kept(commands_of(RELEASE), commands_of(TODAY))
    for command in commands_of(RELEASE):
        assert_kept(flags_of(RELEASE, command), flags_of(TODAY, command))


def test_defaults_choices_and_the_example_config_are_accepted(tmp_path):
    facts = flags_in(help_of(RELEASE / "apilb"))
    flags = [f"{key[0]}={key[2]}" for key in facts if key[1] == "choice"]
    flags += [f"{key[0]}={value}" for key, value in facts.items() if key[1] == "default" and value]
    # All keys but those that name a file, which would have to exist.
    example = (SOURCE / "deploy/apilb.yaml").read_text()
    (tmp_path / "apilb.yaml").write_text(re.sub(r"(?m)^#(?=  - |[a-z-]+: [^/])", "", example))
    flags += [f"--config={tmp_path}/apilb.yaml"]
    for flag in flags:
        run(TODAY / "apilb", flag, "--check-config")


def test_the_orders_try_every_command_and_flag_of_the_release():
    tried = {(re.match(COMMAND, line)[0], flag) for line in ORDERS.splitlines()
             for flag in re.findall(r"--[\w-]+", line)}
    offered = {(command, key[0]) for command in commands_of(RELEASE)
               for key in flags_of(RELEASE, command)
               if key[0] not in ("--control-socket", "--pool")}
    assert {re.match(COMMAND, line)[0] for line in ORDERS.splitlines()} == set(commands_of(RELEASE))
    assert offered - tried == FLEET_FLAGS


@pytest.mark.parametrize("client, server", [(RELEASE, TODAY), (TODAY, RELEASE), (TODAY, TODAY)],
                         ids=["old apilbctl", "old apilb", "both new"])
def test_orders_do_what_they_did(start_apilb, tcp_backend, own, tmp_path, client, server):
    def outcomes(apilbctl, binary, other):
        apilb = start_apilb("--check=none", backends=[tcp_backend], binary=binary)
        own(Conversations(apilb.address, 1, tcp_backend))
        seen = {}
        for step in enumerate(ORDERS.splitlines()):
            words = step[1].format(real=tcp_backend.address, other=other, folder=tmp_path).split()
            result = run(apilbctl, f"--control-socket={apilb.control_socket}", *words, check=False)
            seen[step, "exit status"] = result.returncode
            seen[step, "names the backend"] = words[0] in ("status", "connections") and (
                tcp_backend.address in result.stdout)
            seen[step, "reloads"] = apilb.status()["reloads"]
            seen[step, "backends"] = {address: [entry["intent"], entry["weight"], entry["priority"]]
                                      for address, entry in apilb.backends().items()}
            seen[step, "pools"] = {name: each.get("settings")
                                   for name, each in pools(apilb).items()}
            if "--json" in words:
                seen |= {(step, at): kind for at, kind in shape(json.loads(result.stdout)).items()}
        return seen

    with unused_addresses(1) as (other,):
        released = outcomes(RELEASE / "apilbctl", RELEASE / "apilb", other)
        assert {value for key, value in released.items() if key[1] == "exit status"} >= {0, 2, 4, 5}
        assert_kept(released, outcomes(client / "apilbctl", server / "apilb", other))
