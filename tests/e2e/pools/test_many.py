"""Pools in their thousands."""

import json
import os
import re

import pytest

from e2e.control import unused_addresses
from e2e.pooling import MOST_BACKENDS, MOST_POOLS, many_backends, order, pool, pools, reached
from rig.address import ReservedPort
from rig.certificates import authority
from rig.wait import wait_until


def threads(apilb):
    return len(os.listdir(f"/proc/{apilb.pid}/task"))


def test_the_status_of_a_thousand_pools_fits_a_screen_and_shows_the_worst(start, a, refusing):
    many = {f"p{n:03}": pool(a, server_names=[f"p{n}.test"]) for n in range(1000)}
    many |= {f"p{n}": pool(a, refusing, check="tcp") for n in range(500, 520)}
    many |= {f"p{n}": pool(refusing, check="tcp") for n in (998, 999)}
    apilb = start(pools=many)
    wait_until(lambda: apilb.ctl("status").stdout.startswith(
        "DEGRADED: 979 of 1001 pools ready, 20 degraded, 2 down"),
        lambda: apilb.ctl("status").stdout)
    lines = apilb.ctl("status").stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100, lines
    rows = [line.split()[:2] for line in lines if re.match(r"p\d", line)]
    assert rows[:3] == [["p998", "down"], ["p999", "down"], ["p500", "degraded"]]
    assert f"{22 - len(rows)} more are troubled" in "".join(lines)
    assert len(apilb.ctl("pools").stdout.splitlines()) == 1 + 1001
    assert reached(apilb.address, "p997.test") == "a"


def test_many_pools_with_credentials_stay_ready_through_reloads(start, start_stand_in):
    backend = start_stand_in()
    apilb = start(pools={f"p{n}": pool(backend, check="https", check_ca=str(authority().cert),
                                       check_connect_timeout="30s") for n in range(50)})
    wait_until(lambda: all(each["ready"] for each in pools(apilb).values()), "every probe")
    for _ in range(3):
        apilb.ctl("reload")
        assert all(each["ready"] for each in pools(apilb).values())


def test_a_thousand_pools_need_no_more_threads_than_ten(start_apilb, tmp_path, own):
    port = own(ReservedPort("0.0.0.0")).port
    token = tmp_path / "token"
    token.write_text("s3cret")

    def start_with(count):
        config = tmp_path / f"{count}.yaml"
        config.write_text(json.dumps({"pools": {
            f"p{n}": pool(f"localhost:{port}", server_names=[f"p{n}.test"], check="https",
                          check_ca=str(authority().cert), check_token_file=str(token),
                          discover=True) for n in range(count)}}))
        apilb = start_apilb(f"--config={config}")
        wait_until(lambda: sum("refused" in each.get("trouble", "")
                               for each in apilb.status()["pools"]) == count, "every probe")
        return apilb

    few, many = start_with(10), start_with(1000)
    # A look-up or a read that the machine holds up has a thread to itself for a while.
    wait_until(lambda: threads(many) == threads(few), lambda: f"{threads(many)} == {threads(few)}")


def test_orders_stop_at_the_most_backends_counting_each_extra_port(namespace, start):
    # With the default pool's one, that leaves room for two.
    apilb = start(pools=many_backends(MOST_BACKENDS - 3) | {
        "ports": pool(listen="127.0.0.1:80", extra_ports=[81, 82])})

    def refused(path, body=None):
        reply = apilb.request("PUT", path, body)
        return reply.status == 400 and str(MOST_BACKENDS) in reply.json()["error"]
    assert refused("/v1/backends/127.0.0.11?pool=ports")
    assert refused("/v1/pools/t", order("127.0.0.11", "127.0.0.12", "127.0.0.13"))
    apilb.api("PUT", "/v1/pools/t", order("127.0.0.11", "127.0.0.12"))
    assert refused("/v1/backends/127.0.0.13")
    apilb.api("PUT", "/v1/backends/127.0.0.11?pool=t&weight=2")


@pytest.mark.slow
def test_the_most_pools_are_read_back_and_one_more_is_refused(start, installed, a, state_file):
    # The file comes later, or each order would wait for the disk.
    apilb = start(state_file="")
    with unused_addresses(2) as spares:
        def body(n):
            return order(a, *spares, server_names=[f"p{n}.test"])
        for n in range(MOST_POOLS - 1):
            apilb.api("PUT", f"/v1/pools/p{n}", body(n))
        installed.configure(state_file=str(state_file))
        apilb.ctl("reload")
        assert apilb.api("PUT", "/v1/pools/last", body("last"))["persisted"]
        refusal = apilb.request("PUT", "/v1/pools/excess", body("excess"))
        assert refusal.status == 400 and str(MOST_POOLS) in refusal.json()["error"]
        assert apilb.api("PUT", "/v1/pools/p0", {"check_rise": 3})["persisted"]
        before = pools(apilb)
        assert len(before) == 1 + MOST_POOLS
        apilb.kill()

        apilb = start()
        assert pools(apilb) == before
        assert [reached(apilb.address, f"p{n}.test") for n in (0, 4000, "last", "excess")] == [
            "a", "a", "a", "default"]
        apilb.ctl("pool", "remove", "p0")
        assert apilb.api("PUT", "/v1/pools/excess", body("excess"))["persisted"]
