"""apilb's command line and config file."""

import os
import re

import pytest

from e2e.control import unused_addresses
from rig.apilb import APILB, APILBCTL
from rig.process import run


def refusal(*flags):
    result = run(APILB, "--check-config", *flags, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"apilb: [ -~]+\n", result.stderr), "one printable line"
    return result.stderr


def test_help_and_version_succeed():
    text = run(APILB, "--help").stdout
    assert "--check-interval=DURATION" in text and not re.search(r"--\w+_", text)
    assert max(map(len, text.splitlines())) < 80
    assert run(APILB, "-h").stdout == text
    assert re.fullmatch(r"apilb \d+\.\d+\.\d+\n", run(APILB, "--version").stdout)


@pytest.mark.parametrize("flags, hint", [
    (["--bakends=a"], "did you mean --backends?"),
    (["--admin-listen=9643"], "127.0.0.1:9643 for this host only, or :9643 for every address"),
    (["--admin-listen= 9643 "], "has no host"),
    (["--flagfile=/dev/null"], "unknown flag '--flagfile'"),
    (["--backends=a", "--backends=b"], "join the values with commas"),
    (["--slow-start=1s", "--slow_start=2s"], "--slow-start is given twice"),
    (["--backends=a,", "b"], "unexpected argument 'b'"),
    (["--source-addresses=192.0.2.0/24"], "'192.0.2.0/24' is not one IP address"),
    (["--backends=192.0.2.13 backup"], "dr-1+priority=1 (a backup)"),
    (["--backends=cp-1 192.0.2.11:6443"], "no label before its address"),
    (["--backends=192.0.2.11-13"], "list each address"),
    (["--backends=fd00::20:6443"], "[fd00::20]:6443 for a port"),
    (["--listen=127.0.0.1 :7443"], "as in 127.0.0.1:7443"),
    (["--prefer-local", "false"], "unexpected argument 'false'"),
    (["--prefer-local=maybe"], "true, false"),
    (["--backends"], "--backends needs a value"),
    (["--state-file", "--discover"], "--state-file needs a value"),
    (["--slow-start=10"], "with its unit"),
    (["--engine=\x1b[2J\n"], r"\x1b[2J\x0a"),
    (["--config=/nonexistent/apilb.yaml"], "No such file"),
    (["--config=/dev/zero"], "not a regular file"),
    (["--check-ca=/nonexistent/ca.crt"], "/nonexistent/ca.crt"),
    (["--discover"], "--check-ca"),
])
def test_bad_usage_is_one_line_with_the_cause(flags, hint):
    assert hint in refusal(*flags)


def test_command_line_wins_over_the_config_file(start_apilb, tmp_path):
    config = tmp_path / "apilb.yaml"
    with unused_addresses(2) as (first, second):
        config.write_text(f"\ufefflisten:\n- a=127.0.0.1:0\n- b=127.0.0.1:0\nworkers: 3\n"
                          f"max-connections: 77\nbackends: [{first}]\n", newline="\r\n")
        apilb = start_apilb("--config", str(config), "--workers", "1", backends=[second],
                            listen=None)
        status = apilb.status()
        assert [each["name"] for each in status["frontends"]] == ["a", "b"]
        assert (status["workers"], status["max_connections"]) == (1, 77)
        assert list(apilb.backends()) == [second]


def test_flag_at_its_default_still_wins(start_apilb, tmp_path):
    config = tmp_path / "apilb.yaml"
    config.write_text("admin-listen: 127.0.0.1:0\n")
    assert start_apilb(f"--config={config}", "--admin-listen=").status()["admin_address"] == ""


@pytest.mark.parametrize("text, where", [
    ("workers: 1\nbakends: a\n", ":2: unknown key 'bakends'; did you mean 'backends'?"),
    ("# Two\n\nlisten: [a=:1, b=:1]\n", ":3: listen: [::]:1 and [::]:1 overlap"),
    ("listen: :6443\nbackends: 127.0.0.1\n", ":2: backends: 127.0.0.1:6443 is apilb's own"),
    ("\ncheck-ca: /nonexistent\n", ":2: check-ca (/nonexistent)"),
    ("backends:\n- a\n- b backup\n", ":3: backends: 'b backup' has a blank in it"),
    ("listen: [" + "," * 600_000 + "]", ":1: the YAML has more than 524288 lines and punctuation"),
    ("#" * (4 * 2**20 + 1), ": it is over the limit of 4 MiB"),
], ids=["key", "between-values", "loop", "credential", "words", "marks", "size"])
def test_config_error_names_the_file_and_line(tmp_path, text, where):
    config = tmp_path / "apilb.yaml"
    config.write_text(text)
    assert f"{config}{where}" in refusal(f"--config={config}")


