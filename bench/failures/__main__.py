"""Puts apilb, HAProxy and nginx in front of the same three real kube-apiservers, causes each
fault once, and prints what their clients saw as a Markdown table."""

import argparse
import contextlib
import math
import os
import shutil
import signal
import sys
from typing import Callable, NamedTuple

from bench.failures import configs
from rig import faults
from rig.apilb import Apilb
from rig.cluster import TOOLS, Apiserver, Cluster
from rig.namespace import gain_privilege
from rig.peers import Peer, children, start_haproxy, start_nginx
from rig.trial import Outcome, Party, Trial


class Fault(NamedTuple):
    title: str
    cause: Callable[[Trial, Cluster], faults.Outcomes]


FAULTS = {
    "sigterm": Fault("SIGTERM", lambda t, c: faults.terminate(t, c.apiservers[0])),
    "sigterm-delay": Fault("SIGTERM, 5 s shutdown delay",
                           lambda t, c: faults.terminate(t, c.apiservers[1])),
    "sigkill": Fault("SIGKILL", lambda t, c: faults.kill(t, c.apiservers[2])),
    "sigstop": Fault("SIGSTOP", lambda t, c: faults.freeze(t, c.apiservers[0])),
    "drop": Fault("Packets dropped",
                  lambda t, c: faults.drop_packets(t, c.apiservers[1], c.namespace)),
    "stall": Fault("One apiserver stalls for 2 s", lambda t, c: faults.stall(t, c.apiservers[2:])),
    "stall-balancer": Fault("The balancer stalls for 2 s",
                            lambda t, c: faults.stall(t, list(t.balancers.values()))),
    "etcd": Fault("etcd frozen for 10 s", lambda t, c: faults.freeze_etcd(t, c.etcd)),
}

RIVALS: list[tuple[str, Callable[[str, int], Peer], Callable[[int, list[Apiserver]], str]]] = [
    ("HAProxy, kubeadm's", start_haproxy, configs.haproxy_of_kubeadm),
    ("HAProxy, tuned", start_haproxy, configs.haproxy_tuned),
    ("nginx", start_nginx, configs.nginx_tuned),
]


class Rival(NamedTuple):
    """A peer as a party to a trial."""

    peer: Peer
    address: str

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for pid in [self.peer.pid, *children(self.peer.pid)]:
            os.kill(pid, number)


def start_balancers(cluster: Cluster, stack: contextlib.ExitStack) -> dict[str, Party]:
    balancers: dict[str, Party] = {}
    for name, flags in (("apilb", ()), ("apilb, faster", faults.FASTER)):
        balancers[name] = apilb = Apilb(*flags, backends=cluster.apiservers)
        stack.callback(apilb.close)
        apilb.wait_ready()
    for port, (name, start, config) in enumerate(RIVALS, 7001):
        peer = start(config(port, cluster.apiservers), port)
        stack.callback(peer.close)
        balancers[name] = Rival(peer, f"127.0.0.1:{port}")
    return balancers


def measure(fault: Fault, cluster: Cluster) -> faults.Outcomes:
    cluster.restore()
    with cluster.namespace.entered(), contextlib.ExitStack() as stack:
        trial = Trial(start_balancers(cluster, stack), cluster.apiservers)
        stack.callback(trial.close)
        outcomes = fault.cause(trial, cluster)
    return outcomes


def cell(outcome: Outcome) -> str:
    text = f"{len(outcome.failed)} / {len(outcome.cut)}"
    if outcome.freed_after == math.inf:
        return f"{text} / over {faults.CLIENT_PATIENCE} s"
    return text if outcome.freed_after is None else f"{text} / {outcome.freed_after:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/failures/run", description=__doc__)
    parser.add_argument("--fault", action="append", choices=list(FAULTS),
                        help="run only this one; may be repeated")
    chosen = parser.parse_args().fault or list(FAULTS)
    if missing := [tool for tool in (*TOOLS, "haproxy", "nginx") if not shutil.which(tool)]:
        sys.exit(f"failures: {', '.join(missing)} not on PATH; see tools/setup bench")
    gain_privilege()
    try:
        cluster = Cluster()
    except PermissionError:
        sys.exit("failures: cannot make a network namespace; run as root")
    with contextlib.closing(cluster):
        print("Each cell: new connections that failed / working watches cut / time to free.\n")
        for index, key in enumerate(chosen):
            outcomes = measure(FAULTS[key], cluster)
            if index == 0:
                print("| Fault |", " | ".join(outcomes), "|")
                print("|---" * (len(outcomes) + 1) + "|")
            print("|", FAULTS[key].title, "|", " | ".join(map(cell, outcomes.values())), "|")


if __name__ == "__main__":
    main()
