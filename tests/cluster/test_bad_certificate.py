"""A real kube-apiserver whose certificate expires, while its probes pass."""

import time

from rig.load import Habits
from rig.needs import usable_engines
from rig.promises import (assert_back_in_full, assert_never_over_round_robin, assert_only_suspect,
                          assert_shunned, suspects)


def test_it_is_shunned_until_its_certificate_is_renewed(cluster, start_trial, start_apilb):
    victim = cluster.apiservers[0]
    expired = cluster.ca.expired(victim.name)
    trial = start_trial(cluster.apiservers, watches_each=10, habits=Habits(keep=True))
    victim.present(expired)
    trial.mark_fault()
    assert_shunned(trial, victim)
    assert_never_over_round_robin(trial, victim)
    assert_only_suspect(trial.balancers, victim)

    victim.present(None)
    assert_back_in_full(trial, trial.balancers, victim)
    assert not [watch for outcome in trial.finish().values() for watch in outcome.cut]

    # Go refuses a certificate with other bytes than OpenSSL. With a long interval, only the failure
    # of a client can bring the check that finds it.
    balancers = {engine: start_apilb("--check-interval=30s", backends=cluster.apiservers,
                                     engine=engine) for engine in usable_engines()}
    for apilb in balancers.values():
        apilb.wait_ready()
    victim.present(expired)
    for apilb in balancers.values():
        errors = []
        give_up = time.monotonic() + 15
        while not suspects(apilb) and time.monotonic() < give_up:
            result = cluster.kubectl("get", "--raw=/version", via=apilb.address, check=False)
            if result.returncode:
                errors.append(result.stderr)
        # There may be none, as kubectl passes over the failure of its first connection.
        assert all("certificate has expired" in error for error in errors), errors
        cluster.kubectl("get", "--raw=/version", via=apilb.address)
    assert_only_suspect(balancers, victim)
