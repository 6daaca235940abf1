"""A backend that passes its probes and fails its clients, on both engines at once."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import scanners
from rig.certificates import CLIENT_DOMAIN, Authority, authority
from rig.load import TIMEOUT, Habits
from rig.promises import (assert_back_in_full, assert_never_over_round_robin, assert_only_suspect,
                          assert_shunned, assert_unnoticed, share_of, suspects)
from rig.stand_in_server import FATAL_ALERT
from rig.tcp import client_hello, connect
from rig.wait import holds_for, wait_until

# Least connections then favours a backend whose clients leave at once.
KEEP = Habits(keep=True)


def wait_suspect(trial, backend, **options):
    def convicted():
        return all(backend.address in suspects(apilb) for apilb in trial.balancers.values())
    wait_until(convicted, lambda: "a suspect; failed so far: " + ", ".join(
        f"{len(load.failed())} of {len(load.visits)}" for load in trial.loads.values()), **options)


def nobody_is_suspect(trial):
    return not any(map(suspects, trial.balancers.values()))


def assert_nothing_cut(outcomes):
    assert not {name: outcome.cut for name, outcome in outcomes.items() if outcome.cut}


@pytest.mark.parametrize("issue", [Authority.expired, Authority.misnamed])
def test_one_with_a_bad_certificate_is_shunned_until_repaired(stand_ins, start_trial, issue):
    victim = stand_ins[0]
    identity = issue(authority(), victim.name)
    trial = start_trial(stand_ins, watches_each=10, habits=KEEP)
    victim.present(identity)
    trial.mark_fault()
    assert_shunned(trial, victim)
    assert_never_over_round_robin(trial, victim)
    if issue is Authority.expired:
        assert_only_suspect(trial.balancers, victim)
    else:
        assert nobody_is_suspect(trial)  # It is avoided only for the names that it lacks.

    victim.present(None)
    assert_back_in_full(trial, trial.balancers, victim)
    assert_nothing_cut(trial.finish())


def test_backups_take_over_from_the_only_best_with_a_bad_certificate(stand_ins, start_trial):
    victim, *backups = stand_ins
    identity = authority().expired(victim.name)
    trial = start_trial([victim], habits=KEEP)
    for apilb in trial.balancers.values():
        for backup in backups:
            apilb.ctl("add", backup.address, "--priority=1")
        apilb.wait_ready()
    victim.present(identity)
    trial.mark_fault()
    assert_shunned(trial, victim)
    assert_only_suspect(trial.balancers, victim)

    victim.present(None)
    assert_back_in_full(trial, trial.balancers, victim)
    assert_nothing_cut(trial.finish())


def test_suspicion_outlasts_a_reload(stand_ins, start_trial):
    victim = stand_ins[0]
    trial = start_trial(stand_ins, habits=KEEP)
    victim.present(authority().expired(victim.name))
    wait_suspect(trial, victim, timeout=10)
    trial.finish()

    for apilb in trial.balancers.values():
        before = suspects(apilb)
        apilb.ctl("reload")
        holds_for(0.5, lambda: suspects(apilb) == before, "the suspicion")


def test_a_hello_that_gets_an_alert_is_replayed(stand_ins, start_trial):
    victim = stand_ins[0]
    trial = start_trial(stand_ins, habits=KEEP)
    victim.set(alert=True)
    trial.mark_fault()
    trial.run_until(4)
    assert_unnoticed(trial.finish())
    assert_only_suspect(trial.balancers, victim)


def test_a_hello_that_all_reject_gets_its_alert_and_blames_nobody(stand_ins, start_trial):
    trial = start_trial(stand_ins)
    # The name is the label under which the stand-ins count it.
    hello = client_hello(f"rejected.{CLIENT_DOMAIN}", ciphers="AES128-SHA")
    with connect(stand_ins[0].address) as direct:
        direct.send(hello)
        alert = direct.read(len(FATAL_ALERT))
    assert alert[0] == FATAL_ALERT[0]

    sent = 0
    for _ in range(20):
        for apilb in trial.balancers.values():
            with connect(apilb.address) as client:
                client.send(hello)
                assert client.read_to_end()[0] == alert
            sent += 1
        holds_for(0.05, lambda: nobody_is_suspect(trial))
    for apilb in trial.balancers.values():
        assert apilb.metric("apilb_backend_failovers_total") == 0
    # Fresh checks ask for so common a name too.
    assert sum(each.record().attempts.get("rejected", 0) for each in stand_ins) >= 1 + 3 * sent
    assert_unnoticed(trial.finish())


def test_one_that_ignores_some_hellos_fails_nobody(stand_ins, start_trial):
    victim = stand_ins[0]
    trial = start_trial(stand_ins, habits=KEEP)
    victim.set(ignored_share=0.3)
    trial.mark_fault()
    # Until the first would have given up. The end of the load might free them.
    trial.run_until(TIMEOUT + 2)

    outcomes = trial.finish()
    assert_unnoticed(outcomes)
    tried = victim.record().attempts
    assert any(visit.label in tried and visit.server != victim.name
               for outcome in outcomes.values() for visit in outcome.visits)


@pytest.mark.parametrize("flags", [[], ["--check-connect-timeout=4s"]], ids=["default", "patient"])
def test_overload_that_answers_out_of_order_breeds_no_retry_storm(stand_ins, start_trial, flags):
    trial = start_trial(stand_ins, *flags)
    for each in stand_ins:
        each.set(handshake_delay=1, handshake_jitter=1)
    trial.mark_fault()
    trial.run_until(6)

    assert_unnoticed(trial.finish())
    # The slowest handshakes are at the default timeout, where a fresh check may go either way.
    if flags:
        assert nobody_is_suspect(trial)
    seen = sum((Counter(each.record().attempts) for each in stand_ins), Counter())
    for name in trial.balancers:
        counts = [seen[visit.label] for visit in trial.visits_since(name, 2)]
        assert 1 <= sum(counts) / len(counts) <= 1.1, name


def test_overload_that_fails_every_fresh_check_leaves_nobody_suspect(stand_ins, start_trial):
    trial = start_trial(stand_ins)
    for each in stand_ins:
        each.set(handshake_delay=3)

    def all_are_warned_of(apilb):
        kinds = [warning["kind"] for warning in apilb.status()["warnings"]]
        return kinds.count("new_connections_failing") == len(stand_ins)

    wait_until(lambda: all(map(all_are_warned_of, trial.balancers.values())),
               "a warning for each backend", timeout=30)
    holds_for(1, lambda: nobody_is_suspect(trial))
    assert_nothing_cut(trial.finish())


def test_one_that_gets_no_large_packets_stays_suspect_when_its_peer_is_slow(
        namespace, start_stand_in, start_trial):
    namespace.use_ethernet_packets()
    victim, peer = start_stand_in(), start_stand_in()
    trial = start_trial([victim, peer])
    namespace.drop_large(victim.address)
    wait_suspect(trial, victim, timeout=30)

    def warned_of(apilb):
        return any(warning["kind"] == "new_connections_failing"
                   for warning in apilb.status()["warnings"])

    peer.set(handshake_delay=3)
    wait_until(lambda: all(map(warned_of, trial.balancers.values())), "a warning", timeout=30)
    trial.mark_fault()
    trial.run_until(1)
    assert_only_suspect(trial.balancers, victim)


# A large request after a small ClientHello is lost when it is too late to go elsewhere.
@pytest.mark.parametrize("large_requests", [False, True], ids=["small_requests", "large_requests"])
def test_one_that_gets_no_large_packets_is_found_out(namespace, start_stand_in, start_trial,
                                                     large_requests):
    namespace.use_ethernet_packets()
    stand_ins = [start_stand_in() for _ in range(3)]
    victim = stand_ins[0]
    trial = start_trial(stand_ins, habits=Habits(keep=True, large_hellos=True,
                                                 large_requests=large_requests))
    namespace.drop_large(victim.address)
    trial.mark_fault()
    wait_suspect(trial, victim, timeout=10)
    trial.mark_fault()
    trial.run_until(5)
    assert_only_suspect(trial.balancers, victim)

    outcomes = trial.finish()
    assert_nothing_cut(outcomes)
    for name, outcome in outcomes.items():
        assert [visit for visit in outcome.visits if not visit.server] == [], name
        assert [visit for visit in trial.visits_since(name) if visit.error] == [], name


def test_one_with_slow_handshakes_gets_few_clients(stand_ins, start_trial):
    victim = stand_ins[0]
    for each in stand_ins:
        each.set(handshake_delay=0.005)
    trial = start_trial(stand_ins, habits=KEEP)
    victim.set(handshake_delay=0.7)
    trial.mark_fault()
    assert_shunned(trial, victim, below=0.1)
    assert_only_suspect(trial.balancers, victim)
    assert_unnoticed(trial.finish())
    for name in trial.balancers:  # Now with those that were still waiting.
        assert share_of(victim, trial.visits_since(name, 5)) < 0.1, name


def test_clients_that_fail_everywhere_blame_no_backend(stand_ins, start_trial):
    trial = start_trial(stand_ins)
    for each in stand_ins:
        each.set(hello_timeout=1.5)
    addresses = [apilb.address for apilb in trial.balancers.values()]

    def scan():
        for address in addresses:
            scanners.send_nothing(address)
        scanners.abort_handshakes(addresses)

    with ThreadPoolExecutor(1) as pool:
        scanning = pool.submit(scan)
        while not scanning.done():
            holds_for(0.1, lambda: nobody_is_suspect(trial))
        scanning.result()
    holds_for(1, lambda: nobody_is_suspect(trial))
    assert_unnoticed(trial.finish())
    for name, apilb in trial.balancers.items():
        assert apilb.metric("apilb_backend_failovers_total") == 0, name
