"""Faults of a backend that passes its probes and fails its clients. Each strikes the first."""

from typing import Any, Callable, NamedTuple

from rig import scanners
from rig.certificates import Authority, Identity
from rig.cluster import Cluster
from rig.load import RATE, Habits
from rig.stand_in import StandIn
from rig.trial import Trial

HABITS = Habits(keep=True, large_hellos=True)
# Retries a second of the client with the wrong CA. At exactly half the rate of the good clients, it
# would fall in step with round-robin and always meet the same backend.
BAD_CLIENT_RATE = 10.7

Cause = Callable[[Trial, Cluster], None]


class Fault(NamedTuple):
    title: str
    real: bool  # Whether kube-apiservers can play it. Otherwise the backends are stand-ins.
    cause: Cause
    rate: float = RATE  # Good clients a second.
    duration: float = 15  # Seconds of load after the fault.
    bad_client: bool = False  # Whether a client with the wrong CA keeps retrying, uncounted.


def stand_ins(trial: Trial) -> list[StandIn]:
    return [backend for backend in trial.backends if isinstance(backend, StandIn)]


def present(issue: Callable[[Authority, str], Identity]) -> Cause:
    def cause(trial: Trial, cluster: Cluster) -> None:
        victim = cluster.apiservers[0]
        victim.present(issue(cluster.ca, victim.name))
        trial.mark_fault()
    return cause


def switch(**switches: Any) -> Cause:
    def cause(trial: Trial, _: Cluster) -> None:
        stand_ins(trial)[0].set(**switches)
        trial.mark_fault()
    return cause


def drop_large(trial: Trial, cluster: Cluster) -> None:
    cluster.namespace.drop_large(cluster.apiservers[0].address)
    trial.mark_fault()


def scan(trial: Trial, _: Cluster) -> None:
    for each in stand_ins(trial):
        each.set(hello_timeout=1)
    addresses = [balancer.address for balancer in trial.balancers.values()]
    for address in addresses:
        scanners.send_nothing(address)
    scanners.abort_handshakes(addresses)


FAULTS = {
    "expired": Fault("Its certificate has expired", True, present(Authority.expired)),
    "misnamed": Fault("Its certificate lacks the name", True, present(Authority.misnamed)),
    "rare": Fault("Its certificate has expired; a client comes every 3 s", True,
                  present(Authority.expired), rate=1 / 3, duration=90),
    "wrong-ca": Fault("Its certificate has expired; a client with the wrong CA retries", True,
                      present(Authority.expired), bad_client=True),
    "alert": Fault("It answers handshakes with an alert", False, switch(alert=True)),
    "ignore": Fault("It ignores 30% of ClientHellos", False, switch(ignored_share=0.3)),
    "mtu": Fault("Packets to it over 1,400 bytes are dropped", True, drop_large),
    "slow": Fault("Its handshakes take 700 ms", False, switch(handshake_delay=0.7)),
    "scan": Fault("No fault: clients send nothing, or abort", False, scan),
}
