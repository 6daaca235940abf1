"""Relay CPU with real kube-apiservers behind it: large lists, and events to many watches."""

import base64
import contextlib
import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from bench.cost import machine
from bench.cost.load import KIB, MIB
from bench.cost.relays import APILB_ROLES, Relay
from bench.cost.results import Results
from bench.cost.trial import Plan
from rig.client import Client
from rig.cluster import Cluster

LISTED = "/api/v1/namespaces/default/configmaps"
WATCHED = "/api/v1/namespaces/kube-public/configmaps"
LIST_OBJECTS = 16
OBJECT_SIZE = 512 * KIB
WATCHES = 200


def _create(client: Client, collection: str, name: str, size: int) -> None:
    filler = base64.b64encode(random.randbytes(size * 3 // 4)).decode()
    body = json.dumps({"metadata": {"name": name}, "data": {"filler": filler}}).encode()
    client.socket.sendall(f"POST {collection} HTTP/1.1\r\nHost: kubernetes\r\n"
                          f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
                          .encode() + body)
    with http.client.HTTPResponse(client.socket) as response:
        response.begin()
        answer = response.read()
        assert response.status == 201, answer


class Consumer:
    """What one relay carries: a connection that lists, and one for each watch."""

    def __init__(self, name: str, relay: Relay, watches: int, stack: contextlib.ExitStack) -> None:
        self.name, self.relay = name, relay
        self._lister, *watchers = (stack.enter_context(Client(relay.addresses[0]))
                                   for _ in range(1 + watches))
        self._watches = [stack.enter_context(watcher.open(
            f"{WATCHED}?watch=true&resourceVersion=0"))
            for watcher in watchers]

    def read_list(self) -> float:
        """Returns the MiB read."""
        reply = self._lister.get(f"{LISTED}?resourceVersion=0")
        assert reply.status == 200 and len(reply.body) > LIST_OBJECTS * OBJECT_SIZE
        return len(reply.body) / MIB

    def read_events(self, name: str) -> float:
        """Returns how many were read."""
        for watch in self._watches:
            assert f'"name":"{name}"'.encode() in watch.readline()
        return len(self._watches)


def _measure(row: str, plan: Plan, results: Results, consumers: list[Consumer],
             step: Callable[[], list[float]]) -> None:
    """`step` gives every consumer the same work, and returns the units that each did."""
    step()
    for _ in range(plan.rounds):
        before = [machine.cpu_ns(each.relay.pids) for each in consumers]
        end = time.monotonic() + plan.seconds
        steps = [step()]
        while time.monotonic() < end:
            steps.append(step())
        for consumer, ns, units in zip(consumers, before, zip(*steps)):
            used = machine.cpu_ns(consumer.relay.pids) - ns
            results.record(row, consumer.name, cpu_us=used / 1e3 / sum(units))


def real(plan: Plan, results: Results) -> None:
    with contextlib.ExitStack() as stack:
        with machine.pinned(*machine.CORES):
            cluster = stack.enter_context(contextlib.closing(Cluster()))
            cluster.restore()
        stack.enter_context(cluster.namespace.entered())
        processes = [cluster.etcd, *(apiserver.process for apiserver in cluster.apiservers)]
        for process in processes:
            machine.move(process.pid, machine.LOAD_CORE)
        backends = [apiserver.address for apiserver in cluster.apiservers]
        writer = stack.enter_context(Client(backends[0]))
        for number in range(LIST_OBJECTS):
            _create(writer, LISTED, f"large-{number}", OBJECT_SIZE)

        consumers = []
        for contender in plan.playing(*APILB_ROLES, "tuned", "twin"):
            with machine.pinned(machine.RELAY_CORE):
                relay = stack.enter_context(contextlib.closing(contender.start(backends)))
            consumers.append(Consumer(contender.name, relay, plan.count(WATCHES), stack))

        def one_event() -> list[float]:
            name = f"event-{time.monotonic_ns()}"
            _create(writer, WATCHED, name, KIB // 2)
            return [consumer.read_events(name) for consumer in consumers]

        with ThreadPoolExecutor(len(consumers)) as pool:
            _measure("real-lists", plan, results, consumers,
                     lambda: list(pool.map(Consumer.read_list, consumers)))
        _measure("real-watches", plan, results, consumers, one_event)