def in_every_pool(key, value):
    return f"x-a: &a {value}\npools:\n" + "".join(f" p{i}: {{{key}: *a}}\n" for i in range(4000))


HUGE_CONFIGS = {
    "blanks": (lambda: "backends: " + "a " * 2_000_000, "has a blank in it"),
    "commas": (lambda: "allow: " + "192.0.2.1," * 400_000, "at most 65536 items"),
    "escapes": (lambda: 'frontends: "' + "a\\n" * 1_000_000 + '"', "at most 65536 items"),
    "attributes": (lambda: "backends: a" + "+" * 4_000_000, "1024 bytes for an item"),
    "aliased text": (lambda: in_every_pool("frontends", "a," * 60_000), "16 MiB of text"),
    "aliased items": (lambda: in_every_pool("frontends", "a," * 2000), "524288 items in all"),
    "aliased list": (lambda: in_every_pool("backends", ["a"] * 200), "524288 values"),
}


@pytest.mark.parametrize("shape", HUGE_CONFIGS)
def test_huge_config_is_refused_at_a_limit(tmp_path, shape):
    text, limit = HUGE_CONFIGS[shape]
    config = tmp_path / "apilb.yaml"
    config.write_text(text())
    assert limit in refusal(f"--config={config}")


@pytest.mark.parametrize("word, on", [("on", True), ("OFF", False), ("1", True), ("no", False)])
def test_a_switch_takes_the_same_words_as_a_flag_and_in_the_file(tmp_path, word, on):
    config = tmp_path / "apilb.yaml"
    config.write_text(f"discover: {word}\n")
    for flag in (f"--discover={word}", f"--config={config}"):
        # Discovery cannot be on without a CA.
        assert ("check-ca" in run(APILB, "--check-config", flag, check=False).stderr) == on


def test_apilbctl_takes_no_label_or_keyword_for_a_backend(start_apilb):
    apilb = start_apilb("--check=none")
    for words in (["add", "cp-1", "127.0.0.2:1"], ["set", "127.0.0.2:1", "backup"],
                  ["pool", "set", "a", "cp-1", "check"], ["add", "master", "backup"],
                  ["add", "server", "cp"], ["add", "cp-1.example.test", "127.0.0.11:6443"],
                  ["add", "a:1,cp-1", "[::1]:1,b"]):
        result = apilb.ctl(*words, check=False)
        assert result.returncode == 2 and f"write '{words[-2]},{words[-1]}'" in result.stderr
    assert apilb.ctl("add", "cpa", "check", "ssl", check=False).returncode == 2
    assert not apilb.backends()


@pytest.mark.parametrize("words", [
    "master master2", "cp-1 cp-2:6444", "cp-1:6443 127.0.0.2", "127.0.0.2 cp-1", "backup",
    "cp-1,127.0.0.2", "master,backup"])
def test_apilbctl_takes_other_backends_as_separate_arguments(tmp_path, words):
    # Status 3 says that apilb is not there, which apilbctl finds only after it has read its line.
    result = run(APILBCTL, f"--control-socket={tmp_path}/none", "add", *words.split(), check=False)
    assert result.returncode == 3


def test_check_config_touches_nothing(tmp_path, tcp_backend):
    run(APILB, "--check-config", f"--listen={tcp_backend.address}",
        f"--control-socket={tmp_path}/c", f"--state-file={tmp_path}/s")
    assert os.listdir(tmp_path) == []


def test_backend_port_serves_flags_and_api(start_apilb, tcp_backend):
    apilb = start_apilb("--check=none", f"--backend-port={tcp_backend.port}",
                        backends=["127.0.0.1"])
    assert list(apilb.backends()) == [tcp_backend.address]
    apilb.ctl("wait", "127.0.0.1", "--timeout=0")
    apilb.ctl("drain", "127.0.0.1", "--force")
    assert apilb.backend(tcp_backend)["intent"] == "draining"
