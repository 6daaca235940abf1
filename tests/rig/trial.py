"""Several balancers in front of the same backends, under the same load, meeting the same fault."""

import contextlib
import math
import time
from typing import Collection, Mapping, NamedTuple, Optional, Protocol, Sequence

from rig.load import RATE, Habits, Load, Visit
from rig.stalls import StallMeter
from rig.watch import Watch, watch_each

WARM_UP = 1.0
# A watch that ends this close to its backend's direct watch was ended by the backend.
SAME_MOMENT = 0.5


class Party(Protocol):
    """A balancer or a backend."""

    @property
    def address(self) -> str: ...

    def freeze(self) -> None: ...

    def thaw(self) -> None: ...


class Backend(Party, Protocol):
    name: str


class Outcome(NamedTuple):
    """What the clients of one balancer saw."""

    visits: list[Visit]
    failed: list[Visit]  # Without those that the faulty backend had begun to answer.
    longest_wait: float  # Of a new connection, again without those.
    watches: list[Watch]
    cut: list[Watch]  # Ended, although the backend kept its direct watch and was not lost.
    freed_after: Optional[float]  # The last watch on a lost backend; infinite if one is still open.


class Trial:
    """On return, watches are open on every backend and new connections flow, for each balancer.

    One more watch goes straight to each backend, to tell what the backend itself ends.
    """

    def __init__(self, balancers: Mapping[str, Party], backends: Sequence[Backend],
                 watches_each: int = 3, habits: Habits = Habits(), rate: float = RATE) -> None:
        self.balancers, self.backends, self._rate = balancers, backends, rate
        self.watches: dict[str, list[Watch]] = {}
        with contextlib.ExitStack() as stack:
            self.stalls = stack.enter_context(contextlib.closing(StallMeter()))
            self._direct = {backend.name: stack.enter_context(contextlib.closing(
                Watch(backend.address))) for backend in backends}
            for name, balancer in balancers.items():
                self.watches[name] = watch_each(balancer.address, self._direct, watches_each)
                for watch in self.watches[name]:
                    stack.callback(watch.close)
            self.loads = {
                name: stack.enter_context(contextlib.closing(Load(balancer.address, rate, habits)))
                for name, balancer in balancers.items()}
            self._cleanup = stack.pop_all()
        time.sleep(WARM_UP)
        self.fault_at = time.monotonic()

    def mark_fault(self) -> None:
        """Call it right after causing the fault, if that took a while. Times count from here."""
        self.fault_at = time.monotonic()

    def run_until(self, seconds: float) -> None:
        """Lets the load run until that long after the fault."""
        time.sleep(max(0.0, self.fault_at + seconds - time.monotonic()))

    def visits_since(self, name: str, seconds: float = 0) -> list[Visit]:
        """A balancer's ended visits that began that long after the fault or later, in order."""
        return sorted((visit for visit in list(self.loads[name].visits)
                       if visit.began > self.fault_at
                       and self.stalls.elapsed(self.fault_at, visit.began) >= seconds),
                      key=lambda visit: visit.began)

    def finish(self, *faulty: Backend, lost: bool = False,
               patience: float = 0) -> dict[str, Outcome]:
        """Stops the load and reports. The fault should still be in place, unless it ends by itself.

        `lost` says that the `faulty` will not come back, so that their watches ought to end. Those
        get until `patience` seconds after the fault.
        """
        duration = self.stalls.elapsed(self.fault_at, time.monotonic())
        for load in self.loads.values():
            load.stop()
        for load in self.loads.values():
            load.close()
            assert len(load.visits) >= int(self._rate * duration), (
                "the machine cannot carry the load")
        excused = {backend.name for backend in faulty}
        gone = excused if lost else set()
        stuck = [watch for watches in self.watches.values() for watch in watches
                 if watch.server in gone]
        while time.monotonic() < self.fault_at + patience and not all(w.ended for w in stuck):
            time.sleep(0.1)
        return {name: self._outcome(name, excused, gone) for name in self.balancers}

    def close(self) -> None:
        self._cleanup.close()

    def _outcome(self, name: str, excused: Collection[str], gone: Collection[str]) -> Outcome:
        visits, watches = self.loads[name].visits, self.watches[name]
        judged = [visit for visit in visits if visit.server not in excused]
        freed = [self.stalls.elapsed(self.fault_at, watch.ended) if watch.ended else math.inf
                 for watch in watches if watch.server in gone]
        return Outcome(
            visits, [visit for visit in judged if visit.error],
            max((self.stalls.elapsed(visit.began, visit.ended) for visit in judged), default=0),
            watches, [watch for watch in watches if watch.server not in gone and self._cut(watch)],
            max(freed, default=None))

    def _cut(self, watch: Watch) -> bool:
        direct = self._direct[watch.server].ended or math.inf
        return watch.ended is not None and watch.ended < direct - SAME_MOMENT
