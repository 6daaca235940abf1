"""What apilb promises its clients in a fault, as assertions on the outcomes of a Trial."""

import time
from typing import Callable, Mapping, Sequence

from rig.apilb import Apilb
from rig.faults import Outcomes
from rig.load import RATE, Visit
from rig.trial import Backend, Trial
from rig.wait import wait_until

SLOW_START = 10.0
# Connections that a backend may get before the first of them has been seen to fail.
UNDER_WAY = 3


def assert_unnoticed(outcomes: Outcomes) -> None:
    for name, outcome in outcomes.items():
        assert not outcome.failed, f"{name}: new connections failed: {outcome.failed}"
        assert not outcome.cut, f"{name}: watches were cut: {outcome.cut}"


def assert_freed(outcomes: Outcomes, within: float) -> None:
    for name, outcome in outcomes.items():
        assert outcome.freed_after is not None and outcome.freed_after <= within, (
            f"{name}: clients were freed after {outcome.freed_after} s")


def assert_dead_backend_hidden(outcomes: Outcomes) -> None:
    """For a backend that froze or vanished."""
    assert_unnoticed(outcomes)
    for name, outcome in outcomes.items():
        assert outcome.longest_wait <= 1.5, f"{name}: one waited {outcome.longest_wait:.2f} s"
        assert_freed({name: outcome}, 2.5 if name.endswith("faster") else 6)


def assert_gentle_comeback(trial: Trial, apilbs: Mapping[str, Apilb], backend: Backend,
                           is_ready: Callable[[], bool]) -> Outcomes:
    """Follows a dead backend that has just been started. `is_ready` asks it directly."""
    started = unready_at = time.monotonic()

    def became_ready() -> bool:
        nonlocal unready_at
        asked_at = time.monotonic()
        if is_ready():
            return True
        unready_at = asked_at
        return False

    wait_until(became_ready, f"{backend.name} to be ready", timeout=240)
    ramps = {}
    for name, apilb in apilbs.items():
        entry = apilb.wait_backend(backend.address, health="ready")
        ramps[name] = time.monotonic() - entry["health_age_seconds"]
    time.sleep(SLOW_START)
    outcomes = trial.finish(backend, lost=True)
    assert_unnoticed(outcomes)
    for name, outcome in outcomes.items():
        since = [visit for visit in outcome.visits if visit.began > started]
        assert not [visit for visit in since if visit.error], f"{name}: failures after the start"
        served = [visit for visit in since if visit.server == backend.name]
        assert served, f"{name}: it never got a connection"
        assert min(visit.ended for visit in served) > unready_at, f"{name}: used before ready"
        early = [visit.server for visit in since if 0 <= visit.began - ramps[name] < SLOW_START / 3]
        share = early.count(backend.name) / len(early)
        assert share < 1 / len(trial.backends) / 2, f"{name}: its early share was {share:.2f}"
    return outcomes


def share_of(backend: Backend, visits: Sequence[Visit]) -> float:
    """Of the only faulty backend."""
    return sum(visit.fell_to(backend.name) for visit in visits) / len(visits)


def suspects(apilb: Apilb) -> dict[str, str]:
    """The reasons, by address."""
    return {address: entry["suspect"] for address, entry in apilb.backends().items()
            if "suspect" in entry}


def assert_only_suspect(apilbs: Mapping[str, Apilb], backend: Backend) -> None:
    for name, apilb in apilbs.items():
        reasons = suspects(apilb)
        assert list(reasons) == [backend.address] and all(reasons.values()), f"{name}: {reasons}"
        assert apilb.backend(backend)["health"] == "ready", name


def assert_shunned(trial: Trial, backend: Backend, below: float = 0.05) -> None:
    """Lets the load run, and judges the backend's share from 5 s after the fault."""
    wait_until(lambda: all(len(trial.visits_since(name, 5)) >= 5 * RATE for name in trial.loads),
               "five more seconds of load")
    shares = {name: share_of(backend, trial.visits_since(name, 5)) for name in trial.loads}
    assert max(shares.values()) < below, f"its share after 5 s: {shares}"


def assert_never_over_round_robin(trial: Trial, backend: Backend) -> None:
    """At any moment since the fault."""
    for name in trial.loads:
        got = 0
        for count, visit in enumerate(trial.visits_since(name), 1):
            got += visit.fell_to(backend.name)
            assert got <= count / len(trial.backends) + UNDER_WAY, f"{name}: {got} of {count}"


def assert_back_in_full(trial: Trial, apilbs: Mapping[str, Apilb], backend: Backend) -> None:
    """Within 30 s, for a suspect that has just been repaired. No connection fails meanwhile."""
    trial.mark_fault()
    waiting = dict(apilbs)

    def all_back() -> bool:
        for name, apilb in list(waiting.items()):
            latest = trial.visits_since(name)[-2 * RATE:]
            if (len(latest) == 2 * RATE and not suspects(apilb)
                    and share_of(backend, latest) >= 0.9 / len(trial.backends)):
                del waiting[name]
        return not waiting

    wait_until(all_back, lambda: f"its full share from {list(waiting)}", timeout=30)
    for name in apilbs:
        assert not [visit for visit in trial.visits_since(name) if visit.error], name
