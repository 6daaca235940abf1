"""Which backend a new connection gets."""

from collections import Counter

import pytest

from rig.address import ReservedPort
from rig.client import Client, answers, get
from rig.stand_in import STARTING
from rig.tcp import is_reset
from rig.wait import wait_until


@pytest.fixture
def balance(engine, start_apilb, stand_ins):
    def start(*flags, **properties):
        apilb = start_apilb(*flags, backends=stand_ins)
        for name, values in properties.items():
            for each, value in zip(stand_ins, values):
                apilb.api("PUT", f"/v1/backends/{each.address}", {name: value})
        apilb.wait_ready()
        return apilb
    return start


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2, 3)], ids=str)
def test_round_robin_follows_the_weights(balance, weights):
    apilb = balance("--balance=round-robin", "--workers=1", weight=weights)
    assert answers(apilb.address, 10 * sum(weights)) == {
        f"s{number}": 10 * weight for number, weight in enumerate(weights, 1)}


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2, 3)], ids=str)
def test_least_conn_follows_the_weights_across_workers(balance, own, weights):
    address = balance("--workers=3", weight=weights).address
    assert Counter(own(Client(address)).server for _ in range(5 * sum(weights))) == {
        f"s{number}": 5 * weight for number, weight in enumerate(weights, 1)}


def test_least_conn_refills_the_emptiest(balance, own):
    apilb = balance()
    for client in [own(Client(apilb.address)) for _ in range(12)]:
        if client.server == "s2":
            client.close()
    wait_until(lambda: apilb.connections() == 8)
    assert [own(Client(apilb.address)).server for _ in range(4)] == ["s2"] * 4


def test_a_worse_priority_serves_only_while_no_better_is_ready(balance, stand_ins):
    apilb = balance(priority=(0, 1, 2))
    assert answers(apilb.address, 10) == {"s1": 10}
    stand_ins[0].set(failing=STARTING)
    apilb.wait_backend(stand_ins[0], health="unready")
    assert answers(apilb.address, 10) == {"s2": 10}
    stand_ins[0].set(failing=[])
    apilb.wait_ready()
    assert answers(apilb.address, 10) == {"s1": 10}


def test_a_refused_connect_moves_on_before_any_probe_notices(balance, stand_ins):
    apilb = balance("--check=none")
    stand_ins[0].kill()
    stand_ins[1].kill()
    assert answers(apilb.address, 20) == {"s3": 20}


def test_it_starts_with_no_backend_and_resets_until_it_has_one(engine, start_apilb, own,
                                                               start_stand_in):
    # A client that was left to wait for this timeout would fail the test.
    apilb = start_apilb("--connect-timeout=10m")
    assert is_reset(apilb.address)
    apilb.ctl("add", own(ReservedPort()).address)
    assert is_reset(apilb.address)
    apilb.ctl("add", start_stand_in().address)
    assert get(apilb.address).server == "s1"
