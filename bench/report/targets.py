"""What apilb must reach and what it aims for, and how a run's results stand against that."""

import statistics
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence

from bench.cost.relays import APILB_ROLES, PEER_ROLES
from bench.cost.results import Results
from bench.cost.rows import TRAFFIC

CPU_ROWS = ("small-64", "small-1000", "watch", "connect", "bulk")


@dataclass(frozen=True)
class Target:
    label: str
    row: str
    metric: str
    must: float
    aim: Optional[float] = None
    # Roles or names. The figure is a share of the best of these; with none, the metric itself.
    against: Sequence[str] = PEER_ROLES
    role: str = "io_uring"
    at_least: bool = False
    unit: str = ""
    per_unit: float = 1  # How much of the metric makes one `unit`.

    def met_by(self, value: float, bound: float) -> bool:
        return value >= bound if self.at_least else value <= bound


def _cpu(row: str, must: float, aim: Optional[float], against: Sequence[str] = PEER_ROLES,
         role: str = "io_uring", note: str = "") -> Target:
    return Target(f"{TRAFFIC[row].title}: CPU{note}", row, "cpu_us", must, aim, against, role)


TARGETS = [
    _cpu("small-64", 0.90, 0.80),
    Target(f"{TRAFFIC['small-64'].title}: p99", "small-64", "p99_us", 1),
    _cpu("small-1000", 0.90, 0.80),
    Target(f"{TRAFFIC['small-1000'].title}: p99", "small-1000", "p99_us", 1),
    _cpu("watch", 0.80, 0.65),
    _cpu("connect", 0.88, 0.75),
    _cpu("bulk", 0.80, 0.65, ["haproxy-splice"]),
    Target(f"{TRAFFIC['bulk'].title}: rate", "bulk", "rate", 0.95, against=["haproxy-splice"],
           at_least=True),
    Target("One connection: median round trip", "lone", "p50_us", 1, 0.85),
    Target("Small requests beside 4 large replies: p99", "mixed", "p99_us", 1, 0.85),
    Target("Own memory per idle connection", "idle", "bytes_each", 512, 256, (), unit="B"),
    Target("The same after a burst", "idle", "bytes_after_burst", 512, 256, (), unit="B"),
    Target("At rest: anonymous memory", "rest", "memory", 4, 3, (), unit="MB", per_unit=1e6),
    Target("At rest: share of a core", "rest", "core_percent", 0.3, 0.1, (), unit="%"),
    # An idle ring that counts as iowait shows as nearly 100%. Less than 1% is other programs' disk.
    Target("At rest: iowait of its core", "rest", "iowait_percent", 1, None, (), unit="%"),
    *(_cpu(row, 1, 0.9, role="epoll") for row in CPU_ROWS),
    *(_cpu(row, 1, None, ["default"], note=", peers untuned") for row in CPU_ROWS),
    *(Target("Reload with 5,000 connections: pause", "reload:5000", "pause_ms", 100, None, (), role,
             unit="ms") for role in APILB_ROLES),
]


@dataclass(frozen=True)
class Score:
    target: Target
    contender: str
    peer: Optional[str]
    rounds: list[float]
    failures: int

    @property
    def value(self) -> float:
        return statistics.median(self.rounds)

    @property
    def verdict(self) -> str:
        if self.failures or not self.target.met_by(self.value, self.target.must):
            return "**miss**"
        aim = self.target.aim
        return "aim met" if aim is not None and self.target.met_by(self.value, aim) else "must met"


def scores(results: Results) -> Iterator[Score]:
    """Of every target that the results have figures for."""
    for target in TARGETS:
        row, metric = target.row, target.metric
        peers = [name for name, role in results.roles.items()
                 if name in target.against or role in target.against]
        for name in results.named(target.role):
            peer = results.strongest(row, name, peers, metric)
            if target.against:
                rounds = results.ratios(row, name, peer, metric) if peer else []
            else:
                rounds = [value / target.per_unit for value in results.values(row, name, metric)]
            if rounds:
                yield Score(target, name, peer, rounds, results.failures(row, name))
