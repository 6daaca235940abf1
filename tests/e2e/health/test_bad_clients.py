"""A client that fails by its own doing must not change where the other clients go."""

import ssl

import pytest

from e2e.health.visitors import FAULTS, Repeater, errors, lacking_the_name, visits, wait_suspect
from rig.certificates import Authority, authority
from rig.client import Client
from rig.promises import suspects
from rig.wait import holds_for

# The good clients come from 127.0.0.1.
SAME, OTHER, THIRD = "127.0.0.1", "127.0.0.2", "127.0.0.3"


@pytest.fixture
def start_wrong_ca_client(own):
    """Gives a client that trusts no backend's CA, and retries 10 times a second."""
    context = Authority("wrong-ca").context()
    return lambda apilb, source: own(Repeater(apilb.address, 10, context=context, source=source))


@pytest.mark.parametrize("fault, position, source, gap", [
    ("certificate has expired", 0, SAME, 0.02),
    ("certificate has expired", 1, OTHER, 0.2),
    ("issuer differs", 2, SAME, 0.2),
    ("issuer differs", 0, OTHER, 0.02),
    ("lacks the name", 1, SAME, 0.02),
    ("lacks the name", 2, OTHER, 0.2)])
def test_a_client_with_the_wrong_ca_does_not_hide_a_bad_certificate(
        stand_ins, start_apilb, start_wrong_ca_client, fault, position, source, gap):
    victim = stand_ins[position]
    victim.present(FAULTS.get(fault, lacking_the_name)(victim.name))
    apilb = start_apilb(backends=stand_ins)
    apilb.wait_ready()
    if fault in FAULTS:
        wait_suspect(apilb, victim, fault)
    bad = start_wrong_ca_client(apilb, source)
    # The good clients come only once it has had time to mislead apilb.
    bad.wait_for(15)
    assert not errors(visits(apilb.address, round(2 / gap), gap))
    assert list(suspects(apilb)) == ([victim.address] if fault in FAULTS else [])


def test_a_client_that_leaves_after_its_handshake_has_accepted_the_issuer(stand_ins, start_apilb):
    stranger = stand_ins[0]
    stranger.present(FAULTS["issuer differs"](stranger.name))
    apilb = start_apilb("--check-interval=100ms", backends=stand_ins)
    wait_suspect(apilb, stranger, "issuer differs")
    Client(apilb.address).close()
    holds_for(1.5, lambda: stranger.address in suspects(apilb), "the suspicion")


@pytest.mark.parametrize("source, gap", [(SAME, 0.02), (SAME, 0.5), (OTHER, 0.02), (OTHER, 0.5)])
def test_a_client_with_the_wrong_ca_sends_nobody_to_the_backups(stand_ins, start_apilb,
                                                                start_wrong_ca_client, source, gap):
    primary, *backups = stand_ins
    apilb = start_apilb(backends=[primary])
    for backup in backups:
        apilb.ctl("add", backup.address, "--priority=1")
    apilb.wait_ready()
    bad = start_wrong_ca_client(apilb, source)
    bad.wait_for(10)
    assert {each.server for each in visits(apilb.address, round(2 / gap), gap)} == {primary.name}
    assert not suspects(apilb)
    assert all("CERTIFICATE_VERIFY_FAILED" in str(each.error) for each in bad.results)


@pytest.mark.parametrize("position, sources, balance", [(0, [OTHER, THIRD], "least-conn"),
                                                        (2, [SAME, OTHER], "least-conn"),
                                                        (1, [OTHER, THIRD], "round-robin")])
def test_a_backend_that_refuses_the_ciphers_of_health_checkers_keeps_its_share(
        stand_ins, start_apilb, own, position, sources, balance):
    strict = stand_ins[position]
    strict.set(ciphers="ECDHE+AESGCM")
    context = authority().context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE+CHACHA20")
    apilb = start_apilb(f"--balance={balance}", backends=stand_ins)
    apilb.wait_ready()
    checkers = [own(Repeater(apilb.address, 10, context=context, source=source, label="checker"))
                for source in sources]
    checkers[0].wait_for(20)

    good = visits(apilb.address, 300, gap=0.002)
    assert not errors(good)
    # A fair share is 100, with a standard deviation of 8 when ties are broken by chance.
    assert [each.server for each in good].count(strict.name) >= 67
    assert not suspects(apilb)
    # The checkers did meet it, and were replayed to the others.
    assert strict.record().attempts["checker"] > 0
    for checker in checkers:
        assert not errors(checker.results)
        assert strict.name not in {each.server for each in checker.results}
