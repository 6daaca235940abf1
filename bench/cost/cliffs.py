"""Rows in which the kernel runs short of ports or memory."""

import contextlib
import itertools
import re
import select
import socket
import statistics
from pathlib import Path

from bench.cost import machine
from bench.cost.links import LongWay, Loopback, Veth
from bench.cost.load import DAMAGED_REQUEST, KIB, MIB, UNTIL_DONE, Load, Workload
from bench.cost.relays import APILB_ROLES, Contender
from bench.cost.results import Results
from bench.cost.trial import Lane, Plan, Trial, failures_in
from rig.address import split
from rig.process import run
from rig.tcp import TcpBackend, converse
from rig.wait import PATIENCE

BRIEF_RATE, BRIEF_SECONDS, BRIEF_PARTS = 700, 35, 5
OPEN_SHARE = 0.9
NEWCOMERS, BATCHES = 700, 7
STALLED_CLIENTS = 8
IP_LOCAL_PORT_RANGE = 51


def _few(plan: Plan, *peers: str) -> list[Contender]:
    return [each for each in plan.contenders if each.role in APILB_ROLES or each.name in peers]


def time_wait(plan: Plan, results: Results) -> None:
    """Brief connections to one backend leave a TIME_WAIT each, while open ones keep talking."""
    each_part = Workload("connect", in_flight=32, rate=BRIEF_RATE,
                         units=BRIEF_RATE * BRIEF_SECONDS // BRIEF_PARTS // plan.shrink)
    bystanders = Workload(in_flight=4, rate=200)
    for contender in _few(plan, "haproxy"):
        with Trial(plan, results, Veth()) as trial:
            [lane] = trial.lanes([contender], backends=1)
            lane.load.open_group(lane.relay.addresses, bystanders.in_flight)
            lane.load.add_group(lane.relay.addresses, each_part.in_flight)
            costs, tallies = [], []
            for _ in range(BRIEF_PARTS):
                before = machine.cpu_ns(lane.relay.pids)
                tallies += lane.load.run(UNTIL_DONE, bystanders, each_part)
                costs.append((machine.cpu_ns(lane.relay.pids) - before) / max(tallies[-1].units, 1))
            results.record("time-wait", lane.name, failures=failures_in(tallies),
                           growth=costs[-1] / costs[0],
                           stall_ms=max(each.max_us for each in tallies[::2]) / 1e3)


def _cost_of_newcomers(lane: Lane, count: int) -> float:
    """The median of some batches, since one may meet the growth of a table."""
    costs = []
    for _ in range(BATCHES):
        before = machine.cpu_ns(lane.relay.pids)
        lane.load.open_group(lane.relay.addresses, count // BATCHES)
        costs.append(machine.cpu_ns(lane.relay.pids) - before)
    return statistics.median(costs)


def _hold_port(backend: str) -> socket.socket:
    """The backend closes on the bad request, so this costs it no descriptor."""
    held = socket.socket()
    held.settimeout(PATIENCE)
    with contextlib.suppress(OSError):
        held.setsockopt(socket.IPPROTO_IP, IP_LOCAL_PORT_RANGE, 1)  # Or filling them takes minutes.
    held.connect(split(backend))
    held.sendall(DAMAGED_REQUEST)
    assert held.recv(1) == b""
    return held


def open_ports(plan: Plan, results: Results) -> None:
    """Past what the descriptor limit allows the relay, this process holds the ports."""
    for contender in _few(plan):
        with Trial(plan, results, Veth()) as trial:
            first, last = Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()
            wanted = int((int(last) - int(first) + 1) * OPEN_SHARE) // plan.shrink
            [lane] = trial.lanes([contender], backends=1)
            newcomers = plan.count(NEWCOMERS)
            _cost_of_newcomers(lane, newcomers)
            empty = _cost_of_newcomers(lane, newcomers)
            own = min(wanted, plan.count(machine.most_connections())) - 3 * newcomers
            lane.load.open_group(lane.relay.addresses, own)
            for _ in range(wanted - own - 3 * newcomers):
                trial.own(_hold_port(lane.load.backends[0]))
            results.record("open-ports", lane.name,
                           growth=_cost_of_newcomers(lane, newcomers) / empty)


def _socket_memory(pids: list[int]) -> int:
    """Bytes in the receive and send queues of these processes' sockets."""
    lines = run("ss", "--tcp", "--memory", "--processes", "--oneline").stdout.splitlines()
    return sum(int(queue) for line in lines if any(f"pid={pid}," in line for pid in pids)
               for queue in re.findall(r"[(,][rw](\d+)", line.partition("skmem:")[2]))


def stalled(row: str, link: type[Loopback], plan: Plan, results: Results) -> None:
    """Clients ask for an endless reply, and never read."""
    for contender in _few(plan, "haproxy", "nginx"):
        with Trial(plan, results, link()) as trial:
            with trial.link.far.entered():
                backend = trial.own(TcpBackend(trial.link.far_host))
            relay = trial.relay(contender, [backend.address], "--check=none")
            with trial.link.far.entered():
                calls = [converse(relay.addresses[0], backend) for _ in range(STALLED_CLIENTS)]
            for peer in itertools.chain(*calls):
                trial.own(peer)
            servers = [server.socket for _, server in calls]
            while have_room := select.select([], servers, [], 8 * LongWay.ROUND_TRIP)[1]:
                for server in have_room:
                    server.send(bytes(64 * KIB))
            held = _socket_memory(relay.pids) + sum(map(machine.pipe_bytes, relay.pids))
            results.record(row, contender.name, pinned_bytes=held / STALLED_CLIENTS)


def far(row: str, plan: Plan, results: Results) -> None:
    """One client reads large replies. Either it or its backend is far from the relay."""
    reply = Workload(reply_size=max(32 * MIB // plan.shrink, MIB), in_flight=1, units=1)
    with Trial(plan, results, LongWay()) as trial:
        near, distant = trial.own(Load(backends=1)), trial.load(backends=1)
        client, backend = (distant, near) if row == "far-client" else (near, distant)
        for contender in _few(plan, "nginx"):
            client.open_group(trial.relay(contender, backend.backends).addresses, 1)
            client.run(UNTIL_DONE, reply)  # Through TCP's slow start.
            for _ in range(plan.rounds):
                tally = client.run(UNTIL_DONE, reply)[-1]
                results.record(row, contender.name, failures=failures_in([tally]),
                               rate=tally.bytes / MIB / tally.seconds if tally.units else 0)
