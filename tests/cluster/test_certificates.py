"""Real kube-apiservers whose certificates would fail clients, while apilb has no CA to check."""

import time

import pytest

from e2e.control import warnings
from e2e.health.visitors import Repeater, errors, visits, wait_suspect
from rig.certificates import CLIENT_DOMAIN, Authority
from rig.cluster import Cluster
from rig.promises import suspects
from rig.wait import wait_until


def test_an_expired_certificate_for_the_clients_name_is_avoided(cluster, start_apilb, own):
    victim, name = cluster.fourth, f"public.{CLIENT_DOMAIN}"
    cert, key = cluster.ca.expired(victim.name)
    victim.start(f"--tls-sni-cert-key={cert},{key}:{name}")
    victim.wait_ready()
    apilb = start_apilb(backends=[*cluster.apiservers[:2], victim])
    apilb.wait_ready()
    clients = own(Repeater(apilb.address, 10, label="public"))
    settled = time.monotonic() + 10  # Ten check intervals.
    wait_until(lambda: name in warnings(apilb).get("certificate_name", ""),
               lambda: f"a warning that names {name}; got {warnings(apilb)}")
    since = min(settled, time.monotonic())
    clients.wait_for(30)
    assert not errors(each for each in clients.results if each.began > since)
    assert not suspects(apilb)
    # For any other name it shows its usual certificate, and those clients still reach it.
    assert victim.name in {each.server for each in visits(apilb.address, 60)}


@pytest.mark.slow
def test_another_clusters_apiserver_gets_no_clients(cluster, start_apilb, own):
    ours, theirs = Authority("kubernetes"), Authority("kubernetes")
    neighbour = own(Cluster(beside=cluster))
    neighbour.restore()
    [stranger] = neighbour.apiservers
    stranger.present(theirs.server("stranger"))
    members = cluster.apiservers[:2]
    for member in members:
        member.present(ours.server(member.name))

    apilb = start_apilb(backends=[*members, stranger])
    apilb.wait_ready()
    wait_suspect(apilb, stranger, "issuer differs")
    context = ours.context(cluster.admin)
    results = (visits(apilb.address, 3, gap=1, context=context)
               + visits(apilb.address, 120, context=context))
    assert not errors(results), (errors(results), [each.server for each in results])
    assert {each.server for each in results} == {member.name for member in members}
