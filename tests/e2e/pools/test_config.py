"""Mistakes in the pools of a config, and its limits."""

import json

import pytest

from e2e.pooling import MOST_BACKENDS, MOST_POOLS, many_backends, order, pool, pools
from rig.apilb import APILB
from rig.process import run


def check_config(tmp_path, text):
    config = tmp_path / "checked.yaml"
    config.write_text(text)
    return run(APILB, f"--config={config}", "--check-config", check=False)


SOUND = """\
listen: public=127.0.0.1:7443
extra-ports: [9345]
pools:
  first:
    server-names: [a.test]
    listen: 127.0.0.1:8080
  second:
    backends: [127.0.0.11]
"""


@pytest.mark.parametrize("line, words", [
    ("server-names: [A.test.]", ["'a.test'", "'first'"]),
    ("listen: 127.0.0.1:8080", ["8080", "'first'"]),
    ("listen: ':7443'", ["7443", "'default'"]),
    ("listen: 127.0.0.1:9345", ["9345", "'default'"]),
    ("extra-ports: [8132]", ["listen"]),
    ("workers: 2", ["'workers'", "top level"]),
    ("pools: {}", ["'pools'"]),
    ("server-nmes: [b.test]", ["did you mean 'server-names'"]),
    ("server-names: [192.0.2.1]", ["sends no name"]),
    ("server-names: ['b.*.test']", ["not a server name"]),
    ("frontends: [public]", ["server-names"]),
    ("check-interval: soon", ["soon"]),
    ("kubeconfig: /nonexistent/kubeconfig", ["/nonexistent/kubeconfig"]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_error_names_the_file_the_line_and_the_pool(tmp_path, line, words):
    result = check_config(tmp_path, f"{SOUND}    {line}\n")
    assert result.returncode == 2
    for word in ["checked.yaml:9: ", "pool 'second'", *words]:
        assert word in result.stderr


@pytest.mark.parametrize("name, cause", [("first", "line 4"), ("default", "top-level"),
                                         ("a/b", "not a name"), ("x" * 128, "not a name")],
                         ids=["twice", "default", "slash", "long"])
def test_a_bad_name_for_a_pool(tmp_path, name, cause):
    assert check_config(tmp_path, f"{SOUND}  {'x' * 127}: {{}}\n").returncode == 0
    result = check_config(tmp_path, f"{SOUND}  {name}: {{}}\n")
    assert result.returncode == 2 and "checked.yaml:9: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize("most, build", [
    (MOST_POOLS, lambda count: {f"p{n}": {} for n in range(count)}),
    (MOST_BACKENDS, many_backends),
    (64, lambda count: {"a": pool(server_names=[f"n{n}.test" for n in range(count)])}),
    (10, lambda count: {"a": pool(listen="127.0.0.1:80", extra_ports=[*range(81, 81 + count)])}),
    (250, lambda count: {f"p{n}": pool(listen=f"127.0.0.1:{1000 + n}") for n in range(1, count)}),
], ids=["pools", "backends", "names", "extra ports", "frontends"])
def test_the_config_may_reach_each_limit_and_not_pass_it(tmp_path, most, build):
    within, past = (check_config(tmp_path, json.dumps({"pools": build(count)}))
                    for count in (most, most + 1))
    assert within.returncode == 0, within.stderr
    assert past.returncode == 2 and f" {most}" in past.stderr, past.stderr


def test_a_pool_that_no_client_can_reach_is_not_ok(start_apilb, tmp_path, tcp_backend):
    config = tmp_path / "apilb.yaml"
    config.write_text(json.dumps({"pools": {"lost": pool(tcp_backend),
                                            "own": pool(tcp_backend, listen="127.0.0.1:0")}}))
    apilb = start_apilb(f"--config={config}", "--check=none", "--unmatched=refuse",
                        backends=[tcp_backend])

    def unreachable():
        return {name for name, each in pools(apilb).items()
                if "no client can reach" in each.get("trouble", "")}

    apilb.api("PUT", "/v1/pools/made", order(tcp_backend))
    assert unreachable() == {"default", "lost", "made"}
    apilb.ctl("pool", "set", "made", "--server-names=made.test")
    assert unreachable() == {"default", "lost"}
    assert apilb.ctl("status").stdout.startswith("DEGRADED: 2 of 4 pools ready")


def test_an_only_pool_that_no_client_can_reach_is_not_ok(start_apilb, tcp_backend):
    apilb = start_apilb("--check=none", "--unmatched=refuse", backends=[tcp_backend])
    assert [each["kind"] for each in apilb.status()["warnings"]] == ["name_not_routed"]
