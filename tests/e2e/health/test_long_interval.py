"""With --check-interval=30s, clients that wait bring the probes, and nothing else does."""

import time

import pytest

from rig import faults
from rig.client import Client
from rig.promises import assert_dead_backend_hidden
from rig.wait import holds_for, wait_until
from rig.waiting import LONG_INTERVAL, client_of, probes, time_until_freed, time_until_reset
from rig.watch import Watch, watch_each


@pytest.fixture
def balance(start_apilb):
    def start(backends, *flags):
        apilb = start_apilb(LONG_INTERVAL, *flags, backends=backends)
        apilb.wait_ready()
        return apilb
    return start


@pytest.mark.parametrize("fault", ["freezes", "vanishes"])
def test_a_client_that_waits_is_freed_within_six_seconds(namespace, stand_ins, balance, own, engine,
                                                         fault):
    victim = stand_ins[0]
    apilb = balance(stand_ins, "--workers=2")
    watches = [own(watch) for watch in watch_each(apilb.address, ["s1", "s2", "s3"], 2)]
    client = own(client_of(apilb.address, victim.name))
    assert client.get().status == 200

    victim.freeze() if fault == "freezes" else namespace.drop(victim.address)
    assert 4 <= time_until_freed(client) <= 6
    wait_until(lambda: all(watch.ended for watch in watches if watch.server == victim.name),
               "its quiet watches to end too", timeout=1)
    assert not any(watch.ended for watch in watches if watch.server != victim.name)


def test_so_is_one_that_asked_while_others_were_still_served(stand_ins, balance, own):
    victim = stand_ins[0]
    apilb = balance(stand_ins, "--check-path=/version")
    waiting, busy = (own(client_of(apilb.address, victim.name)) for _ in range(2))
    victim.set(readyz_delay=60)
    waiting.socket.sendall(b"GET /readyz HTTP/1.1\r\nHost: apilb\r\n\r\n")
    holds_for(2, lambda: busy.get().status == 200, "answers to the other client")
    victim.freeze()
    assert time_until_reset(lambda: waiting.socket.recv(1)) <= 6


def test_the_only_alternative_is_found_among_stale_ones(stand_ins, balance, own):
    apilb = balance(stand_ins)
    client = own(client_of(apilb.address, "s1"))
    for backend in stand_ins[:2]:
        backend.freeze()
    assert time_until_freed(client) <= 6
    assert own(Client(apilb.address)).server == "s3"


def test_a_slow_answer_brings_probes_only_while_it_is_awaited(stand_ins, balance, own):
    victim = stand_ins[0]
    apilb = balance(stand_ins, "--check-path=/version")
    client = own(client_of(apilb.address, victim.name))
    victim.set(readyz_delay=5.5)
    before = probes(apilb, victim)
    assert client.get("/readyz").status == 200
    time.sleep(3)
    assert 1 <= probes(apilb, victim) - before <= 6  # One may be the interval's own.


def test_a_client_is_freed_if_the_backend_dies_long_after_its_request(stand_ins, balance, own):
    victim = stand_ins[0]
    apilb = balance(stand_ins, "--check-path=/version")
    client = own(client_of(apilb.address, victim.name))
    victim.set(readyz_delay=60)
    client.socket.sendall(b"GET /readyz HTTP/1.1\r\nHost: apilb\r\n\r\n")
    time.sleep(3.2)
    victim.freeze()
    assert time_until_reset(lambda: client.socket.recv(1)) <= 6


@pytest.mark.parametrize("dawdles", [0, 3])
def test_or_in_the_middle_of_its_reply(stand_ins, balance, own, engine, dawdles):
    def read_on():
        while client.socket.recv(1 << 20):
            pass

    victim = stand_ins[0]
    apilb = balance(stand_ins)
    client = own(client_of(apilb.address, victim.name))
    assert own(client.open(f"/large?bytes={1 << 36}")).read(5_000_000)
    time.sleep(dawdles)
    victim.freeze()
    assert time_until_reset(read_on) <= 6


@pytest.mark.parametrize("seconds, flags", [
    (3, ""), (4.8, ""), (6.5, ""), (9, ""), (9, "--check-timeout=1s --check-connect-timeout=3s")])
def test_an_outage_of_apilbs_own_network_cuts_nothing(namespace, stand_ins, balance, own, seconds,
                                                      flags):
    apilb = balance(stand_ins, *flags.split())
    watches = [own(watch) for watch in watch_each(apilb.address, ["s1", "s2", "s3"], 1)]
    client = own(Client(apilb.address))
    for backend in stand_ins:
        namespace.drop(backend.address)
    client.socket.sendall(b"GET /version HTTP/1.1\r\nHost: apilb\r\n\r\n")
    time.sleep(seconds)
    namespace.stop_dropping()

    assert client.socket.recv(100).startswith(b"HTTP/1.1 200")
    apilb.wait_ready()
    assert [watch.ended for watch in watches] == [None] * 3


def test_idle_watches_bring_no_probes(start_stand_in, balance, own):
    backend = start_stand_in()
    apilb = balance([backend])
    watch = own(Watch(apilb.address))
    before = probes(apilb, backend)
    holds_for(5, lambda: not watch.ended, "the watch")
    assert probes(apilb, backend) - before <= 1  # The interval's own.


def test_a_restarted_backend_is_back_within_seconds(stand_ins, balance):
    victim = stand_ins[0]
    apilb = balance(stand_ins, "--balance=round-robin")
    victim.kill()
    for _ in stand_ins:
        Client(apilb.address).close()
    apilb.wait_backend(victim, health="refused", timeout=2)
    victim.start()
    apilb.wait_backend(victim, health="ready", timeout=7)


def test_new_clients_do_not_notice_a_freeze(stand_ins, start_trial):
    outcomes = faults.freeze(start_trial(stand_ins, LONG_INTERVAL), stand_ins[0])
    assert_dead_backend_hidden(outcomes)
