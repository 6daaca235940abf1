"""Backends that the network cannot reach, and their return."""

from rig.wait import holds_for, wait_until
from rig.watch import watch_each


def test_a_route_that_appears_is_noticed_whatever_the_interval(namespace, start_apilb,
                                                               start_stand_in):
    apilb = start_apilb("--check-interval=1h", "--check-rise=1", backends=["10.0.0.11:6443"])
    apilb.wait_backend("10.0.0.11:6443", health="unreachable",
                       reason="cannot connect: Network is unreachable")
    namespace.add_address("10.0.0.11")
    start_stand_in(host="10.0.0.11", port=6443)
    # It may have been asked while it had the address but no listener yet.
    wait_until(lambda: apilb.backend("10.0.0.11:6443")["health"] in ("ready", "refused"))


def test_an_outage_of_apilbs_own_network_cuts_nothing(namespace, start_apilb, stand_ins, own):
    apilb = start_apilb(backends=stand_ins)
    apilb.wait_ready()
    watches = [own(watch) for watch in watch_each(apilb.address, ["s1", "s2", "s3"], 1)]
    for backend in stand_ins:
        namespace.drop(backend.address)
    for backend in stand_ins:
        apilb.wait_backend(backend, health="unreachable")
    holds_for(3, lambda: not any(watch.ended for watch in watches), "the watches")
    namespace.stop_dropping()
    apilb.wait_ready()
    assert [watch.ended for watch in watches] == [None] * 3
