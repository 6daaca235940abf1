"""Churns connections, faults and membership under load; fails if descriptors or memory grow.

Each engine runs twice. One of the two is also reloaded, and the other is not, because a reload
starts with a fresh heap and would hide a leak of memory.
"""

import argparse
import contextlib
import os
import random
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

from rig.apilb import NO_QUARANTINE, Apilb
from rig.client import Client
from rig.faults import FASTER
from rig.load import Load
from rig.stand_in import NO_ETCD, STARTING, STOPPING, StandIn
from rig.tcp import client_hello, connect
from rig.wait import wait_until

RATE = 10
CHECKPOINTS = 4  # The first is the baseline: pools and the heap have their size by then.
MEMORY_ALLOWANCE = 1 << 20
PIPE_POOL = 32  # Descriptors that a worker may keep for bulk flows.
# Short times, so that a round reaches eviction and moving off.
FLAGS = (*FASTER, "--evict-unready-after=500ms", "--slow-start=1s", "--log-connections",
         "--workers=2")
SWITCHES: list[dict[str, object]] = [
    {"failing": NO_ETCD}, {"failing": STOPPING}, {"failing": STARTING}, {"status": 401},
    {"reset_clients": True}, {"handshake_delay": 1.5, "keep_alive": False}, {"readyz_delay": 2}]
HEALED = {"failing": (), "status": None, "reset_clients": False, "handshake_delay": 0,
          "keep_alive": True, "readyz_delay": 0}


class Holdings(NamedTuple):
    descriptors: int  # Without pipes, which are pooled.
    pipes: int
    memory: int


def holdings(apilb: Apilb) -> Holdings:
    """At rest. The least of several looks, since probes and control requests come and go."""
    def look() -> Holdings:
        time.sleep(0.05)
        kinds = []
        for entry in Path(f"/proc/{apilb.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                kinds.append(os.readlink(entry).partition(":")[0])
        return Holdings(len(kinds) - kinds.count("pipe"), kinds.count("pipe"), apilb.memory())

    apilb.wait_ready()
    wait_until(lambda: apilb.connections() == 0, "every connection to end")
    return min(look() for _ in range(4))


def growth(first: Holdings, last: Holdings) -> list[str]:
    allowed = Holdings(0, 2 * PIPE_POOL, MEMORY_ALLOWANCE)
    return [f"{what} grew from {before} to {after}"
            for what, before, after, allowance in zip(Holdings._fields, first, last, allowed)
            if after > before + allowance]


def open_awkward_clients(address: str, stack: contextlib.ExitStack) -> None:
    """A watch, a large reply that is read, one that is not, and clients that give up early."""
    with contextlib.suppress(OSError):
        for path in ("/events?watch=true&tick=0.05", "/large?bytes=20000000"):
            stack.enter_context(stack.enter_context(Client(address)).open(path))
        with Client(address) as client:
            client.get("/large?bytes=2000000")
        for opening in (b"", client_hello()[:30], client_hello()):
            peer = connect(address)
            stack.callback(peer.reset)
            peer.send(opening)


class Churn:
    """Each round opens awkward clients, disturbs one backend, and puts everything back."""

    def __init__(self, apilbs: dict[str, Apilb], stand_ins: list[StandIn], seed: int) -> None:
        self._apilbs, self._stand_ins, self._random = apilbs, stand_ins, random.Random(seed)

    def round(self) -> None:
        victim = self._random.choice(self._stand_ins)
        with contextlib.ExitStack() as clients:
            for apilb in self._apilbs.values():
                open_awkward_clients(apilb.address, clients)
            heal = self._disturb(victim)
            self._change_membership(self._random.choice([victim, *self._stand_ins]))
            time.sleep(self._random.uniform(0.2, 2.5))
            for name, apilb in self._apilbs.items():
                if "reloaded" in name:
                    apilb.api("POST", "/v1/reload")
            heal()
        for apilb in self._apilbs.values():
            apilb.api("POST", "/v1/reset?force=true")

    def _disturb(self, victim: StandIn) -> Callable[[], object]:
        fault = self._random.choice(["kill", "freeze", "switch", "switch"])
        if fault == "kill":
            victim.kill()
            return victim.start
        if fault == "freeze":
            victim.freeze()
            return victim.thaw
        victim.set(**self._random.choice(SWITCHES))
        return lambda: victim.set(**HEALED)

    def _change_membership(self, stand_in: StandIn) -> None:
        path = f"/v1/backends/{stand_in.address}"
        # A loopback address that was never seen before, so that state kept per backend piles up.
        stranger = "/v1/backends/127.1.{}.{}:{}".format(
            self._random.randrange(256), self._random.randrange(1, 255), stand_in.port)
        change = self._random.choice([
            ("DELETE", f"{path}?force=true"), ("DELETE", f"{path}?force=true&close=true"),
            ("POST", f"{path}/drain?force=true&deadline=1s"), ("PUT", f"{path}?weight=5"),
            ("POST", "/v1/rebalance?over=1s")])
        for apilb in self._apilbs.values():
            apilb.api("PUT", stranger)
            apilb.api(*change)
            for page in ("/metrics", "/v1/connections"):
                apilb.request("GET", page)


def start_apilbs(stand_ins: list[StandIn], stack: contextlib.ExitStack) -> dict[str, Apilb]:
    apilbs = {}
    for engine in ("auto", "epoll"):
        for suffix in ("", ", reloaded"):
            apilb = Apilb(*FLAGS, backends=stand_ins, engine=engine, env=NO_QUARANTINE)
            stack.callback(apilb.close)
            apilb.wait_ready()
            apilbs[apilb.status()["engine"] + suffix] = apilb
    return apilbs


def soak(seconds: float, seed: int, stack: contextlib.ExitStack) -> list[str]:
    stand_ins = [stack.enter_context(contextlib.closing(StandIn(f"cp-{number}")))
                 for number in (1, 2, 3, 4)]
    apilbs = start_apilbs(stand_ins, stack)
    churn = Churn(apilbs, stand_ins, seed)
    history: dict[str, list[Holdings]] = {name: [] for name in apilbs}
    start, rounds, visits = time.monotonic(), 0, 0
    for checkpoint in range(1, CHECKPOINTS + 1):
        with contextlib.ExitStack() as running:
            loads = [running.enter_context(contextlib.closing(Load(apilb.address, RATE)))
                     for apilb in apilbs.values()]
            while True:
                churn.round()
                rounds += 1
                if time.monotonic() > start + seconds * checkpoint / CHECKPOINTS:
                    break
        visits += sum(len(load.visits) for load in loads)
        print(f"{time.monotonic() - start:.0f} s, {rounds} faults, {visits} connections")
        for name, apilb in apilbs.items():
            history[name].append(now := holdings(apilb))
            print(f"  {name:20} {now.descriptors:4} descriptors {now.pipes:4} pipe ends"
                  f" {now.memory // 1024:7} KiB")
    return [f"{name}: {problem}" for name, seen in history.items()
            for problem in growth(seen[0], seen[-1])]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/soak", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=1200, help="default: 1200")
    parser.add_argument("--seed", type=int, default=1, help="picks the faults; default: 1")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        problems = soak(args.seconds, args.seed, stack)
    print("\n".join(problems) or "Nothing grew.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
